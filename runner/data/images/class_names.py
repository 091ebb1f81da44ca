"""Matches the name of a class to those that a model has."""

from collections.abc import Sequence


def matching_class(name: str, classes: Sequence[str]) -> str | None:
    """It may differ in case, where that leaves no doubt."""
    if name in classes:
        return name
    alike = [each for each in classes if each.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None
