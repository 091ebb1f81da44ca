"""Which row names the columns, and which column a name means."""

import unicodedata
from collections.abc import Sequence

from ...errors import RequestError, suggest
from ...phrases import first_few
from .cells import is_missing, parse_number

# The header is looked for among this many rows that are not empty.
HEAD_ROWS = 200
_NAMES_SHOWN = 40


def tidy_name(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).replace("\ufeff", "").split())


def name_key(name: str) -> str:
    return unicodedata.normalize("NFKC", tidy_name(name)).casefold()


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int | None:
    """The first of the widest rows with the wanted names or, failing those, with no number."""
    keys = {name_key(name) for name in wanted}
    ranks = {}
    for index, row in enumerate(rows):
        named = [place for place, cell in enumerate(row) if name_key(cell) in keys]
        filled = [cell for cell in row if not is_missing(cell)]
        if named or (filled and not any(map(parse_number, filled))):
            # The row between may hold units. A name over no number may be a title or a value.
            below = [r[p] for r in rows[index + 1 : index + 3] for p in named if p < len(r)]
            heads_numbers = any(parse_number(cell) or is_missing(cell) for cell in below)
            ranks[index] = (len(named) * heads_numbers, len(filled), len(named))
    return max(ranks, key=ranks.__getitem__, default=None)


def find_column(name: str, names: Sequence[str]) -> int:
    """Case and spacing matter only where they tell two columns apart."""
    key, spelling = name_key(name), tidy_name(name)
    places = [place for place, other in enumerate(names) if other and other == spelling]
    places = places or [p for p, other in enumerate(names) if other and name_key(other) == key]
    if len(places) > 1:
        raise RequestError(
            f"Columns {places[0] + 1} and {places[1] + 1} are both named {name!r}.",
            "Give each column a name of its own.",
        )
    if not places:
        known = [other for other in names if other]
        remedy = suggest(name, known)
        raise RequestError(
            f"There is no column {name!r}. The columns are: {list_names(known)}.",
            "" if remedy.startswith("Choose") else remedy,
        )
    return places[0]


def list_names(names: Sequence[str], shown: int = _NAMES_SHOWN) -> str:
    return first_few(names, shown)
