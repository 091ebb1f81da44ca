"""How batches reach the graph: arrays in blocks of many steps, anything else through tf.data."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from ...contract import Array, Data, Split, Tensor
from ...devices.layout import INPUT_SCOPE
from ...devices.names import HOST
from .order import Order
from .pipeline import Pipeline

FeedDict = dict[Tensor, Any]
Batch = tuple[Tensor, Tensor]

MOST_STEPS_A_CALL = 1000
_BLOCK_BYTES = 16 << 20
_EVALUATION_BYTES = 1 << 18


class TrainingFeed(Protocol):
    most_steps: int  # in one call
    compilable: bool  # whether XLA can compile `batch`

    def begin_call(self) -> None:
        """In the graph, before the loop: brings what a call is fed to the current device."""

    def batch(self, index: Tensor) -> tuple[Batch, Tensor]:
        """In the graph: the batch of a call's index-th step, and the seconds spent waiting."""

    def seek(self, session: Any, step: int) -> None: ...

    def values(self, step: int, count: int) -> FeedDict:
        """What to feed to a call of `count` steps that begins after `step` steps."""


@contextlib.contextmanager
def on_host() -> Iterator[None]:
    """For ops that bring input, and are no part of the model's work."""
    with tf.name_scope(INPUT_SCOPE + "/"), tf.device(HOST.tensorflow_name):
        yield


def training_feed(
    data: Data,
    batch_size: int,
    own_rows: range,
    seed: int,
    most_steps: int = MOST_STEPS_A_CALL,
    *,
    deterministic: bool = False,
) -> TrainingFeed:
    """Of each batch, it reads only `own_rows`: the rest is for other workers."""
    with on_host():
        if data.prepare is None:
            return _Blocks(data, batch_size, own_rows, seed, most_steps)
        return _Stream(data, batch_size, own_rows, seed, deterministic=deterministic)


class _Blocks:
    """Feeds the examples of many steps at once. An iterator would cost more than a small step."""

    compilable = True

    def __init__(
        self, data: Data, batch_size: int, own_rows: range, seed: int, most_steps: int
    ) -> None:
        self._split, self._batch_size = data.train, batch_size
        self._own = slice(own_rows.start, own_rows.stop)
        self._order = Order(len(data.train), seed)
        step_bytes = data.train.inputs[:1].nbytes * batch_size
        self.most_steps = min(max(1, _BLOCK_BYTES // step_bytes), MOST_STEPS_A_CALL, most_steps)
        # Always of full length, since XLA compiles again for every new shape.
        self._buffers = [
            np.zeros((self.most_steps, len(own_rows), *column.shape[1:]), dtype)
            for column, dtype in zip(_columns(data.train), _dtypes(data), strict=True)
        ]
        self._fed = [
            tf.compat.v1.placeholder(each.dtype, each.shape, name)
            for each, name in zip(self._buffers, ("inputs", "targets"), strict=True)
        ]
        self._blocks = self._fed

    def begin_call(self) -> None:
        # Read from within the loop, a block on the host would be sent whole in every step.
        self._blocks = [tf.identity(block) for block in self._fed]

    def batch(self, index: Tensor) -> tuple[Batch, Tensor]:
        # A slice would make XLA compile again for every index.
        inputs, targets = (tf.gather(block, index) for block in self._blocks)
        return (inputs, targets), tf.constant(0, tf.float64)

    def seek(self, session: Any, step: int) -> None:
        pass  # `values` needs no position

    def values(self, step: int, count: int) -> FeedDict:
        rows = self._order.rows(step * self._batch_size, count * self._batch_size)
        for buffer, column in zip(self._buffers, _columns(self._split), strict=True):
            buffer[:count] = column[rows.reshape(count, -1)[:, self._own]]
        return dict(zip(self._fed, self._buffers, strict=True))


class _Stream:
    """Prepares examples in the background while the device computes."""

    most_steps = MOST_STEPS_A_CALL
    compilable = False

    def __init__(
        self, data: Data, batch_size: int, own_rows: range, seed: int, *, deterministic: bool
    ) -> None:
        # TensorFlow refuses its own clock under determinism, though no result depends on it.
        self._now = _python_clock if deterministic else tf.timestamp
        order, size = Order(len(data.train), seed), len(own_rows)
        self._batch_size, self._first_row = batch_size, own_rows.start
        self._pipeline = Pipeline(
            data, size, lambda at: data.train.take(order.rows(at, size)), seed, stride=batch_size
        )

    def begin_call(self) -> None:
        pass  # a call is fed nothing

    def batch(self, index: Tensor) -> tuple[Batch, Tensor]:
        with on_host():
            with tf.control_dependencies([index]):
                asked = self._now()
            with tf.control_dependencies([asked]):
                batch = self._pipeline.next_batch()
            with tf.control_dependencies(batch):
                waited = self._now() - asked
            # Or a Session with one thread might read the clock only after the step.
            with tf.control_dependencies([waited]):
                return (tf.identity(batch[0]), tf.identity(batch[1])), waited

    def seek(self, session: Any, step: int) -> None:
        self._pipeline.start(session, step * self._batch_size + self._first_row)

    def values(self, step: int, count: int) -> FeedDict:
        return {}


class EvaluationFeed:
    """Goes through any split once, in order, without augmentation. The last batch may be short."""

    def __init__(self, data: Data, batch_size: int) -> None:
        self._split = data.validation
        self._pipeline = None
        self._batch_size = batch_size
        with on_host():
            if data.prepare is None:
                self._batch_size = max(1, _EVALUATION_BYTES // data.validation.inputs[:1].nbytes)
                self.inputs, self.targets = (
                    tf.compat.v1.placeholder(dtype, (None, *column.shape[1:]))
                    for column, dtype in zip(_columns(self._split), _dtypes(data), strict=True)
                )
            else:
                self._pipeline = Pipeline(data, batch_size, self._batch_at, None, stride=batch_size)
                self.inputs, self.targets = self._pipeline.next_batch()

    def calls(self, session: Any, split: Split) -> Iterator[FeedDict]:
        """What to feed to each call."""
        self._split = split
        if self._pipeline is not None:
            self._pipeline.start(session, 0, len(split))
        for position in range(0, len(split), self._batch_size):
            batch = self._batch_at(position)
            yield {} if self._pipeline else {self.inputs: batch.inputs, self.targets: batch.targets}

    def _batch_at(self, position: int) -> Split:
        return self._split.take(slice(position, position + self._batch_size))


def _python_clock() -> Tensor:
    return tf.ensure_shape(tf.numpy_function(time.perf_counter, [], tf.float64), ())


def _columns(split: Split) -> tuple[Array, Array]:
    return split.inputs, split.targets


def _dtypes(data: Data) -> tuple[str, str]:
    return data.spec.input_dtype, data.spec.target_dtype
