"""What arrays hold, in the contract's terms."""

import numpy as np

from ...contract import STRING, Array, ArraySpec

_SMALLEST_IMAGE = 8
_DIMMEST_WHITE = 64  # class numbers in a mask stay below it
_EXAMPLES_LOOKED_AT = 256


def dtype_of(array: Array) -> str:
    return STRING if array.dtype.kind in "OSU" else str(array.dtype.name)


def spec_of(array: Array) -> ArraySpec:
    """Real numbers reach the model as float32, as they do in Keras."""
    return ArraySpec(array.shape[1:], "float32" if array.dtype.kind == "f" else dtype_of(array))


def merged(one: ArraySpec, other: ArraySpec) -> ArraySpec:
    """What fits both. Raises ValueError if nothing does."""
    pairs = zip(one.shape, other.shape, strict=True)
    shape = tuple(ours if ours == theirs else None for ours, theirs in pairs)
    if one.dtype == other.dtype:
        return ArraySpec(shape, one.dtype)
    if STRING in (one.dtype, other.dtype):
        raise ValueError("text and numbers")
    return ArraySpec(shape, spec_of(np.empty(0, np.promote_types(one.dtype, other.dtype))).dtype)


def looks_like_pixels(inputs: Array, may_be_resized: bool) -> bool:
    """Grey or RGB pictures in 0 to 255, and no mask or sequence of frames of the same rank."""
    if inputs.ndim != 4 or inputs.shape[3] not in (1, 3) or inputs.dtype.kind not in "fiu":
        return False
    some = inputs[:: max(1, len(inputs) // _EXAMPLES_LOOKED_AT)]
    return bool(
        min(inputs.shape[1:3]) >= _SMALLEST_IMAGE
        and some.min() >= 0
        and _DIMMEST_WHITE <= some.max() <= 255
        and ((some > some.min()) & (some < some.max())).any()
        and (may_be_resized or (some == np.round(some)).all())
    )
