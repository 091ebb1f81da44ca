"""The files that make a SavedModel an MLflow model. They are plain, so MLflow need not load."""

import json
import platform
import uuid
from collections.abc import Mapping
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import tensorflow as tf
import yaml

from ...contract import STRING, ArraySpec, DataSpec, Tensor
from ...runs.files import write_text
from ...runs.trained import takes_pictures
from .outputs import op_names

SAVED_MODEL = "saved_model"
_LOADER = "saved_model_loader"
_COLUMN_TYPES = {"string": "string", "float32": "float", "bool": "boolean"}


def describe_for_mlflow(
    folder: Path, spec: DataSpec, outputs: Mapping[str, Tensor], step: int
) -> None:
    python, mlflow = platform.python_version(), metadata.version("mlflow")
    requirements = [f"mlflow=={mlflow}", f"tensorflow=={tf.__version__}"]
    flavor = {
        "loader_module": _LOADER,
        "code": "code",
        "data": SAVED_MODEL,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        "python_version": python,
    }
    files = {
        "MLmodel": {
            "flavors": {"python_function": flavor},
            "signature": {
                "inputs": json.dumps(_inputs(spec)),
                "outputs": json.dumps([_output(name, x) for name, x in outputs.items()]),
            },
            "metadata": {"step": step, "class_names": list(spec.class_names)},
            "mlflow_version": mlflow,
            "model_uuid": uuid.uuid4().hex,
        },
        "python_env.yaml": {
            "python": python,
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
        "conda.yaml": {
            "name": "model",
            "channels": ["conda-forge"],
            "dependencies": [f"python={python}", "pip", {"pip": requirements}],
        },
    }
    for name, content in files.items():
        write_text(folder / name, yaml.safe_dump(content))
    write_text(folder / "requirements.txt", "".join(f"{each}\n" for each in requirements))
    if spec.named_inputs:
        names = json.dumps(op_names(spec.named_inputs, "input"))
        write_text(folder / SAVED_MODEL / "input_names.json", names)
    (folder / "code").mkdir()
    loader = resources.files(__package__) / "mlflow_loader.py"
    write_text(folder / "code" / f"{_LOADER}.py", loader.read_text(encoding="utf-8"))


def _inputs(spec: DataSpec) -> list[dict[str, Any]]:
    if spec.named_inputs:
        if any(each.shape for each in spec.named_inputs.values()):
            return [{"name": name, **_tensor(x)} for name, x in spec.named_inputs.items()]
        return [{"name": name, "type": _column(x)} for name, x in spec.named_inputs.items()]
    if takes_pictures(spec) and None not in spec.input_shape:
        return [{"name": "images", "type": "binary"}]
    if spec.feature_names and len(spec.input_shape) == 1:
        return [{"name": name, "type": "double"} for name in spec.feature_names]
    if spec.input_dtype == STRING and not spec.input_shape:
        return [{"type": "string"}]
    return [_tensor(ArraySpec(spec.input_shape, spec.input_dtype))]


def _column(spec: ArraySpec) -> str:
    if spec.dtype.startswith(("int", "uint")):
        return "long"
    return {STRING: "string", "bool": "boolean"}.get(spec.dtype, "double")


def _tensor(spec: ArraySpec) -> dict[str, Any]:
    dtype = "str" if spec.dtype == STRING else spec.dtype
    shape = [-1, *(-1 if length is None else length for length in spec.shape)]
    return {"type": "tensor", "tensor-spec": {"dtype": dtype, "shape": shape}}


def _output(name: str, tensor: Tensor) -> dict[str, Any]:
    other = "long" if tensor.dtype.is_integer else "double"
    column: dict[str, Any] = {"type": _COLUMN_TYPES.get(tensor.dtype.name, other)}
    for _ in range((tensor.shape.rank or 1) - 1):
        column = {"type": "array", "items": column}
    return {"name": name, **column}
