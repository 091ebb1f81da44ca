"""Reads a user's table into features and targets, and says what it left out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...contract import ColumnSpec, DataSpec
from ...errors import RequestError
from .cells import COMMA, POINT
from .columns import Column
from .files import read_sheet
from .header import list_names
from .selection import ALL, choose_columns, find_columns, kind_of, why_no_category
from .sheet import Sheet, describe_rows
from .summaries import drop_footer, drop_units_row, find_totals
from .targets import REGRESSION, choose_classes, target_spec, without_missing_labels
from .values import check_units, read_values

FILL, SKIP = "fill", "skip"


@dataclass(frozen=True)
class Table:
    """Row numbers are the file's own, as a spreadsheet shows them.

    A category is the number of its level, and a date seconds since 1970. With `keeps_gaps`, a
    missing feature is NaN; every other value is finite.
    """

    feature_names: tuple[str, ...]
    target_name: str | None
    features: NDArray[np.float64]
    targets: NDArray[np.float64] | None
    row_numbers: NDArray[np.int64]
    fingerprint: str
    notices: list[str]
    warnings: list[str]
    columns: tuple[ColumnSpec, ...] = ()
    target: ColumnSpec | None = None  # its levels are the classes
    keeps_gaps: bool = False


@dataclass(frozen=True)
class _Request:
    targets: list[str]
    features: list[str]
    decimal: str | None
    missing: str | None
    task: str
    trained_on: DataSpec | None


def read_table(
    path: Path,
    *,
    target: str | None,
    features: Sequence[str] | None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    columns: Sequence[str] | None = None,
    missing: str | None = None,
    task: str = REGRESSION,
    trained_on: DataSpec | None = None,
) -> Table:
    """The arguments are the keys of `data=csv`. `trained_on` overrides `features` and `task`."""
    if decimal not in (None, COMMA, POINT):
        raise RequestError(
            f"data.decimal={decimal} is not a decimal mark.",
            "Use data.decimal=comma or data.decimal=point.",
        )
    if missing is None and list(features or ()) == [ALL]:
        missing = FILL
    if trained_on:
        features = trained_on.feature_names
        missing = missing if trained_on.named_inputs else SKIP
    targets = [] if target is None else [_as_typed(target)]
    request = _Request(
        targets, [*map(_as_typed, features or ())], decimal, missing, task, trained_on
    )
    wanted = targets if request.features == [ALL] and targets else request.features + targets
    names = [_as_typed(name) for name in columns or ()]
    try:
        found = read_sheet(path, wanted, encoding=encoding, sheet=sheet, columns=names)
        return _as_table(found, request)
    except RequestError as error:
        raise RequestError(f"{path}: {error.cause}", error.remedy) from error


def _as_typed(name: str) -> str:
    """Under an ASCII locale, other letters reach Python as escaped UTF-8 bytes."""
    return name.encode(errors="surrogateescape").decode(errors="replace")


def _as_table(sheet: Sheet, request: _Request) -> Table:
    columns, used, expected = _choose(sheet, request)
    values, specs = read_values(sheet, used, expected, request.decimal)
    if request.trained_on and request.trained_on.columns:
        check_units(sheet, specs, expected, values)
    count, kept = len(used) - len(request.targets), np.ones(len(values), bool)
    if request.targets:  # rows to predict for are all answered, whatever they are called
        values[:, -1] = without_missing_labels(values[:, -1], specs[-1])
        text_columns = [place for place, column in enumerate(columns) if column.unit is None]
        is_number = [spec.kind == "number" for spec in specs]
        kept = ~find_totals(sheet, text_columns, values[:, is_number])
    gaps = np.isnan(values) & kept[:, None]
    gaps[:, :count] &= request.missing != FILL
    can_fill = not request.trained_on or bool(request.trained_on.named_inputs)
    kept &= ~_incomplete_rows(sheet, used, gaps, can_fill=can_fill and bool(gaps[:, :count].any()))
    values = values[kept]
    values += 0.0  # -0 and 0 have one fingerprint
    if request.targets:
        values[:, -1], specs[-1] = choose_classes(
            sheet, values[:, -1], specs[-1], request.task, request.trained_on
        )
    return Table(
        feature_names=tuple(spec.name for spec in specs[:count]),
        target_name=specs[-1].name if request.targets else None,
        features=np.ascontiguousarray(values[:, :count]),
        targets=values[:, -1].copy() if request.targets else None,
        row_numbers=sheet.row_numbers[kept],
        fingerprint=_fingerprint(values, specs, len(request.targets)),
        notices=sheet.notices,
        warnings=sheet.warnings,
        columns=tuple(specs[:count]),
        target=specs[-1] if request.targets else None,
        keeps_gaps=request.missing == FILL,
    )


def _choose(sheet: Sheet, request: _Request) -> tuple[list[Column], list[Column], list[ColumnSpec]]:
    """All columns, the used ones with the target last, and what those should hold."""
    trained, features, targets = request.trained_on, request.features, request.targets
    known = list(trained.columns or map(ColumnSpec, trained.feature_names)) if trained else []
    drop_units_row(sheet)
    if targets or not known:
        drop_footer(sheet)
    else:  # a label in place of a number is all that leaves a row without an answer
        drop_footer(sheet, find_columns(sheet, [x.name for x in known if x.kind != "category"]))
    columns = [
        Column(name, cells, sheet.row_numbers)
        for name, cells in zip(sheet.names, sheet.columns, strict=True)
    ]
    if known:
        used = [columns[place] for place in find_columns(sheet, features + targets)]
    else:
        used = [columns[place] for place in choose_columns(sheet, columns, targets, features)]
        known = [
            _feature_spec(column, sheet) if features else ColumnSpec(column.name)
            for column in used[: len(used) - len(targets)]
        ]
    if targets:
        known.append(target_spec(used[-1], request.task, trained))
    return columns, used, known


def _feature_spec(column: Column, sheet: Sheet) -> ColumnSpec:
    spec = ColumnSpec(column.name, kind_of(column))
    if spec.kind == "category" and (reason := why_no_category(column)):
        raise RequestError(
            f"The column {column.name!r} holds {reason}, which a model cannot learn from.",
            "Leave it out of data.features.",
        )
    if spec.kind == "category" and column.unit is not None:
        sheet.warnings.append(
            f"{column.name} has words among its numbers, so it is read as a category: "
            f"{list_names(column.labels[0])}."
        )
    return spec


def _incomplete_rows(
    sheet: Sheet, used: list[Column], missing: NDArray[np.bool_], *, can_fill: bool
) -> NDArray[np.bool_]:
    incomplete: NDArray[np.bool_] = np.asarray(missing.any(axis=1))
    counts = zip(used, missing.sum(axis=0), strict=True)
    by_column = list_names([f"{count:,} in {column.name}" for column, count in counts if count])
    hint = " data.missing=fill keeps rows that lack a feature." if can_fill else ""
    if incomplete.all():
        raise RequestError(f"Every row has missing values: {by_column}.", f"Fill them in.{hint}")
    if incomplete.any():
        sheet.warnings.append(
            f"Skipped {incomplete.sum():,} of {len(incomplete):,} rows for missing values "
            f"({by_column}): {describe_rows(sheet.row_numbers[incomplete])}.{hint}"
        )
    return incomplete


def _fingerprint(values: NDArray[np.float64], specs: list[ColumnSpec], targets: int) -> str:
    digest = hashlib.sha256(f"{values.shape} {targets}".encode())
    digest.update(np.ascontiguousarray(values, "<f8").data)
    digest.update("".join(repr(spec.levels) for spec in specs if spec.levels).encode())
    return digest.hexdigest()[:32]
