"""Rows that are not observations: units under the header, totals, statistics and closing notes."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Container

import numpy as np
from numpy.typing import NDArray

from .cells import is_missing, normalize_cell, parse_number
from .dates import is_date
from .sheet import Sheet, Texts, describe_rows

_TOTALS = (
    r"(?:sub-? ?|sous-)?tota(?:l|ls|le|les|al|ux)|sum|summe|somme|suma|soma|ergebnis|insgesamt"
    r"|gesamt(?:summe|ergebnis)?|zwischensumme|razem|toplam|итог[ои]?|всего|합계|소계|총계"
)
_CHINESE_TOTALS = r"[合总總小共集累] *[计計]|[总總]和|汇总|匯總"
_STATISTICS = (
    r"average|avg|mean|median[ae]?|min(?:imum)?|max(?:imum)?|count|var(?:iance)?|sd|stdev"
    r"|std\.? ?(?:dev)?|standard deviation|mittelwert|durchschnitt|anzahl|standardabweichung"
    r"|moyenne|médiane|écart[- ]type|m[eé]dia|promedio|m[ií]nimo|m[aá]ximo"
    r"|среднее|медиана|минимум|максимум|평균"
    r"|平均[值値]?|均值|中位数|中央値|最[大小][值値]?|标准差|標準偏?差|方差|计数"
)
_SUMMARY = re.compile(
    rf"(?:grand )?(?:{_TOTALS}|{_CHINESE_TOTALS}|{_STATISTICS})(?: g[eé]n[eé]ral)? ?[:.]?",
    re.IGNORECASE,
)
# Spreadsheets label a subtotal with its group: East Total, Total Est, 华东 汇总.
_TOTAL = re.compile(
    rf"^(?:{_TOTALS})\b|\b(?:{_TOTALS}) ?[:.]?$|(?:{_CHINESE_TOTALS}):?$", re.IGNORECASE
)
_OF_GROUP = re.compile(rf"(.+?) ?(?:{_STATISTICS})", re.IGNORECASE)
_LONGEST_LABEL = 60
_MAX_NOTE_ROWS = 50
_MOST_EXAMINED = 2000
_CLOSING_ROWS = 8

Values = NDArray[np.float64]
Mask = NDArray[np.bool_]


def drop_units_row(sheet: Sheet) -> None:
    """Skips a first row that has no number at all, with words above numbers."""
    if len(sheet.row_numbers) < 2 or any(map(parse_number, first := sheet.row(0))):
        return
    pairs = zip(first, sheet.row(1), strict=True)
    above_numbers = [cell for cell, below in pairs if parse_number(below)]
    if len(above_numbers) > 1 and not all(map(is_missing, above_numbers)):
        sheet.warnings.append(f"Skipped row {sheet.row_numbers[0]} as units: {_quote(first)}.")
        sheet.units = ["" if is_missing(cell) else cell.strip(" ()[]") for cell in first]
        sheet.keep(slice(1, None))


def drop_footer(sheet: Sheet, places: Container[int] | None = None) -> None:
    """Skips closing rows with a summary's label or a lone note, if that is in one of `places`."""
    for _ in range(min(_MAX_NOTE_ROWS, len(sheet.row_numbers) - 1)):
        row = sheet.row(-1)
        is_note = len(row) > 1 and not "".join(row[1:]).strip() and not _is_value(row[0])
        # A word that recurs in its column is a value, as in Good, Average, Poor.
        if not any(
            (is_note or _SUMMARY.fullmatch(normalize_cell(cell)))
            and (places is None or place in places)
            and np.count_nonzero(sheet.columns[place] == cell) == 1
            for place, cell in enumerate(row[:1] if is_note else row)
        ):
            return
        kind = "a note" if is_note else "a summary of the rows above"
        sheet.warnings.append(f"Skipped row {sheet.row_numbers[-1]} as {kind}: {_quote(row)}.")
        sheet.keep(slice(-1))


def _is_value(cell: str) -> bool:
    return is_missing(cell) or parse_number(cell) is not None or is_date(cell)


def find_totals(sheet: Sheet, text_columns: list[int], values: Values) -> Mask:
    """Rows whose values prove them summaries. Those that only look it are kept, with a warning."""
    totals, doubtful = np.zeros((2, len(values)), bool)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # empty blocks
        for place in text_columns:
            proven, suspected = _labelled_summaries(sheet.columns[place], values)
            totals |= proven
            doubtful |= suspected
            doubtful[_blank_subtotals(sheet.columns[place], values)] = True
        rest = np.flatnonzero(~totals)
        if len(rest) > 3 and values.size:
            totals[rest[-1]], suspects = _unlabelled_summaries(values[rest])
            doubtful[rest[suspects]] = True
    doubtful &= ~totals
    if totals.any():
        sheet.warnings.append(
            f"Skipped {describe_rows(sheet.row_numbers[totals])} as totals or statistics of "
            "other rows."
        )
    if doubtful.any():
        sheet.warnings.append(
            f"Kept {describe_rows(sheet.row_numbers[doubtful])}, which may be totals or "
            "statistics of other rows. Remove such rows from the file."
        )
    return totals


