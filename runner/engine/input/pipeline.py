"""The tf.data pipeline that reads and prepares examples in the background."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from ...contract import Array, Data, Split, Tensor
from ...tensorflow_internals import comparing_elementwise
from .columns import Columns

_ENDLESS = np.iinfo(np.int64).max // 2
_MOST_THREADS = 32


class Pipeline:
    """Prepares the rows that `batch_at(position)` gives. A seed turns on augmentation.

    The position grows by `stride` from one batch to the next. Without a batch size, they vary.
    """

    def __init__(
        self,
        data: Data,
        batch_size: int | None,
        batch_at: Callable[[int], Split],
        seed: int | None,
        stride: int,
        threads: int = 1,
    ) -> None:
        self._data, self._batch_at, self._seed = data, batch_at, seed
        self._columns = Columns(data)
        self._start = tf.compat.v1.placeholder(tf.int64, ())
        self._end = tf.compat.v1.placeholder(tf.int64, ())
        plainly = tf.autograph.experimental.do_not_convert
        # Not Dataset.from_generator, which retunes malloc for the whole process and slows it.
        dataset = tf.data.Dataset.range(self._start, self._end, stride)
        if data.prepare is None:
            dataset = dataset.map(plainly(lambda at: self._read(at, batch_size)))
        else:
            dataset = (
                dataset.map(plainly(self._rows_at))
                .unbatch()
                .map(plainly(self._prepare), min(threads, _MOST_THREADS))
                # Training's stream never ends, so nothing is dropped; the size becomes static.
                .batch(batch_size, drop_remainder=seed is not None)
            )
        options = tf.data.Options()
        # With its tuner's thread asleep, starting an iterator again can stall for many seconds.
        options.autotune.enabled = False
        self._iterator = tf.compat.v1.data.make_initializable_iterator(
            dataset.prefetch(2).with_options(options)
        )

    def start(self, session: Any, position: int, end: int = _ENDLESS) -> None:
        session.run(self._iterator.initializer, {self._start: position, self._end: end})

    def next_batch(self) -> tuple[Tensor, ...]:
        """A tensor for each of the data's `Columns`."""
        return tuple(self._iterator.get_next())

    def _read(self, position: Tensor, size: int | None) -> tuple[Tensor, ...]:
        specs = self._columns.specs
        columns = tf.numpy_function(
            lambda at: self._columns.typed(self._batch_at(int(at))),
            [position],
            [tf.as_dtype(spec.dtype) for spec in specs],
        )
        pairs = zip(columns, specs, strict=True)
        return tuple(tf.ensure_shape(x, (size, *spec.shape)) for x, spec in pairs)

    def _rows_at(self, position: Tensor) -> tuple[Tensor, ...]:
        def read(position: Array) -> list[Array]:
            return self._columns.of(self._batch_at(int(position)))

        likes = self._columns.of(self._data.validation)
        dtypes = [tf.as_dtype(like.dtype) for like in likes]
        columns = [
            tf.ensure_shape(tensor, (None, *like.shape[1:]))
            for tensor, like in zip(tf.numpy_function(read, [position], dtypes), likes, strict=True)
        ]
        return position + tf.range(tf.shape(columns[0], tf.int64)[0]), *columns

    def _prepare(self, position: Tensor, row: Tensor, *others: Tensor) -> tuple[Tensor, ...]:
        assert self._data.prepare is not None
        seed = (
            None if self._seed is None else tf.stack([tf.constant(self._seed, tf.int64), position])
        )
        with comparing_elementwise():
            pairs = zip((self._data.prepare(row, seed), *others), self._columns.specs, strict=True)
        return tuple(tf.ensure_shape(tf.cast(x, spec.dtype), spec.shape) for x, spec in pairs)
