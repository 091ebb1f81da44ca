"""Names of classes that differ only in case."""

from collections import Counter
from collections.abc import Sequence

from ..phrases import first_few


def matching_class(name: str, classes: Sequence[str]) -> str | None:
    """It may differ in case, where that leaves no doubt."""
    if name in classes:
        return name
    alike = [each for each in classes if each.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def spelling_warnings(class_names: Sequence[str]) -> list[str]:
    counts = Counter(name.casefold() for name in class_names)
    alike = sorted((x for x in class_names if counts[x.casefold()] > 1), key=str.casefold)
    return [f"Classes that differ only in case stay apart: {first_few(alike, 6)}."] if alike else []
