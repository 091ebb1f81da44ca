"""From whatever `model.fit` takes for x, y and sample_weight to NumPy arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...contract import Array, Arrays, Split, list_arrays
from ...errors import RequestError
from .batches import padded_together

_PARTS = "x", "y", "sample_weight"


def as_split(parts: Any, origin: str) -> Split:
    """`origin` names them in an error."""
    if not isinstance(parts, tuple | list) or len(parts) not in (2, 3) or parts[1] is None:
        raise RequestError(
            f"{origin} has no targets, or more than x, y and sample_weight.",
            "Give (x, y), or (x, x) for an autoencoder. Several inputs go into one dict or list.",
        )
    named = zip(parts, _PARTS, strict=False)
    split = Split(*(x if x is None else as_arrays(x, f"{name} of {origin}") for x, name in named))
    named = zip(split.parts, _PARTS, strict=True)
    lengths = [(name, len(array)) for part, name in named for array in list_arrays(part)]
    if len({length for _, length in lengths}) > 1:
        counts = ", ".join(f"{name} {length:,}" for name, length in lengths)
        raise RequestError(
            f"The parts of {origin} hold different numbers of examples: {counts}.",
            "Give each a row for every example.",
        )
    return split


def as_arrays(value: Any, what: str) -> Arrays:
    """Several arrays in a list or a tuple are named by their positions."""
    if isinstance(value, tuple | list) and _are_columns(value):
        value = dict(enumerate(value)) if len(value) > 1 else value[0]
    if isinstance(value, Mapping) and value:
        return {str(name): as_array(x, f"{name} in {what}") for name, x in value.items()}
    return as_array(value, what)


def as_array(value: Any, what: str) -> Array:
    """Text becomes objects, and sequences of several lengths are padded."""
    if hasattr(value, "to_tensor"):  # a RaggedTensor
        value = value.to_tensor()
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.fromiter(value, object)
    if array.dtype == object and array.ndim and not _is_text(array):
        array = _from_objects(array)
    if not array.ndim or array.dtype.kind not in "biufOSU" or not _is_usable(array):
        kind = f"of type {array.dtype}" if array.ndim else f"a {type(value).__name__}"
        raise RequestError(
            f"{what} is {kind}, which tfrig cannot feed to a model.",
            "Give dense arrays of numbers or of text, with no missing text, and one level of "
            "names at most.",
        )
    return array.astype(object) if array.dtype.kind in "SU" else array


def _are_columns(values: tuple[Any, ...] | list[Any]) -> bool:
    """As in Keras, a list of arrays is several inputs; but not if their lengths differ."""
    if not (values and all(getattr(each, "shape", ()) != () for each in values)):
        return False
    return isinstance(values, tuple) or len({each.shape[0] for each in values}) == 1


def _from_objects(array: Array) -> Array:
    try:
        if array.ndim == 1 and all(np.ndim(row) for row in array):
            return padded_together(*(np.asarray(row)[None] for row in array))
        if not any(isinstance(cell, str | bytes) for cell in array.flat):
            return np.array(array.tolist())
    except (TypeError, ValueError):
        pass
    return array


def _is_usable(array: Array) -> bool:
    return array.dtype != object or _is_text(array)


def _is_text(array: Array) -> bool:
    return all(isinstance(cell, str | bytes) for cell in array.flat)
