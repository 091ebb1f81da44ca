"""How batches reach the graph: arrays in blocks of many steps, anything else through tf.data."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from ...contract import STRING, Data, Split, Stream, Tensor
from ...data.arrays.batches import rebatched
from ...devices.layout import INPUT_SCOPE
from ...devices.names import HOST
from .columns import Columns
from .order import Order
from .pipeline import Pipeline
from .streams import StreamReader, own_batch_size

FeedDict = dict[Tensor, Any]
Batch = tuple[Tensor, ...]  # a tensor for each of the data's Columns

MOST_STEPS_A_CALL = 1000
_BLOCK_BYTES = 16 << 20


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
    threads: int = 1,
    own_batches: bool = False,
) -> TrainingFeed:
    """Of each batch, it reads only `own_rows`: the rest is for other workers.

    With `own_batches`, those of a stream come as they are, whatever their size.
    """
    train, size = data.train, len(own_rows)
    with on_host():
        if isinstance(train, Stream):
            reader = StreamReader(train, None if own_batches else batch_size)
            rows = slice(None) if own_batches else slice(own_rows.start, own_rows.stop)
            pipeline = Pipeline(
                data, None if own_batches else size, lambda at: reader.batch(at).take(rows), seed, 1
            )
            return _Prefetched(pipeline, 1, 0, deterministic=deterministic)
        if data.prepare is None and all(x.dtype != STRING for x in Columns(data).specs):
            return _Blocks(data, batch_size, own_rows, seed, most_steps)
        order = Order(len(train), seed)
        pipeline = Pipeline(
            data, size, lambda at: train.take(order.rows(at, size)), seed, batch_size, threads
        )
        return _Prefetched(pipeline, batch_size, own_rows.start, deterministic=deterministic)


class _Blocks:
    """Feeds the examples of many steps at once. An iterator would cost more than a small step."""

    compilable = True

    def __init__(
        self, data: Data, batch_size: int, own_rows: range, seed: int, most_steps: int
    ) -> None:
        columns = Columns(data)
        self._arrays, self._batch_size = columns.of(data.train), batch_size
        self._own = slice(own_rows.start, own_rows.stop)
        self._order = Order(len(data.train), seed)
        step_bytes = sum(array[:1].nbytes for array in self._arrays) * batch_size
        self.most_steps = min(max(1, _BLOCK_BYTES // step_bytes), MOST_STEPS_A_CALL, most_steps)
        # Always of full length, since XLA compiles again for every new shape.
        self._buffers = [
            np.zeros((self.most_steps, len(own_rows), *array.shape[1:]), spec.dtype)
            for array, spec in zip(self._arrays, columns.specs, strict=True)
        ]
        self._fed = [
            tf.compat.v1.placeholder(each.dtype, each.shape, name)
            for each, name in zip(self._buffers, columns.names, strict=True)
        ]
        self._blocks = self._fed

    def begin_call(self) -> None:
        # Read from within the loop, a block on the host would be sent whole in every step.
        self._blocks = [tf.identity(block) for block in self._fed]

    def batch(self, index: Tensor) -> tuple[Batch, Tensor]:
        # A slice would make XLA compile again for every index.
        return tuple(tf.gather(block, index) for block in self._blocks), tf.constant(0, tf.float64)

    def seek(self, session: Any, step: int) -> None:
        pass  # `values` needs no position

    def values(self, step: int, count: int) -> FeedDict:
        rows = self._order.rows(step * self._batch_size, count * self._batch_size)
        for buffer, column in zip(self._buffers, self._arrays, strict=True):
            buffer[:count] = column[rows.reshape(count, -1)[:, self._own]]
        return dict(zip(self._fed, self._buffers, strict=True))


class _Prefetched:
    """Prepares examples in the background while the device computes."""

    most_steps = MOST_STEPS_A_CALL
    compilable = False

    def __init__(
        self, pipeline: Pipeline, stride: int, first_row: int, *, deterministic: bool
    ) -> None:
        # TensorFlow refuses its own clock under determinism, though no result depends on it.
        self._now = _python_clock if deterministic else tf.timestamp
        self._pipeline, self._stride, self._first_row = pipeline, stride, first_row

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
                return tuple(map(tf.identity, batch)), waited

    def seek(self, session: Any, step: int) -> None:
        self._pipeline.start(session, step * self._stride + self._first_row)

    def values(self, step: int, count: int) -> FeedDict:
        return {}


class EvaluationFeed:
    """Goes through any split once, in order, without augmentation. The last batch may be short."""

    def __init__(self, data: Data, batch_size: int, threads: int = 1) -> None:
        self._split, self._batch_size, self._layout = data.validation, batch_size, Columns(data)
        self._keeps_batches = batch_size >= own_batch_size(data)
        self._pipeline = None
        with on_host():
            if data.prepare is None:
                self.columns = tuple(
                    tf.compat.v1.placeholder(spec.dtype, (None, *spec.shape))
                    for spec in self._layout.specs
                )
            else:
                self._pipeline = Pipeline(
                    data, batch_size, self._batch_at, None, batch_size, threads
                )
                self.columns = self._pipeline.next_batch()
        self.inputs, self.targets, self.weights = self.as_split(self.columns).parts

    def as_split(self, columns: Sequence[Tensor]) -> Split:
        return self._layout.as_split(columns)

    def calls(self, session: Any, split: Split) -> Iterator[FeedDict]:
        """What to feed to each call."""
        self._split = split
        if self._pipeline is not None:
            self._pipeline.start(session, 0, len(split))
        for batch in self._batches(split):
            typed = () if self._pipeline else self._layout.typed(batch)
            yield dict(zip(self.columns, typed, strict=False))

    def _batches(self, split: Split) -> Iterator[Split]:
        if not isinstance(split, Stream):
            return map(self._batch_at, range(0, len(split), self._batch_size))
        if split.batch_size and self._keeps_batches:
            return split.read()
        return rebatched(split.read(), self._batch_size)

    def _batch_at(self, position: int) -> Split:
        return self._split.take(slice(position, position + self._batch_size))


def _python_clock() -> Tensor:
    return tf.ensure_shape(tf.numpy_function(time.perf_counter, [], tf.float64), ())
