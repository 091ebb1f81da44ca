"""Lets MLflow serve a SavedModel. This file is copied into the model, and imports no tfrig."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf


class _Served:
    def __init__(self, path: str) -> None:
        self._loaded = tf.saved_model.load(path)  # a signature holds its variables only weakly
        self._signature = self._loaded.signatures["serving_default"]
        self._inputs = self._signature.structured_input_signature[1]
        # From the name of each of several inputs to the signature's name for it.
        names = Path(path, "input_names.json")
        self._names = json.loads(names.read_text(encoding="utf-8")) if names.exists() else None

    def predict(self, data: Any, params: Any = None) -> dict[str, Any]:
        """MLflow has put the columns in the order of the model's signature."""
        if self._names is None:
            given = dict.fromkeys(self._inputs, data)
        else:
            given = {ours: data[theirs] for theirs, ours in self._names.items()}
        answers = self._signature(**{k: _tensor(x, self._inputs[k]) for k, x in given.items()})
        return {name: _column(tensor) for name, tensor in answers.items()}


def _tensor(values: Any, spec: Any) -> Any:
    batch = np.asarray(values, spec.dtype.as_numpy_dtype)
    if spec.dtype == tf.string:
        batch = np.vectorize(_encoded, [object])(batch)
    return tf.constant(batch.ravel() if spec.shape.rank == 1 else batch, spec.dtype)


def _encoded(cell: Any) -> bytes:
    """Missing text, which comes as None or NaN, is empty."""
    if isinstance(cell, bytes | bytearray):
        return bytes(cell)
    return cell.encode() if isinstance(cell, str) else b""


def _column(tensor: Any) -> Any:
    if tensor.dtype != tf.string:
        return tensor.numpy()
    return np.vectorize(bytes.decode, [object])(tensor.numpy()).tolist()


def _load_pyfunc(path: str) -> _Served:
    return _Served(path)
