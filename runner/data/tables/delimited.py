"""Reads delimited text, whatever its delimiter, encoding and line ends."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...errors import RequestError
from ...text import decode_text, encodings_with
from .cells import parse_number
from .header import HEAD_ROWS, extent, find_data, find_header, name_key
from .limits import check_size
from .sheet import Grid, Row, filled_rows

_USUAL_DELIMITERS = "\t;,|"
# These also occur inside values, so they need more evidence.
_RARE_DELIMITERS = "，；\x01^~:#! "
_UNIT_SEPARATOR = "\x1f"  # also serves a file of one column, where it splits nothing
_SAMPLE_CHARACTERS = 1 << 17


class _Fit(NamedTuple):
    """How well a delimiter explains the first rows. Earlier fields outweigh later ones."""

    names_over_data: int = 0
    is_usual_with_header: bool = False
    digits_if_mostly_numbers: int = 0
    is_usual_and_even: bool = False
    # The right delimiter cuts no number in two, and leaves none stuck to its neighbour.
    digits: int = 0
    is_even: bool = False
    # Where no row suits its header, these choose the error that makes most sense.
    names: int = 0
    usual_width: int = 0


def delimited_grid(data: bytes, wanted: Sequence[str], encoding: str | None) -> Grid:
    text = decode_text(data, encoding, encodings_with(wanted, data))
    # StringIO would take four bytes a character.
    lines = io.TextIOWrapper(io.BytesIO(text.content.encode(errors="replace")), "utf-8")
    head = lines.readlines(_SAMPLE_CHARACTERS) + list(itertools.islice(lines, 2))
    delimiter = _find_delimiter(head, wanted)
    if delimiter != " ":  # a quick count; gather() has the exact one
        check_size(cells=max(map(text.content.count, "\r\n")) + text.content.count(delimiter))
    rows = _rows(itertools.chain(head, lines), delimiter)
    return Grid(rows, delimiter, guess=text.guess if text.is_guessed else "")


def _split(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    # Strict, because a quote left open would otherwise swallow the rows after it.
    padding = re.compile(rf'(?<=") +(?={re.escape(delimiter)}|$)')
    unpadded = (padding.sub("", line) if '" ' in line else line for line in lines)
    reader = _split(unpadded, delimiter, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise RequestError(
            f"Row {number + 1} has a stray or unclosed double quote, or a huge value ({error}).",
            'Close the quote. Inside a quoted value, a quote is written twice: "5"" disk".',
        ) from None


def _find_delimiter(lines: list[str], wanted: Sequence[str]) -> str:
    present = [x for x in _USUAL_DELIMITERS + _RARE_DELIMITERS if any(x in line for line in lines)]
    return max([_UNIT_SEPARATOR, *present], key=lambda mark: _fit(lines, mark, wanted))


def _fit(lines: list[str], delimiter: str, wanted: Sequence[str]) -> _Fit:
    try:
        filled = filled_rows(enumerate(_split(lines, delimiter)))
        rows = [cells for _, cells in itertools.islice(filled, HEAD_ROWS)]
    except csv.Error:
        rows = [line.rstrip("\n").split(delimiter) for line in lines[:HEAD_ROWS]]
    if not rows:
        return _Fit()
    is_usual = delimiter in _USUAL_DELIMITERS
    check_size(columns=max(map(len, rows)) if is_usual else 0)
    if (header := find_header(rows, wanted)) is None:
        body, names = rows[find_data(rows) :], 0
        width = len(body[0])
        suited = [row for row in body if len(row) == width]
    else:
        body, width = rows[header + 1 :], len(rows[header])
        names = len(set(map(name_key, wanted)) & set(map(name_key, rows[header])))
        suited = [row for row in body if len(row) > 1 and extent(row) <= width + 1]
    if width < 2:
        return _Fit(names * (delimiter == _UNIT_SEPARATOR))
    numbers = [cell for row in suited for cell in row if parse_number(cell)]
    digits, is_even = sum(map(len, numbers)), 2 * len(suited) > len(body)
    return _Fit(
        names_over_data=names * bool(suited),
        is_usual_with_header=is_usual and header is not None and is_even and digits > 0,
        digits_if_mostly_numbers=digits * (2 * len(numbers) > sum(map(extent, suited))),
        is_usual_and_even=is_usual and is_even,
        digits=digits,
        is_even=is_even,
        names=names,
        usual_width=width * is_usual,
    )
