"""Rows from any kind of file, gathered into named columns of text."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import RequestError
from ...phrases import counted, first_few
from .cells import parse_number
from .header import (
    HEAD_ROWS,
    extent,
    find_data,
    find_header,
    has_label,
    list_names,
    name_key,
    numbered_names,
    tidy_name,
)
from .limits import check_size

# A row's number as a spreadsheet shows it, and its cells.
Row = tuple[int, list[str]]
# An array of numpy's variable-width strings: a quarter of the memory of Python's.
Texts = NDArray[Any]

_CELLS_AT_ONCE = 20_000
_ROWS_NAMED = 5


class Grid(NamedTuple):
    """What a file of any format holds, before its header is known."""

    rows: Iterable[Row]
    delimiter: str | None = None
    notices: tuple[str, ...] = ()
    guess: str = ""


@dataclass
class Sheet:
    """`delimiter` is None for a file that is not text, and `header_row` 0 without a header.

    A column without a name has the empty one.
    """

    names: list[str]
    header_row: int
    delimiter: str | None
    columns: list[Texts] = field(init=False)
    row_numbers: NDArray[np.int64] = field(init=False)
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    units: list[str] = field(default_factory=list)  # from a row of them under the header
    guess: str = ""  # what to say of the encoding, if it was guessed

    def row(self, index: int) -> list[str]:
        return [column[index] for column in self.columns]

    def keep(self, rows: slice) -> None:
        self.columns = [column[rows] for column in self.columns]
        self.row_numbers = self.row_numbers[rows]


def filled_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if "".join(row[1]).strip())


def describe_rows(numbers: Sequence[int] | NDArray[np.int64]) -> str:
    first = first_few([str(each) for each in numbers[:_ROWS_NAMED]], _ROWS_NAMED, len(numbers))
    return f"{'row' if len(numbers) == 1 else 'rows'} {first}"


def gather(
    rows: Iterable[Row], wanted: Sequence[str], delimiter: str | None, names: Sequence[str] = ()
) -> Sheet:
    """The table under the header that names the `wanted` columns, or under these `names`."""
    remaining = filled_rows(rows)
    head = list(itertools.islice(remaining, HEAD_ROWS))
    if not head:
        raise RequestError("The file is empty.", "Save or export the table again.")
    cells = [row for _, row in head]
    check_size(columns=max(map(len, cells)))
    sheet = Sheet([], 0, delimiter)
    # The given names are no evidence of a header: "y" and "b" are values too.
    if (found := find_header(cells, () if names else wanted)) is None:
        start = find_data(cells)
        header = numbered_names(max(extent(row) for row in cells[start : start + 20]))
        if start or not names:
            sheet.notices.append(f"The table has no header, and starts in row {head[start][0]}.")
    else:
        sheet.header_row, start = head[found][0], found + 1
        header = _aligned(sheet, cells[found], cells[start:])
        if found:
            sheet.notices.append(
                f"The column names are in row {sheet.header_row}; rows above are skipped."
            )
    sheet.names = [tidy_name(cell) for cell in header[: extent(header)]]
    if names:
        _rename(sheet, names, wanted)
    _fill(sheet, itertools.chain(head[start:], remaining), max(len(header), len(sheet.names)))
    return sheet


def _aligned(sheet: Sheet, header: list[str], body: list[list[str]]) -> list[str]:
    """The header with each name above its own column."""
    if all(parse_number(cell) for cell in header[1:] if cell.strip()) and extent(header) > 1:
        sheet.warnings.append(
            f"Row {sheet.header_row} is taken for the columns' names, though they are numbers: "
            f"{list_names([tidy_name(cell) for cell in header], 5)}."
        )
    if not sheet.delimiter or not body:
        return header
    if has_label(header) and len(body[0]) == len(header) - 1:
        return header[1:]
    if _has_row_names(header, body, sheet.delimiter):
        sheet.warnings.append(
            "Each row has one value more than the header, so the first is taken for the row's "
            "name, as R writes it. If it is not, name every column."
        )
        return ["", *header]
    return header


def _has_row_names(header: list[str], body: list[list[str]], delimiter: str) -> bool:
    first = [row[0].strip() for row in body]
    if {len(row) for row in body} != {len(header) + 1} or len(set(first)) < len(first):
        return False
    if not any(row[-1].strip() for row in body):
        return False
    if not any(map(parse_number, first)):
        return True
    if delimiter == ",":  # a decimal comma makes one value too many as well
        return len(first) > 2 and first == [str(count + 1) for count in range(len(first))]
    return all(cell.isdecimal() for cell in first)


def _rename(sheet: Sheet, names: Sequence[str], wanted: Sequence[str]) -> None:
    if sheet.header_row and set(map(name_key, wanted)) <= set(map(name_key, sheet.names)):
        sheet.notices.append(
            f"Row {sheet.header_row} names the columns, so data.columns is unused."
        )
        return
    if len(names) != len(sheet.names):
        raise RequestError(
            f"data.columns has {counted(len(names), 'name')} for "
            f"{counted(len(sheet.names), 'column')}.",
            "Name every column, from left to right.",
        )
    if sheet.header_row:
        sheet.warnings.append(
            f"Skipped row {sheet.header_row} as the names that data.columns replaces: "
            f"{list_names(sheet.names, 5)}."
        )
    sheet.names = [tidy_name(name) for name in names]


def _fill(sheet: Sheet, body: Iterator[Row], header_width: int) -> None:
    width = len(sheet.names)
    numbers: list[int] = []
    blocks, short_rows = [], []
    while batch := list(itertools.islice(body, _CELLS_AT_ONCE // width + 1)):
        for number, cells in batch:
            if sheet.delimiter and len(cells) != header_width:
                _check_width(number, cells, width, header_width, sheet.delimiter)
                if 1 < len(cells) < width:
                    short_rows.append(number)
            numbers.append(number)
            cells += [""] * (width - len(cells))
        check_size(cells=len(numbers) * width)
        blocks.append(np.array([cells[:width] for _, cells in batch], np.dtypes.StringDType()))
    if not blocks:
        raise RequestError(
            f"There is no data under the column names in row {sheet.header_row}.",
            "Save or export the table again.",
        )
    sheet.columns = [np.concatenate([block[:, p] for block in blocks]) for p in range(width)]
    sheet.row_numbers = np.array(numbers, np.int64)
    if short_rows:
        sheet.warnings.append(
            f"There are fewer values than columns in {describe_rows(short_rows)}; "
            "the last columns are taken as empty."
        )


def _check_width(number: int, cells: list[str], named: int, width: int, delimiter: str) -> None:
    """A value too many shifts every later one into the wrong column; so does one too few."""
    is_long = len(cells) > width and "".join(cells[named:]).strip()
    if is_long or (delimiter == " " and 1 < len(cells) < named):
        raise RequestError(
            f"Row {number} has {len(cells)} values for {named} columns: "
            f"{delimiter.join(cells)[:200]!r}.",
            f"Name every column, and put any value that contains {delimiter!r} in double quotes.",
        )
