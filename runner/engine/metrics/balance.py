"""Classes of very different sizes, for which accuracy misleads."""

from collections.abc import Iterator

import numpy as np

from ...contract import Array, Data, Split
from ...errors import RequestError

BALANCED_ACCURACY = "balanced_accuracy"
_IMBALANCED_AT = 3  # times as many examples of one class as of another


def is_imbalanced(split: Split, classes: int) -> bool:
    present = [count for count in split.class_counts(classes) if count] if classes else []
    return bool(present) and max(present) >= _IMBALANCED_AT * min(present)


def imbalance_warnings(data: Data, is_weighted: bool) -> Iterator[str]:
    names = data.spec.class_names
    if is_weighted or not is_imbalanced(data.train, len(names)):
        return
    counts = {
        name: n for name, n in zip(names, data.train.class_counts(len(names)), strict=True) if n
    }
    most, least = max(counts, key=counts.__getitem__), min(counts, key=counts.__getitem__)
    yield (
        f"The classes are imbalanced: {counts[most]:,} training examples of {most}, and "
        f"{counts[least]:,} of {least}. Always answering {most} is "
        f"{counts[most] / sum(counts.values()):.0%} accurate.\n"
        f"Judge by eval/{BALANCED_ACCURACY}, and try train.class_weights=balanced."
    )


def balanced_class_weights(data: Data) -> Array:
    """Every class that occurs gets the same total, and the examples' mean is 1."""
    if not data.spec.class_names:
        raise RequestError(
            "train.class_weights needs a class for each example, and this data has other targets.",
            "Leave it out, or give the examples sample weights.",
        )
    counts = np.array(data.train.class_counts(len(data.spec.class_names)))
    return np.asarray(counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1))


def balanced_accuracy(targets: Array, labels: Array) -> float:
    """The mean recall of the classes that occur."""
    counts = np.bincount(targets)
    right = np.bincount(targets, weights=labels == targets)
    return float(np.mean(right[counts > 0] / counts[counts > 0]))