def _labelled_summaries(column: Texts, values: Values) -> tuple[Mask, Mask]:
    """The rows that a label and their values prove, and those that a label alone suggests."""
    cells = column.tolist()
    counts = Counter(cells)
    short = {cell: normalize_cell(cell) for cell in counts if len(cell) <= _LONGEST_LABEL}
    total_words = {cell for cell, text in short.items() if _TOTAL.search(text)}
    words = total_words | {cell for cell, text in short.items() if _SUMMARY.fullmatch(text)}
    of_groups = {cell: _OF_GROUP.fullmatch(text) for cell, text in short.items()}
    words |= {cell for cell, match in of_groups.items() if match and match[1] in counts}
    candidates, group = [], ""
    for index, cell in enumerate(cells):
        # In any language, a group's summary has the group's name and a word more.
        if cell in words or (counts[group] > 1 == counts[cell] and group and group in cell):
            candidates.append(index)
        else:
            group = cell
    proven, suspected = np.zeros((2, len(cells)), bool)
    # Max and SD are also a man and a state.
    lone = {x for x in words if counts[x] == 1 and not re.fullmatch(r"[A-Za-z]{2,3}", short[x])}
    suspected[[n for n in candidates if cells[n] in total_words or cells[n] in lone]] = True
    verdicts = defaultdict(list)
    for index, is_proven in _examine(values, candidates, suspected):
        verdicts[cells[index]].append(is_proven)
        proven[index] = is_proven
    # Where a word such as Average recurs, it is a value that matched by chance, or always a label.
    chance = {cell for cell, each in verdicts.items() if cell not in total_words and not all(each)}
    proven[[n for n in candidates if cells[n] in chance]] = False
    return proven, suspected


def _blank_subtotals(column: Texts, values: Values) -> NDArray[np.intp]:
    """The rows without a label that sum the block above them, if most such rows do."""
    blank = np.flatnonzero(column == "")
    starts, above = np.append(0, blank + 1)[:-1], np.zeros((len(values) + 1, values.shape[1]))
    if not 0 < 3 * len(blank) <= len(column):
        return blank[:0]
    np.nancumsum(values, axis=0, out=above[1:])
    sums = above[blank] - above[starts]
    matches = np.isclose(values[blank], sums, rtol=1e-3, atol=0) & (sums != 0)
    found = blank[(matches.sum(axis=1) >= max(2, values.shape[1] / 2)) & (blank - starts > 1)]
    return found if 2 * len(found) > len(blank) else blank[:0]


def _examine(values: Values, rows: list[int], is_suspected: Mask) -> list[tuple[int, bool]]:
    """Whether each of these rows is a statistic of the block above it, or of all other rows."""
    if not rows or not values.size:
        return []
    overall = block = _statistics(np.delete(values, rows, axis=0))
    verdicts, start = [], 0
    for index in rows[:_MOST_EXAMINED]:
        if index > start:  # summaries that follow each other share a block
            block = _statistics(values[start:index])
        start, row = index + 1, values[index]
        found = np.concatenate([overall, block])
        matches = np.isclose(row, found, rtol=5e-3, atol=0)  # a file has the digits that showed
        filled = np.count_nonzero(~np.isnan(row))
        # One column can match by chance, and a spreadsheet need not sum them all.
        if is_suspected[index]:
            enough = min(max(1, filled), max(2, filled / 2))
        else:
            enough = max(min(2, len(row)), filled)
        verdicts.append((index, bool((matches & (found != 0)).sum(axis=1).max() >= enough)))
    return verdicts


def _statistics(block: Values) -> Values:
    if not len(block):
        return np.full((1, block.shape[1]), np.nan)
    functions = (np.nansum, np.nanmean, np.nanmedian, np.nanmin, np.nanmax, np.nanstd)
    found = [function(block, axis=0) for function in functions]
    return np.array([*found, np.nanstd(block, axis=0, ddof=1), np.sum(~np.isnan(block), axis=0)])


def _unlabelled_summaries(values: Values) -> tuple[bool, list[int]]:
    """Whether the last row is surely a sum, and which of the outer rows look like summaries."""
    is_last_a_sum, suspects, last = False, [], len(values) - 1
    enough = max(2, values.shape[1] / 2)
    for index, others in ((0, values[1:]), (last, values[:-1])):
        sums = np.nansum(others, axis=0)
        is_telling = (np.count_nonzero(np.nan_to_num(others), axis=0) >= 3) & (sums != 0)
        near = np.isclose(values[index], sums, rtol=1e-3, atol=0) & is_telling
        suspects += [index] * bool(near.any() if index else near.sum() >= enough)
        exact = np.isclose(values[index], sums, rtol=1e-9, atol=0) & is_telling
        # Among a few small numbers, a sum can be chance.
        is_last_a_sum = len(others) >= 5 and bool(exact.sum() >= enough)
    return is_last_a_sum, suspects + _closing_statistics(values)


def _closing_statistics(values: Values) -> list[int]:
    """The rows from one near the end whose every value is the sum, mean or extreme above it."""
    start = max(3, len(values) - _CLOSING_ROWS)
    varied = np.array([len(np.unique(column)) >= 5 for column in values[:1000].T])
    total, count = np.nansum(values[:start], axis=0), np.sum(~np.isnan(values[:start]), axis=0)
    low, high = np.nanmin(values[:start], axis=0), np.nanmax(values[:start], axis=0)
    for index in range(start, len(values)):
        row, filled = values[index], ~np.isnan(values[index])
        found = np.array([total, total / count, low, high])
        matches = _is_near(row, found, high - low)
        # An extreme that repeats an observation is most likely one too.
        if np.count_nonzero(varied & filled) > 1 and (
            matches[:2].any()
            or (matches.any() and not _is_near(row, values[:index], high - low).any())
        ):
            return list(range(index, len(values)))
        total, count = total + np.nan_to_num(row), count + filled
        low, high = np.fmin(low, row), np.fmax(high, row)
    return []


def _is_near(row: Values, others: Values, spans: Values) -> Mask:
    return np.asarray(((np.abs(row - others) <= 1e-3 * spans) | np.isnan(row)).all(axis=1))


def _quote(row: list[str]) -> str:
    return repr(", ".join(cell.strip() for cell in row if cell.strip())[:80])
