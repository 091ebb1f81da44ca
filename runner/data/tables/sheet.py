"""Rows from any kind of file, gathered into named columns of text."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import RequestError
from ...phrases import first_few
from .header import HEAD_ROWS, find_header, list_names, tidy_name
from .limits import check_size

# A row's number as a spreadsheet shows it, and its cells.
Row = tuple[int, list[str]]
# An array of numpy's variable-width strings: a quarter of the memory of Python's.
Texts = NDArray[Any]

_CELLS_AT_ONCE = 20_000
_ROWS_NAMED = 5


@dataclass
class Sheet:
    """`delimiter` is None for a workbook. A column without a name has the empty one."""

    names: list[str]
    header_row: int
    delimiter: str | None
    columns: list[Texts] = field(init=False)
    row_numbers: NDArray[np.int64] = field(init=False)
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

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


def gather(rows: Iterable[Row], wanted: Sequence[str], delimiter: str | None) -> Sheet:
    """The table under the header that names the `wanted` columns."""
    remaining = filled_rows(rows)
    head = list(itertools.islice(remaining, HEAD_ROWS))
    if not head:
        raise RequestError("The file is empty.", "Save or export the table again.")
    check_size(columns=max(len(cells) for _, cells in head))
    if (start := find_header([cells for _, cells in head], wanted)) is None:
        raise RequestError(
            f"No row names the columns: row {head[0][0]} has {list_names(head[0][1], 5)}.",
            "Add a first row with a name for each column.",
        )
    header_row, header = head[start]
    names = [tidy_name(cell) for cell in header]
    while not names[-1] and len(names) > 1:
        names.pop()

    sheet = Sheet(names, header_row, delimiter)
    _fill(sheet, itertools.chain(head[start + 1 :], remaining), len(header))
    if start:
        sheet.notices.append(f"The column names are in row {header_row}; rows above are skipped.")
    return sheet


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
