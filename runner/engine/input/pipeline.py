"""The tf.data pipeline that prepares examples in the background."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ...contract import Array, Data, Split, Tensor

_ENDLESS = np.iinfo(np.int64).max // 2
_MOST_THREADS = 32


class Pipeline:
    """Prepares the rows that `batch_at(position)` gives. A seed turns on augmentation.

    The position grows by `stride` from one batch to the next.
    """

    def __init__(
        self,
        data: Data,
        batch_size: int,
        batch_at: Callable[[int], Split],
        seed: int | None,
        stride: int,
    ) -> None:
        self._data, self._batch_at, self._seed = data, batch_at, seed
        self._start = tf.compat.v1.placeholder(tf.int64, ())
        self._end = tf.compat.v1.placeholder(tf.int64, ())
        plainly = tf.autograph.experimental.do_not_convert
        # Not Dataset.from_generator, which retunes malloc for the whole process and slows it.
        dataset = (
            tf.data.Dataset.range(self._start, self._end, stride)
            .map(plainly(self._rows_at))
            .unbatch()
            .map(plainly(self._prepare), min(os.cpu_count() or 1, _MOST_THREADS))
            # Training's stream never ends, so nothing is dropped; the batch's size becomes static.
            .batch(batch_size, drop_remainder=seed is not None)
            .prefetch(2)
        )
        options = tf.data.Options()
        # With its tuner's thread asleep, starting an iterator again can stall for many seconds.
        options.autotune.enabled = False
        self._iterator = tf.compat.v1.data.make_initializable_iterator(
            dataset.with_options(options)
        )

    def start(self, session: Any, position: int, end: int = _ENDLESS) -> None:
        session.run(self._iterator.initializer, {self._start: position, self._end: end})

    def next_batch(self) -> tuple[Tensor, Tensor]:
        inputs, targets = self._iterator.get_next()
        return inputs, targets

    def _rows_at(self, position: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        def read(position: Array) -> tuple[Array, Array]:
            batch = self._batch_at(int(position))
            return batch.inputs, batch.targets

        columns = self._data.validation.inputs, self._data.validation.targets
        read_columns = tf.numpy_function(read, [position], [tf.as_dtype(c.dtype) for c in columns])
        rows, targets = (
            tf.ensure_shape(tensor, (None, *column.shape[1:]))
            for tensor, column in zip(read_columns, columns, strict=True)
        )
        return rows, targets, position + tf.range(tf.shape(targets, tf.int64)[0])

    def _prepare(self, row: Tensor, target: Tensor, position: Tensor) -> tuple[Tensor, Tensor]:
        spec, prepare = self._data.spec, self._data.prepare
        assert prepare is not None
        seed = (
            None if self._seed is None else tf.stack([tf.constant(self._seed, tf.int64), position])
        )
        example = tf.cast(prepare(row, seed), spec.input_dtype)
        return tf.ensure_shape(example, spec.input_shape), tf.cast(target, spec.target_dtype)
