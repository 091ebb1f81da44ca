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

from ...contract import DataSpec, Tensor
from ...runs.files import write_text
from ...runs.trained import takes_pictures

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
    (folder / "code").mkdir()
    loader = resources.files(__package__) / "mlflow_loader.py"
    write_text(folder / "code" / f"{_LOADER}.py", loader.read_text(encoding="utf-8"))


def _inputs(spec: DataSpec) -> list[dict[str, Any]]:
    if takes_pictures(spec):
        return [{"name": "images", "type": "binary"}]
    if spec.feature_names and len(spec.input_shape) == 1:
        return [{"name": name, "type": "double"} for name in spec.feature_names]
    tensor = {"dtype": spec.input_dtype, "shape": [-1, *spec.input_shape]}
    return [{"type": "tensor", "tensor-spec": tensor}]


def _output(name: str, tensor: Tensor) -> dict[str, Any]:
    other = "long" if tensor.dtype.is_integer else "double"
    column: dict[str, Any] = {"type": _COLUMN_TYPES.get(tensor.dtype.name, other)}
    for _ in range((tensor.shape.rank or 1) - 1):
        column = {"type": "array", "items": column}
    return {"name": name, **column}
