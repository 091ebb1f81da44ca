"""Which row names the columns, and which column a name means."""

import itertools
import re
import statistics
import unicodedata
from collections.abc import Iterator, Sequence

from ...errors import RequestError, suggest
from ...phrases import first_few
from .cells import INVISIBLE, as_shown, is_missing, parse_number

# The header is looked for among this many rows that are not empty.
HEAD_ROWS = 200
_NAMES_SHOWN = 40
_COLUMN_NUMBER = re.compile(r"(?:column )?\d+")

Rows = Sequence[Sequence[str]]


def tidy_name(cell: str) -> str:
    return as_shown(" ".join(unicodedata.normalize("NFC", cell).translate(INVISIBLE).split()))


def name_key(name: str) -> str:
    # numpy.savetxt writes its header as a comment.
    return unicodedata.normalize("NFKC", tidy_name(name)).casefold().removeprefix("# ")


def numbered_names(count: int) -> list[str]:
    """The names of columns that have no header."""
    return [f"column {place + 1}" for place in range(count)]


def extent(row: Sequence[str]) -> int:
    """A row's width without the empty cells at its end."""
    return next((len(row) - n for n, cell in enumerate(reversed(row)) if cell.strip()), 0)


def has_label(row: Sequence[str]) -> bool:
    """Whether the first cell may introduce the names, as in `Data: y x` or `# x y`."""
    return row[0] in ("#", "%") or row[0].endswith(":")


def find_header(rows: Rows, wanted: Sequence[str]) -> int | None:
    """The row with the most wanted names; then one as wide as its data, the widest, the first."""
    keys = {name_key(name) for name in wanted}
    expects_names = not all(map(_COLUMN_NUMBER.fullmatch, keys))
    ranks, data_width = {}, 0
    for index, row in enumerate(rows):
        below, width = rows[index + 1 :], extent(row)
        named = [place for place, cell in enumerate(row) if name_key(cell) in keys]
        fits = _fits(row, below[:3], may_lack_one=expects_names)
        if any(not parse_number(row[place]) for place in named) or (
            width > data_width and (fits or expects_names) and _reads_as_names(row, named, below)
        ):
            named = [place for place in named if not _is_column_number(row[place], row)]
            # The row between may hold units. A name over no number may be a title or a value.
            heads_numbers = any(parse_number(c) or is_missing(c) for c in _under(named, below[:2]))
            filled = sum(not is_missing(cell) for cell in row)
            ranks[index] = (len(named) * (fits or heads_numbers), fits, heads_numbers, filled)
        elif fits:
            data_width = max(data_width, width)
    return max(ranks, key=ranks.__getitem__, default=None)


def find_data(rows: Rows) -> int:
    """Where a table without a header starts: below any titles, at the first row like most."""
    width = statistics.mode(map(len, rows))
    shapes = [(len(row) == width, any(map(parse_number, row))) for row in rows]
    usual = statistics.mode(reversed(shapes))
    return next(index for index, shape in enumerate(shapes) if shape >= usual)


def _fits(row: Sequence[str], below: Rows, *, may_lack_one: bool) -> bool:
    """R leaves its column of row names without a name, so the data may be one wider."""
    width = extent(row)
    least, most = width - has_label(row), width + (may_lack_one and width > 1)
    return 2 * sum(len(other) >= least and extent(other) <= most for other in below) > len(below)


def _reads_as_names(row: Sequence[str], named: list[int], below: Rows) -> bool:
    """Whether a row that has no wanted word is a header all the same."""
    numbers = [place for place, cell in enumerate(row) if parse_number(cell)]
    words = [p for p, cell in enumerate(row) if p not in numbers and not is_missing(cell)]
    new_words = [p for p in words if row[p] not in _under([p], below)]
    if not numbers:
        return 2 * len(new_words) > len(words) or any(map(parse_number, _under(words, below[:2])))
    cells = [row[place].strip() for place in numbers]
    counting = [str(count) for count in range(len(cells) + 1)]
    if cells in (counting[:-1], counting[1:]) and len(cells) > 2:  # as pandas names columns
        return True
    if not all(_is_column_number(row[place], row) for place in named):  # a year, say
        return True
    if named and new_words and len(cells) > 1 and all(map(str.isdecimal, cells)):  # day,1,2,5
        return all(int(one) < int(other) for one, other in itertools.pairwise(cells))
    return sum(map(bool, map(parse_number, _under(words, below[:1])))) >= len(numbers)


def _is_column_number(cell: str, row: Sequence[str]) -> bool:
    return cell.strip().isdecimal() and 0 < float(cell) <= len(row)


def _under(places: Sequence[int], rows: Rows) -> Iterator[str]:
    return (row[place] for row in rows for place in places if place < len(row))


def find_column(name: str, names: Sequence[str]) -> int:
    """Case and spacing matter only where they tell two columns apart."""
    key, spelling = name_key(name), tidy_name(name)
    places = [place for place, other in enumerate(names) if other and other == spelling]
    places = places or [p for p, other in enumerate(names) if other and name_key(other) == key]
    is_numbered = list(names) == numbered_names(len(names))
    if is_numbered and f"column {key}" in names:
        places = [int(key) - 1]
    if len(places) > 1:
        raise RequestError(
            f"Columns {places[0] + 1} and {places[1] + 1} are both named {name!r}.",
            "Give each column a name of its own.",
        )
    if not places and is_numbered:
        raise RequestError(
            f"There is no column {name!r}. No row names the columns, of which there are "
            f"{len(names)}.",
            "Give a column's number, from 1, or name them all with data.columns=[a,b,y].",
        )
    if not places:
        known = [other for other in names if other]
        remedy = suggest(name, known)
        if key.isdecimal():
            remedy = "Give a name. If those are no names, replace them with data.columns=[a,b,y]."
        raise RequestError(
            f"There is no column {name!r}. The columns are: {list_names(known)}.",
            "" if remedy.startswith("Choose") else remedy,
        )
    return places[0]


def list_names(names: Sequence[str], shown: int = _NAMES_SHOWN) -> str:
    return first_few(names, shown)
