"""A table, from delimited text, a workbook or a Parquet file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..contract import Data, DataSource, LoadContext, Split
from ..phrases import counted
from .holdout import hold_out
from .table_inputs import inputs_of, spec_of, unseen_warnings
from .tables.header import list_names
from .tables.table import Table, read_table
from .tables.targets import REGRESSION


@dataclass(frozen=True)
class CsvFile(DataSource):
    path: str
    target: str
    features: Sequence[str] | None = None
    decimal: str | None = None
    encoding: str | None = None
    validation_fraction: float = 0.2
    sheet: str | None = None
    columns: Sequence[str] | None = None
    missing: str | None = None
    task: str = REGRESSION

    def load(self, context: LoadContext) -> Data:
        table = read_table(
            Path(self.path),
            target=self.target,
            features=self.features,
            decimal=self.decimal,
            encoding=self.encoding,
            sheet=self.sheet,
            columns=self.columns,
            missing=self.missing,
            task=self.task,
            trained_on=context.trained_on,
        )
        assert table.targets is not None
        assert table.target is not None
        targets = table.targets.astype(np.int64) if table.target.levels else table.targets
        train, validation = hold_out(table.features, targets, self.validation_fraction)
        spec = spec_of(table, train.inputs)
        if (trained := context.trained_on) and trained.feature_names:
            spec = replace(trained, class_names=spec.class_names, target_name=spec.target_name)
        unseen = unseen_warnings(table, validation.inputs, spec, "The validation rows")
        return Data(
            spec,
            Split(inputs_of(table, train.inputs, spec), train.targets),
            Split(inputs_of(table, validation.inputs, spec), validation.targets),
            fingerprint=table.fingerprint,
            notices=table.notices + ([] if trained else _describe_features(table)),
            warnings=table.warnings + unseen + ([] if trained else _copies_of_target(table)),
        )


def _describe_features(table: Table) -> list[str]:
    gaps = zip(table.columns, np.isnan(table.features).sum(axis=0), strict=True)
    lists = {
        "Categories": [
            f"{x.name} ({counted(len(x.levels), 'level')})" for x in table.columns if x.levels
        ],
        "Dates": [x.name for x in table.columns if x.kind == "date"],
        "Missing values that get the training mean, and an indicator": [
            f"{count:,} in {column.name}" for column, count in gaps if count
        ],
    }
    return [f"{heading}: {list_names(names)}." for heading, names in lists.items() if names]


def _copies_of_target(table: Table) -> list[str]:
    """Such as `alive` beside `survived`: the same classes under other names."""
    assert table.target is not None
    assert table.targets is not None
    classes = len(table.target.levels)
    return [
        f"{column.name} is the target under another name, so the scores will mean nothing. "
        "List the other columns in data.features."
        for column, codes in zip(table.columns, table.features.T, strict=True)
        if 0 < classes == len(column.levels) == len(np.unique(codes * classes + table.targets))
    ]
