"""`tfrig.log`, by which a script records its own numbers."""

import operator
from collections.abc import Callable
from typing import Any, SupportsIndex

# A script's job adds one. Under plain Python there is none.
listeners: list[Callable[[int, dict[str, float]], None]] = []


def log(step: SupportsIndex, **metrics: Any) -> None:
    """Records numbers, or tensors or arrays of one number, at a step of the script's run.

    `loss` becomes `train/loss`, and `val_loss` becomes `eval/loss`. Under plain Python it does
    nothing, so the line can stay.
    """
    for listener in listeners:
        listener(operator.index(step), {name: _number(name, x) for name, x in metrics.items()})


def _number(name: str, value: Any) -> float:
    import numpy as np

    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError, NotImplementedError):
        raise TypeError(
            f"tfrig.log needs one number for {name}, not {value!r}. Call it outside any "
            "tf.function, and in TensorFlow 1 with what Session.run has returned."
        ) from None
