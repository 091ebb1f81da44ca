"""Lets MLflow serve a SavedModel. This file is copied into the model, and imports no tfrig."""

from typing import Any

import numpy as np
import tensorflow as tf


class _Served:
    def __init__(self, path: str) -> None:
        self._loaded = tf.saved_model.load(path)  # a signature holds its variables only weakly
        self._signature = self._loaded.signatures["serving_default"]
        ((self._name, self._input),) = self._signature.structured_input_signature[1].items()

    def predict(self, data: Any, params: Any = None) -> dict[str, Any]:
        """MLflow has put the columns in the order of the model's signature."""
        batch = np.asarray(data, self._input.dtype.as_numpy_dtype)
        if self._input.dtype == tf.string:
            batch = np.array([bytes(image) for image in batch.ravel()], object)
        answers = self._signature(**{self._name: tf.constant(batch, self._input.dtype)})
        return {
            name: [text.decode() for text in x.numpy()] if x.dtype == tf.string else x.numpy()
            for name, x in answers.items()
        }


def _load_pyfunc(path: str) -> _Served:
    return _Served(path)
