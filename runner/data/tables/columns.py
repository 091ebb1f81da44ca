"""Whether a column holds numbers, which decimal mark it uses, and its values."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...errors import RequestError
from .cells import COMMA, POINT, Number, is_currency, is_missing, parse_common, parse_number
from .header import tidy_name
from .sheet import Sheet, Texts

_SAMPLE_CELLS = 500
_STRAYS_SHOWN = 5
# Cells like 1.234 prove neither mark, so a search for proof need not parse them.
_SILENT = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_MONTH = re.compile(r"(?:0[1-9]|1[0-2])\.(?:19|20)\d\d")  # 01.2024


@dataclass
class Column:
    name: str
    cells: Texts
    row_numbers: NDArray[np.int64]

    @cached_property
    def sample_cells(self) -> list[str]:
        """Cells from all over the column that are not missing."""
        cells = [cell for cell in _spread(self.cells) if not is_missing(cell)]
        if len(cells) < _SAMPLE_CELLS / 10:
            cells = _spread(self.cells[[not is_missing(cell) for cell in self.cells]])
        return cells

    @cached_property
    def sample(self) -> list[Number | None]:
        """The numbers in `sample_cells`, with None for text."""
        if all(map(_MONTH.fullmatch, self.sample_cells)):
            return [None for _ in self.sample_cells]
        return [parse_number(cell) for cell in self.sample_cells]

    @cached_property
    def labels(self) -> tuple[list[str], NDArray[np.intp]]:
        """The different cells, tidied and sorted, and which of them each row has."""
        cells = self.cells.tolist()
        tidied = {cell: tidy_name(cell) for cell in set(cells)}
        numbers = {label: n for n, label in enumerate(sorted(set(tidied.values())))}
        return list(numbers), np.fromiter((numbers[tidied[cell]] for cell in cells), np.intp)

    @cached_property
    def unit(self) -> str | None:
        """What stands beside the numbers, often nothing. None if this is no column of numbers."""
        units = Counter(number.unit for number in self.sample if number)
        if not units:
            return None
        if len(named := units.keys() - {""}) == 1 and 2 * units.total() >= len(self.sample):
            unit = named.pop()
            return unit if is_currency(unit) or units[unit] > units[""] else ""
        return "" if 2 * units[""] >= len(self.sample) else None

    @cached_property
    def marked(self) -> NDArray[np.intp]:
        """Where the cells with a point or a comma are."""
        found = [np.strings.find(self.cells, mark) >= 0 for mark in ".,．，"]
        return np.flatnonzero(np.logical_or.reduce(found))

    @cached_property
    def proven_mark(self) -> str | None:
        """The decimal mark that most cells allow no doubt about."""
        if mark := _vote(self.sample):
            return mark
        return _vote(parse_number(c) for c in self.cells[self.marked] if not _SILENT.fullmatch(c))

    def first_ambiguous(self) -> tuple[int, str] | None:
        for index in self.marked:
            if (number := parse_number(self.cells[index])) and number.is_ambiguous:
                return self.row_numbers[index], self.cells[index].strip()
        return None

    def values(self, mark: str) -> NDArray[np.float64]:
        """NaN stands for a missing value. Anything else that is no number is an error."""
        if not self.unit and (values := _plain_values(self.cells, mark)) is not None:
            return values
        values = np.fromiter((self._value(cell, mark) for cell in self.cells), np.float64)
        if (strays := np.flatnonzero(np.isinf(values))).size:
            raise self._stray_error(strays, mark)
        return values

    def _value(self, cell: str, mark: str) -> float:
        """Infinity stands for a stray."""
        if not self.unit and (common := parse_common(cell, mark)) is not None:
            return common
        if not (number := parse_number(cell)):
            return math.nan if is_missing(cell) else math.inf
        value, unit = number.point if mark == POINT else number.comma, self.unit or ""
        # Spreadsheets put a currency sign on only some rows. "5k" beside "900" is another matter.
        fits = number.unit == unit or (
            not number.unit and (not unit or is_currency(unit) or value == 0)
        )
        return value if fits and value is not None else math.inf

    def _stray_error(self, strays: NDArray[np.intp], mark: str) -> RequestError:
        kind = f"a number in {self.unit}" if self.unit else "a number"
        remedy = "Correct or empty such cells, or choose other columns with data.features=[a,b]."
        first = parse_number(self.cells[strays[0]])
        if first and first.proven_mark not in (None, mark):
            kind += f" with a decimal {mark}"
            remedy = f"Use one decimal mark throughout, or set data.decimal={first.proven_mark}."
        lines = [
            f"Row {self.row_numbers[index]}, column {self.name!r}: "
            f"{self.cells[index].strip()[:60]!r} is not {kind}."
            for index in strays[:_STRAYS_SHOWN]
        ]
        if len(strays) > _STRAYS_SHOWN:
            lines.append(f"That column has {len(strays) - _STRAYS_SHOWN:,} more such cells.")
        return RequestError("\n".join(lines), remedy)


def choose_mark(column: Column, neighbours: Iterable[Column], sheet: Sheet) -> str:
    """A column's own cells decide, then the other used ones. 1,234 alone is never guessed at."""
    is_settled = column.proven_mark == POINT or (column.proven_mark and sheet.delimiter != ",")
    if is_settled or not (ambiguous := column.first_ambiguous()):
        return column.proven_mark or POINT
    row, cell = ambiguous
    proven = {column.proven_mark} if column.proven_mark else {n.proven_mark for n in neighbours}
    marks = {mark for mark in proven if mark}
    where = f"Row {row}, column {column.name!r}: {cell!r}"
    if "." in cell and sheet.delimiter == ",":
        marks.add(POINT)  # between commas, points are decimal; one typed comma must not undo that
    elif "." in cell and sheet.delimiter != ";" and not marks and _all_have_points(column):
        sheet.warnings.append(
            f"{where} is read with a decimal point. If it marks thousands, set data.decimal=comma."
        )
        return POINT
    if len(marks) == 1:
        return marks.pop()
    number = parse_number(cell)
    assert number is not None
    raise RequestError(
        f"{where} could be {number.point:g} or {number.comma:g}.",
        f"Set data.decimal=point for {number.point:g}, or data.decimal=comma for {number.comma:g}.",
    )


def _all_have_points(column: Column) -> bool:
    """As three fixed decimals would. Thousands would leave 950 bare beside 1.200."""
    return all("." in cell for cell in column.sample_cells)


def _spread(cells: Texts) -> list[str]:
    places = np.linspace(0, len(cells) - 1, min(len(cells), _SAMPLE_CELLS), dtype=np.intp)
    return list(cells[places])


def _vote(numbers: Iterable[Number | None]) -> str | None:
    votes = Counter(number.proven_mark for number in numbers if number and number.proven_mark)
    return max((POINT, COMMA), key=votes.__getitem__) if votes else None


def _plain_values(cells: Texts, mark: str) -> NDArray[np.float64] | None:
    """The fastest path: a column that float() reads just as parse_number would."""
    if any((np.strings.find(cells, text) >= 0).any() for text in ("_." if mark == COMMA else "_")):
        return None
    cells = np.strings.replace(cells, ",", ".") if mark == COMMA else cells.copy()
    cells[cells == ""] = "nan"
    with contextlib.suppress(ValueError), np.errstate(over="ignore"):
        if not np.isinf(values := cells.astype(np.float64)).any():
            return values
    return None
