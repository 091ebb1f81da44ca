"""Reads the files that `predict` is given, and pairs the model's outputs with their origins."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..config.overrides import split_override
from ..console.terminal import remark, warn
from ..contract import STRING, Array, Arrays, DataSpec, list_arrays
from ..data.arrays.files import SUFFIXES, read_model_inputs
from ..data.images.decoding import readable_name
from ..data.images.listing import list_folder
from ..data.table_inputs import inputs_of, unseen_warnings
from ..data.tables.table import FILL, read_table
from ..errors import RequestError
from ..runs.trained import takes_pictures

TABLE_KEYS = ("data.decimal", "data.encoding", "data.sheet", "data.columns")


@dataclass
class PredictionInputs:
    """What could be read of the files, and what could not."""

    images: list[Path] = field(default_factory=list)
    rows: list[Arrays] = field(default_factory=list)
    origins: list[dict[str, Any]] = field(default_factory=list)  # of each row
    errors: dict[str, RequestError] = field(default_factory=dict)  # by file
    warnings: list[str] = field(default_factory=list)


def read_inputs(
    files: Sequence[Path], spec: DataSpec, overrides: Sequence[str]
) -> PredictionInputs:
    are_arrays = [file.suffix.lower() in SUFFIXES for file in files]
    takes_rows = spec.columns or (len(spec.input_shape) == 1 and spec.input_dtype != STRING)
    if takes_pictures(spec) and any(are_arrays) and not all(are_arrays):
        raise RequestError("Some of these files are images, and some arrays.", "Give them apart.")
    if not (takes_pictures(spec) or takes_rows or all(are_arrays)):
        raise RequestError(
            "The model's inputs are neither images nor rows of a table.",
            "Give them in an .npz or .npy file, saved with numpy.savez or numpy.save.",
        )
    inputs, settings = (
        PredictionInputs(),
        {key: value for _, key, value in map(split_override, overrides)},
    )
    for file, is_array in zip(files, are_arrays, strict=True):
        try:
            if is_array:
                inputs.rows.append(read_model_inputs(file, spec))
                rows = range(len(list_arrays(inputs.rows[-1])[0]))
                inputs.origins += [{"file": readable_name(file), "row": row} for row in rows]
            elif takes_pictures(spec):
                inputs.images += _images_in(file)
            else:
                _add_table(inputs, file, spec, settings)
        except RequestError as error:
            inputs.errors[readable_name(file)] = error
    return inputs


def _images_in(path: Path) -> list[Path]:
    if not os.path.lexists(path):
        raise RequestError(f"{readable_name(path)} does not exist.", "Check the path.")
    if not os.path.isdir(path):  # noqa: PTH112 - Path's own test raises where access is denied
        return [path]
    if images := list_folder(path).all_images():
        return [Path(image) for image in images]
    raise RequestError(f"{readable_name(path)} holds no images.", "Give a folder that does.")


def _add_table(
    inputs: PredictionInputs, path: Path, spec: DataSpec, settings: Mapping[str, str | None]
) -> None:
    name = readable_name(path)
    decimal, encoding, sheet, columns = (settings.get(key) for key in TABLE_KEYS)
    table = read_table(
        path,
        target=None,
        features=None,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        columns=[x.strip(" '\"") for x in columns.strip("[]").split(",")] if columns else None,
        missing=FILL,
        trained_on=spec,
    )
    if not spec.feature_names and table.features.shape[1:] != spec.input_shape:
        raise RequestError(
            f"{name} has {table.features.shape[1]} columns of numbers.",
            f"Give just the model's {spec.input_shape[0]} features, in its order.",
        )
    for text in table.notices:
        remark(f"{name}: {text}")
    for text in table.warnings + unseen_warnings(table, table.features, spec, "The rows"):
        inputs.warnings.append(f"{name}: {text}")
        warn(inputs.warnings[-1])
    inputs.rows.append(inputs_of(table, table.features, spec))
    inputs.origins += [{"file": name, "row": row} for row in table.row_numbers.tolist()]


def predictions_for(
    origins: Sequence[dict[str, Any]], answers: Mapping[str, Array], spec: DataSpec
) -> Iterator[dict[str, Any]]:
    columns = {name: _as_json_values(array) for name, array in answers.items()}
    for number, origin in enumerate(origins):
        answer = {name: column[number] for name, column in columns.items()}
        if spec.class_names and "probabilities" in answer:
            by_class = dict(zip(spec.class_names, answer["probabilities"], strict=True))
            first = {"label": answer["label"], "probability": by_class[answer["label"]]}
            answer = first | answer | {"probabilities": by_class}
        yield origin | answer


def _as_json_values(array: Array) -> list[Any]:
    if array.dtype == object:
        return list(np.vectorize(bytes.decode, [object])(array).tolist())
    return list(np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist())
