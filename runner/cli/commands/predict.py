"""`tfrig predict RUN FILES...`: label images, or predict for the rows of tables."""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rich.cells import cell_len

from ...config.overrides import split_override
from ...console.terminal import plain, show_error, show_json, warn
from ...contract import Array, DataSpec
from ...data.images.decoding import readable_name
from ...data.images.listing import list_folder
from ...data.tables.table import read_table
from ...errors import RequestError
from ...launch.lifecycle import refuse_missing_devices
from ...runs.files import csv_text
from ...runs.trained import takes_pictures
from ._trained import errand, inference_config, parser_for, remark, require_keys, trained_model

_TABLE_KEYS = ("data.decimal", "data.encoding")
_KEYS = ("device", "device.*", "session", "session.*", "train.batch_size", *_TABLE_KEYS)
_SETTING = re.compile(r"\+*[a-z_]+(\.[\w./]+)?=.*")


@dataclass
class _Inputs:
    """What could be read of the files, and what could not."""

    images: list[Path] = field(default_factory=list)
    rows: list[Array] = field(default_factory=list)
    origins: list[dict[str, Any]] = field(default_factory=list)  # of each row
    errors: dict[str, RequestError] = field(default_factory=dict)  # by file
    warnings: list[str] = field(default_factory=list)


def main(arguments: list[str]) -> int:
    parser = parser_for("predict", "Label images, or predict for the rows of tables.")
    parser.add_argument(
        "files",
        metavar="FILES",
        nargs="+",
        help="images, folders of them, or tables; and settings such as device=cpu",
    )
    parser.add_argument("--csv", action="store_true", help="print the result as CSV")
    options = parser.parse_intermixed_args(arguments)
    overrides = [x for x in options.files if _SETTING.fullmatch(x) and not os.path.lexists(x)]
    files = [Path(each).expanduser() for each in options.files if each not in overrides]
    if not files:
        parser.error("give at least one file")
    if options.csv and options.json:
        parser.error("choose one of --csv and --json")
    require_keys(overrides, _KEYS, "predict")
    trained = trained_model(options)
    for_the_run = [each for each in overrides if split_override(each)[1] not in _TABLE_KEYS]
    config = inference_config(trained, for_the_run)
    command = ["predict", *arguments]
    refuse_missing_devices(config, command)

    inputs = _read(files, trained.spec, overrides)
    predictions: list[dict[str, Any]] = []
    if inputs.images or inputs.rows:
        rows = np.concatenate(inputs.rows) if inputs.rows else None
        work = {"checkpoint": trained.checkpoint, "images": inputs.images, "rows": rows}
        found = errand("tfrig.engine.tasks.predict:predict", config, command, work)
        for path in inputs.images:
            if error := found["unreadable"].get(path):
                inputs.errors[readable_name(path)] = error
            else:
                inputs.origins.append({"file": readable_name(path)})
        predictions = list(_predictions(inputs.origins, found["answers"], trained.spec))
    if options.json:
        errors = [{"file": file, "error": error.cause} for file, error in inputs.errors.items()]
        show_json({"predictions": predictions, "unreadable": errors, "warnings": inputs.warnings})
    elif predictions:
        _show(predictions, as_csv=options.csv)
    for error in inputs.errors.values():
        show_error(error)
    return RequestError.exit_code if inputs.errors else 0


def _read(files: Sequence[Path], spec: DataSpec, overrides: Sequence[str]) -> _Inputs:
    if not takes_pictures(spec) and len(spec.input_shape) != 1:
        raise RequestError(
            f"The model's inputs, of shape {spec.input_shape}, are neither images nor rows.",
            "Use `tfrig export`, and pass arrays to the SavedModel.",
        )
    inputs, settings = _Inputs(), {key: value for _, key, value in map(split_override, overrides)}
    for file in files:
        try:
            if takes_pictures(spec):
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
    inputs: _Inputs, path: Path, spec: DataSpec, settings: Mapping[str, str | None]
) -> None:
    name = readable_name(path)
    decimal, encoding = (settings.get(key) for key in _TABLE_KEYS)
    table = read_table(
        path, target=None, features=spec.feature_names, decimal=decimal, encoding=encoding
    )
    if table.features.shape[1:] != spec.input_shape:
        raise RequestError(
            f"{name} has {table.features.shape[1]} columns of numbers.",
            f"Give just the model's {spec.input_shape[0]} features, in its order.",
        )
    for text in table.notices:
        remark(f"{name}: {text}")
    for text in table.warnings:
        inputs.warnings.append(f"{name}: {text}")
        warn(inputs.warnings[-1])
    inputs.rows.append(table.features)
    inputs.origins += [{"file": name, "row": row} for row in table.row_numbers.tolist()]


def _predictions(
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
        return [text.decode() for text in array]
    return list(np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist())


def _show(predictions: Sequence[dict[str, Any]], *, as_csv: bool) -> None:
    header = [name for name, value in predictions[0].items() if not isinstance(value, list | dict)]
    rows = [[each[name] for name in header] for each in predictions]
    if as_csv:
        rows = [[plain(x).plain if isinstance(x, str) else x for x in row] for row in rows]
        sys.stdout.write(csv_text([header, *rows]).replace("\r\n", "\n"))
        return
    # Not a Rich table, which folds long paths and takes seconds for every thousand rows.
    lines = [header, *([_cell(*each) for each in zip(header, row, strict=True)] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = (x + " " * (width - cell_len(x)) for x, width in zip(line, widths, strict=True))
        print("  ".join(padded).rstrip())


def _cell(name: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if name == "probability" else f"{value:.10g}"
    return "not finite" if value is None else plain(value).plain.replace("\n", "\\n")
