"""Turns the chosen columns into numbers: their values, seconds, or the numbers of their levels."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...contract import ColumnSpec
from ...errors import RequestError, RequestErrors
from .cells import COMMA
from .columns import Column, choose_mark
from .dates import read_dates
from .header import list_names
from .sheet import Sheet


def read_values(
    sheet: Sheet, used: list[Column], specs: list[ColumnSpec], decimal: str | None
) -> tuple[NDArray[np.float64], list[ColumnSpec]]:
    """NaN stands for a missing value. The specs come back with this file's units and levels."""
    values = np.empty((len(sheet.row_numbers), len(used)))
    numeric = [column for column, spec in zip(used, specs, strict=True) if spec.kind == "number"]
    errors: dict[str, list[str]] = {}
    found, with_comma = [], []
    for place, (column, spec) in enumerate(zip(used, specs, strict=True)):
        try:
            if spec.kind == "category":
                levels, values[:, place] = column.labels
                found.append(replace(spec, levels=tuple(levels)))
            elif spec.kind == "date":
                values[:, place], day_format = read_dates(column, spec.unit)
                found.append(replace(spec, unit=day_format))
            else:
                mark = decimal or choose_mark(column, numeric, sheet)
                values[:, place] = column.values(mark)
                with_comma += [column.name] * (mark == COMMA and decimal is None)
                found.append(replace(spec, unit=_unit_of(column, sheet)))
        except RequestError as error:
            errors.setdefault(error.remedy, []).append(error.cause)
    if errors:
        raise RequestErrors([RequestError("\n".join(errors[key]), key) for key in errors])
    if with_comma:
        sheet.notices.append(f"Read with a decimal comma: {list_names(with_comma)}.")
    return values, found


def _unit_of(column: Column, sheet: Sheet) -> str:
    if not column.unit:
        # Percentages under a heading of % stay as they are, unlike 5%.
        unit = sheet.units[sheet.names.index(column.name)] if sheet.units else ""
        return "percentage points" if unit == "%" else unit
    reading = "as fractions: 5% is 0.05" if column.unit == "%" else f"in {column.unit}"
    sheet.notices.append(f"The values of {column.name} are read {reading}.")
    return column.unit


def check_units(
    sheet: Sheet,
    found: Sequence[ColumnSpec],
    trained: Sequence[ColumnSpec],
    values: NDArray[np.float64],
) -> None:
    """Two different units are an error. A unit on one side only may be the same, unwritten."""
    differing = []
    for now, then, column in zip(found, trained, values.T, strict=True):
        if now.kind != "number" or now.unit == then.unit or all(map(math.isnan, column)):
            continue
        here, there = (f"in {x.unit}" if x.unit else "without a unit" for x in (now, then))
        text = f"The column {now.name!r} is {here}, and the model was trained on it {there}."
        if now.unit and then.unit:
            differing.append(text)
        elif "%" in (now.unit, then.unit):
            sheet.warnings.append(f"{text} 5% counts as 0.05, and 5 as 5.")
        else:
            sheet.warnings.append(f"{text} The numbers are used as they are.")
    if differing:
        raise RequestError("\n".join(differing), "Convert the values to the units of training.")
