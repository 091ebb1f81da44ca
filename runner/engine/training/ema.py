"""Moving averages of the weights."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from ...contract import Tensor
from ..model.variables import Variable, read, slot_variable, write


class MovingAverages:
    """With no decay, it keeps none and does nothing."""

    def __init__(self, weights: Mapping[str, Variable], decay: float | None) -> None:
        self._decay = decay
        self._weights = {p: v for p, v in weights.items() if decay and v.dtype.is_floating}
        self.variables = {
            p: slot_variable(v, "average", "value", 0) for p, v in self._weights.items()
        }

    def update(self, step: Tensor) -> None:
        """In the graph, after `step` earlier updates."""
        if not self.variables:
            return
        # A young average follows the weights closely, as TensorFlow 1's does.
        step = tf.cast(step, tf.float64)
        pull = 1 - tf.minimum((1 + step) / (10 + step), self._decay)
        for path, average in self.variables.items():
            with tf.name_scope(average.op.name):
                average.assign_sub((average - self._weights[path]) * tf.cast(pull, average.dtype))

    def start_from_weights(self, session: Any) -> None:
        if self.variables:
            write(session, self.variables, read(session, self._weights))

    @contextlib.contextmanager
    def in_place_of_weights(self, session: Any) -> Iterator[None]:
        if not self.variables:
            yield
            return
        trained = read(session, self._weights)
        write(session, self._weights, read(session, self.variables))
        try:
            yield
        finally:
            write(session, self._weights, trained)
