"""The line with which a run shows its classes, so that a wrong one is seen at once."""

from ..contract import Data
from ..phrases import first_few

_MOST_SHOWN = 40


def describe_classes(data: Data, *, is_training: bool) -> str:
    """Such as `2 classes (training + validation examples): cat (8 + 2), dog (8 + 2).`"""
    names = data.spec.class_names
    splits = [data.train, data.validation] if is_training else [data.validation]
    counts = [split.class_counts(len(names)) for split in splits]
    shown = [
        f"{name} ({' + '.join(f'{each[number]:,}' for each in counts)})"
        for number, name in enumerate(names[:_MOST_SHOWN])
    ]
    unit = "training + validation examples" if is_training else "examples"
    return f"{len(names):,} classes ({unit}): {first_few(shown, _MOST_SHOWN, len(names))}."
