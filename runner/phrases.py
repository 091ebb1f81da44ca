"""Counts and lists, as messages word them."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    """Such as `1 file` or `1,200 files`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(names: Sequence[str], shown: int, total: int | None = None) -> str:
    """Such as `a, b and 3 more`. With `total`, `names` need hold only those that are shown."""
    hidden = (len(names) if total is None else total) - shown
    return ", ".join(names[:shown]) + (f" and {hidden:,} more" if hidden > 0 else "")
