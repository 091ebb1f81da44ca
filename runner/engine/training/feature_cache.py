"""A frozen body's features, computed once, so that the head's steps need not run the body.

They last as long as the job's process, and are made from its weights and data. So they can be
neither stale nor the work of another device.
"""

import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from ...contract import Array, Data, Split, Stream, Tensor, map_arrays
from ..input.feeds import EvaluationFeed


class FeatureCache:
    """`data` stands for the given data, with features for inputs, once `fill` has run."""

    def __init__(
        self, body: Callable[[Tensor], Tensor], data: Data, feed: EvaluationFeed, folder: Path
    ) -> None:
        self._source, self._feed = data, feed
        extract = tf.function(lambda inputs: tf.cast(body(inputs), tf.float32), autograph=False)
        self._features = extract(feed.inputs)
        shape = tuple(self._features.shape[1:])
        splits = (data.train, data.validation)
        self._stores = [_RowsOnDisk((len(split), *shape), folder) for split in splits]
        train, validation = map(_with_features, self._stores, splits)
        spec = replace(data.spec, input_shape=shape, input_dtype="float32", named_inputs={})
        self.data = Data(spec, train, validation)
        self.trace = tf.compat.v1.RunMetadata()  # of the body, which no training step will show
        self.seconds = 0.0

    def fill(self, session: Any, on_progress: Callable[[int, int], None]) -> None:
        began, done = time.perf_counter(), 0
        splits = (self._source.train, self._source.validation)
        traced = tf.compat.v1.RunOptions(output_partition_graphs=True), self.trace
        for store, split, cached in zip(
            self._stores, splits, (self.data.train, self.data.validation), strict=True
        ):
            store.rewind()
            first = done
            for feed in self._feed.calls(session, split):
                features = session.run(self._features, feed, *(() if done else traced))
                store.append(features)
                if isinstance(split, Stream):  # whose order may differ from pass to pass
                    batch = self._feed.as_split([feed[column] for column in self._feed.columns])
                    _copy_labels(batch, cached, slice(done - first, done - first + len(features)))
                done += len(features)
                on_progress(done, sum(map(len, splits)))
        self.seconds = time.perf_counter() - began


def _with_features(store: "_RowsOnDisk", split: Split) -> Split:
    if not isinstance(split, Stream):
        return Split(store, split.targets, split.weights)
    targets, weights = (
        map_arrays(lambda x: np.zeros((len(split), *x.shape[1:]), x.dtype), part)
        for part in (split.targets, split.weights)
    )
    if split.target_counts:  # so that the classes can be counted before it is filled
        targets[:] = np.repeat([*split.target_counts], [*split.target_counts.values()])
    return Split(store, targets, weights)


def _copy_labels(batch: Split, cached: Split, rows: slice) -> None:
    for to, source in zip(cached.parts[1:], batch.parts[1:], strict=True):
        map_arrays(lambda whole, part: np.copyto(whole[rows], part, "unsafe"), to, source)


class _RowsOnDisk:
    """Enough of a float32 array to be a Split's inputs. Only the rows asked for are in memory."""

    def __init__(self, shape: tuple[int, ...], folder: Path) -> None:
        self.shape = shape
        # In the run's folder, since the temporary one is often memory too.
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - it goes with the process
        self._file.truncate(4 * math.prod(shape))

    def rewind(self) -> None:
        self._file.seek(0)

    def append(self, rows: Array) -> None:
        self._file.write(rows.tobytes())
        self._file.flush()

    def __getitem__(self, rows: Array | slice) -> Array:
        return np.array(np.memmap(self._file, np.float32, "r", shape=self.shape)[rows])
