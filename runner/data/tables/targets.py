"""Whether the target is a number or a class, and its classes."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...contract import ColumnSpec, DataSpec
from ...errors import RequestError
from ..class_names import spelling_warnings
from .cells import is_missing
from .columns import Column
from .header import list_names
from .selection import FEW_VALUES, MAX_LEVELS, kind_of, why_no_category
from .sheet import Sheet

REGRESSION, CLASSIFICATION, AUTO = "regression", "classification", "auto"
_EXAMPLES_A_CLASS = 5  # on average, for whole numbers to count as classes


def target_spec(column: Column, task: str, trained_on: DataSpec | None) -> ColumnSpec:
    """How to read the column. Classes that are numbers are read as numbers, so that 1.0 is 1."""
    if trained_on and not trained_on.class_names:
        return ColumnSpec(column.name, unit=trained_on.target_unit)
    if trained_on:
        has_words = not all(
            name.lstrip("-").replace(".", "", 1).isdecimal() for name in trained_on.class_names
        )
        return ColumnSpec(
            column.name, "category" if has_words else "number", trained_on.target_unit
        )
    if (kind := kind_of(column)) == "number":
        return ColumnSpec(column.name)
    if reason := "dates" if kind == "date" else why_no_category(column):
        raise RequestError(
            f"The target {column.name!r} holds {reason}.", "Choose a column of numbers or classes."
        )
    if task == REGRESSION and column.unit is None:
        raise RequestError(
            f"The target {column.name!r} holds text, not numbers: "
            f"{list_names(column.labels[0], 5)}.",
            "To classify, use model=mlp, or data.task=classification with a model of your own.",
        )
    return ColumnSpec(column.name, "number" if task == REGRESSION else "category")


def without_missing_labels(values: NDArray[np.float64], spec: ColumnSpec) -> NDArray[np.float64]:
    """`None` is a class like any other, as in none, mild and severe."""
    gaps = [n for n, x in enumerate(spec.levels) if is_missing(x) and x.casefold() != "none"]
    return np.where(np.isin(values, gaps), np.nan, values)


def choose_classes(
    sheet: Sheet,
    values: NDArray[np.float64],
    spec: ColumnSpec,
    task: str,
    trained_on: DataSpec | None,
) -> tuple[NDArray[np.float64], ColumnSpec]:
    """Class numbers, with the classes as the spec's levels; or both as they are, to regress."""
    if trained_on:
        task = CLASSIFICATION if trained_on.class_names else REGRESSION
    if task == REGRESSION:
        return values, spec
    found, codes = np.unique(values, return_inverse=True)
    is_few = len(found) <= min(FEW_VALUES, max(2, len(values) / _EXAMPLES_A_CLASS))
    if task == AUTO and spec.kind == "number" and not (is_few and (found % 1 == 0).all()):
        sheet.notices.append(f"Regression: {spec.name} is a number, with {len(found):,} values.")
        return values, spec
    names = [
        spec.levels[int(x)] if spec.levels else np.format_float_positional(x, trim="-")
        for x in found
    ]
    if not trained_on and not 1 < len(names) <= MAX_LEVELS:
        raise RequestError(
            f"Classification needs 2 to {MAX_LEVELS:,} classes, "
            f"and {spec.name!r} has {len(names):,}.",
            "Choose another target or, to predict a number, set data.task=regression.",
        )
    if not trained_on:
        could_regress = not spec.levels and len(names) > 2
        hint = " To predict it as a number, set data.task=regression." if could_regress else ""
        sheet.notices.append(f"Classification: {spec.name} has {len(names)} classes.{hint}")
        sheet.warnings += spelling_warnings(names)
    return codes.astype(np.float64), replace(spec, kind="category", levels=tuple(names))
