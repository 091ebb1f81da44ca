"""Errors that are meant for people: a cause and a remedy, never a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class TfrigError(Exception):
    """Something went wrong, and tfrig knows why."""

    exit_code = 1

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}".rstrip()

    @property
    def errors(self) -> list["TfrigError"]:
        """Itself, or each of those that it bundles."""
        return [self]


class JobError(TfrigError):
    """The request was sound, but the work failed."""


class RequestError(TfrigError, ValueError):
    """The request was wrong: a key, a value, a device or a file.

    It is a ValueError so that pydantic collects it, with the other mistakes, from a validator.
    """

    exit_code = 2


class RequestErrors(RequestError):  # noqa: N818 - it is several errors
    """Several mistakes, reported at once so that one more try can mend them all."""

    def __init__(self, errors: Sequence[TfrigError]) -> None:
        super().__init__("\n".join(map(str, errors)))
        self.args = (errors,)  # what unpickling passes to __init__

    @property
    def errors(self) -> list[TfrigError]:
        return list(self.args[0])


def nearest(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that `name` is probably a misspelling of."""
    by_folded = {candidate.casefold(): candidate for candidate in valid}
    matches = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggest(name: str, valid: Iterable[str]) -> str:
    """A remedy for a name that does not exist: the nearest valid one, or else all of them."""
    candidates = sorted(set(valid))
    if meant := nearest(name, candidates):
        return f"Did you mean {meant}?"
    return f"Choose from: {', '.join(candidates)}." if candidates else ""
