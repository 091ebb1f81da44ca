"""Which columns are the features and the target, and what kind of values each holds."""

import re
from collections import Counter
from typing import Literal

import numpy as np

from ...errors import RequestError
from .cells import is_missing
from .columns import Column
from .dates import holds_dates, read_dates
from .header import find_column, list_names, name_key
from .sheet import Sheet

ALL = "all"
MAX_LEVELS = 1000
FEW_VALUES = 20

Kind = Literal["number", "category", "date"]

_DATE_NAME = re.compile(r"(?:^|[\W_])(?:date|datum|fecha)$|日期$", re.IGNORECASE)
_IDENTIFIER_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|no|nr|index|key|rownames|row ?number)\.?$|^id[\W_]|^unnamed: \d+$)"
    r"|[a-z](?:Id|ID)$|[编編序学學工单]号$|番号$|^[#№]$"
)


def _asks_for_all(sheet: Sheet, features: list[str]) -> bool:
    return features == [ALL] and ALL not in map(name_key, sheet.names)


def find_columns(sheet: Sheet, names: list[str]) -> list[int]:
    try:
        places = [find_column(name, sheet.names) for name in names]
    except RequestError as error:
        raise RequestError(error.cause, f"{error.remedy}\n{sheet.guess}".strip()) from None
    for index, place in enumerate(places):
        if place in places[:index]:
            raise RequestError(
                f"The column {sheet.names[place]!r} is asked for twice.",
                "List each feature once in data.features, and leave the target out of it.",
            )
    return places


def choose_columns(
    sheet: Sheet, columns: list[Column], targets: list[str], features: list[str]
) -> list[int]:
    """The places of the features, then of the target."""
    takes_all = _asks_for_all(sheet, features)
    places = find_columns(sheet, targets if takes_all else features + targets)
    for place in places:
        if not columns[place].sample:
            raise RequestError(
                f"The column {sheet.names[place]!r} has no values.",
                "Choose another. If it holds formulas, open and save the file in a spreadsheet.",
            )
    if features and not takes_all:
        return places
    others = {place: column for place, column in enumerate(columns) if place not in places}
    return _usable(sheet, others, takes_all) + places


def kind_of(column: Column) -> Kind:
    """A few values with words among them, such as 1, 2 and 3+, are a category too."""
    if holds_dates(column):
        return "date"
    if 2 * (numbers := sum(map(bool, column.sample))) < len(column.sample):
        return "category"
    is_mixed = column.unit is None or numbers <= 0.95 * len(column.sample)
    return "category" if is_mixed and has_few_values(column) else "number"


def has_few_values(column: Column) -> bool:
    most = min(FEW_VALUES, len(column.cells) / 2)
    return len(set(column.sample_cells)) <= most and len(column.labels[0]) <= most + 1


def why_no_category(column: Column) -> str | None:
    labels, codes = column.labels
    filled = np.count_nonzero(np.array([not is_missing(label) for label in labels])[codes])
    if len(labels) > FEW_VALUES and 2 * len(labels) > filled:
        return "identifiers or free text"
    return f"more than {MAX_LEVELS:,} different values" if len(labels) > MAX_LEVELS else None


def _usable(sheet: Sheet, others: dict[int, Column], takes_all: bool) -> list[int]:
    reasons = {place: _why_left_out(column, takes_all) for place, column in others.items()}
    usable = [place for place, reason in reasons.items() if not reason]
    left_out = {
        f"{column.name or f'column {place + 1}'} ({reasons[place]})": reasons[place] or ""
        for place, column in others.items()
        if reasons[place] and (column.name or column.sample)
    }
    listed = list_names(list(left_out))
    hint = " To use categories and dates, add data.features=all." * ("text" in left_out.values())
    if not usable:
        raise RequestError(
            f"No column can serve as a feature. Left out: {listed or 'none'}.",
            hint.strip() or "The table needs a named column of values besides the target.",
        )
    if left_out:
        is_doubtful = any(x.startswith(("numbers", "dates")) for x in left_out.values())
        remarks = sheet.warnings if is_doubtful else sheet.notices
        remarks.append(f"Columns left out of the features: {listed}.{hint}")
    names = [sheet.names[place] for place in usable]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise RequestError(f"{count} columns are named {name!r}.", "Give each a name of its own.")
    numeric = [others[place].name for place in usable if others[place].unit is not None]
    if dates := list(filter(_DATE_NAME.search, numeric)):
        sheet.warnings.append(
            f"Dates stored as numbers count as features: {list_names(dates)}. "
            "To leave them out, list the others in data.features."
        )
    return usable


def _why_left_out(column: Column, takes_all: bool) -> str | None:
    if not column.name:
        return "no name"
    if not column.sample:
        return "empty"
    mixed = "numbers mixed with text or units"
    if not takes_all:
        return None if column.unit is not None else mixed if any(column.sample) else "text"
    if (kind := kind_of(column)) == "date":
        return _why_no_dates(column)
    is_distinct = 2 * len(set(column.sample_cells)) > len(column.sample)
    if kind == "category":
        is_unique = len(column.labels[0]) == len(column.cells)
        return "identifiers or free text" if is_unique else why_no_category(column)
    # A stray word is an error that names its row. Many are codes, such as a ticket's.
    if column.unit is None or column.sample.count(None) > max(1, len(column.sample) / 10):
        return mixed
    return "identifiers" if is_distinct and _is_named_as_identifier(column) else None


def _is_named_as_identifier(column: Column) -> bool:
    """The name alone cannot tell `rowid` from `acid`, but whole numbers that never recur can."""
    if _IDENTIFIER_NAME.search(column.name):
        return True
    is_key = column.name.casefold().endswith("id") and all(map(str.isdecimal, column.sample_cells))
    return is_key and len(column.labels[0]) == len(column.cells) > FEW_VALUES


def _why_no_dates(column: Column) -> str | None:
    try:
        read_dates(column)
    except RequestError:
        return "dates that are unclear; name the column in data.features to see where"
    return None
