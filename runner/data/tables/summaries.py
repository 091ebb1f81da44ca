"""Rows that are not observations: units under the header, totals, and notes at the end."""

import re

import numpy as np
from numpy.typing import NDArray

from .cells import is_missing, normalize_cell, parse_number
from .sheet import Sheet, describe_rows

_TOTAL = re.compile(
    r"(?:(?:grand |sub-? ?|sous-)?total(?:s|e|es)?(?: général| general)?|totaal|sum|summe|somme"
    r"|suma|soma|gesamt(?:summe|ergebnis)?|insgesamt|zwischensumme|итого|всего|합계"
    r"|[合总總小共] *[计計]|总和|汇总) ?[:.]?",
    re.IGNORECASE,
)
_SUMMARY = re.compile(
    rf"{_TOTAL.pattern}|(?:average|mean|mittelwert|moyenne|平均值?) ?[:.]?", re.IGNORECASE
)
_MAX_NOTE_ROWS = 50


def drop_units_row(sheet: Sheet) -> None:
    """Skips a first row that has no number at all, with words above numbers."""
    if len(sheet.row_numbers) < 2 or any(map(parse_number, first := sheet.row(0))):
        return
    pairs = zip(first, sheet.row(1), strict=True)
    above_numbers = [cell for cell, below in pairs if parse_number(below)]
    if len(above_numbers) > 1 and not all(map(is_missing, above_numbers)):
        sheet.warnings.append(f"Skipped row {sheet.row_numbers[0]} as units: {_quote(first)}.")
        sheet.keep(slice(1, None))


def drop_footer(sheet: Sheet) -> None:
    """Skips closing rows that are labelled as totals, or hold nothing but one note."""
    for _ in range(min(_MAX_NOTE_ROWS, len(sheet.row_numbers) - 1)):
        row = sheet.row(-1)
        is_note = len(row) > 1 and not "".join(row[1:]).strip() and not parse_number(row[0])
        # A word that recurs in its column is a value, as in Good, Average, Poor.
        is_summary = any(
            _SUMMARY.fullmatch(normalize_cell(cell)) and np.count_nonzero(column == cell) == 1
            for cell, column in zip(row, sheet.columns, strict=True)
        )
        if not is_note and not is_summary:
            return
        kind = "a note" if is_note else "a summary of the rows above"
        sheet.warnings.append(f"Skipped row {sheet.row_numbers[-1]} as {kind}: {_quote(row)}.")
        sheet.keep(slice(-1))


def find_totals(
    sheet: Sheet, text_columns: list[int], values: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Rows whose values prove them totals. Those that only look it are kept, with a warning."""
    labelled = np.zeros(len(values), bool)
    for place in text_columns:
        labelled |= np.fromiter(map(_TOTAL.fullmatch, sheet.columns[place]), bool)
    totals, doubtful = np.zeros_like(labelled), np.zeros_like(labelled)
    enough = max(2, values.shape[1] / 2)  # one column can add up by chance
    if labelled.any():
        overall, start = np.nansum(values[~labelled], axis=0), 0
        for index in np.flatnonzero(labelled).tolist():
            sums = np.array([overall, np.nansum(values[start:index], axis=0)])
            matches = np.isclose(values[index], sums, rtol=1e-3, atol=0) & (sums != 0)
            totals[index] = matches.sum(axis=1).max() >= enough
            start = index + 1
        doubtful = labelled & ~totals
    if len(values) > 3 and not labelled[-1]:
        above = np.nan_to_num(values[:-1][~totals[:-1]])
        sums, is_telling = above.sum(axis=0), np.count_nonzero(above, axis=0) >= 3
        exact = np.isclose(values[-1], sums, rtol=1e-9, atol=0) & is_telling & (sums != 0)
        near = np.isclose(values[-1], sums, rtol=1e-3, atol=0) & is_telling & (sums != 0)
        # Among a few small numbers, a sum can be chance.
        totals[-1] = len(above) >= 5 and exact.sum() >= enough
        doubtful[-1] = near.any() and not totals[-1]
    if totals.any():
        sheet.warnings.append(
            f"Skipped {describe_rows(sheet.row_numbers[totals])} as totals of other rows."
        )
    if doubtful.any():
        sheet.warnings.append(
            f"Kept {describe_rows(sheet.row_numbers[doubtful])}, which may be totals of other "
            "rows. Remove totals from the file."
        )
    return totals


def _quote(row: list[str]) -> str:
    return repr(", ".join(cell.strip() for cell in row if cell.strip())[:80])
