"""Batches from a Stream, by number, for as many passes as training needs."""

import itertools
from collections.abc import Iterator

from ...contract import Data, Split, Stream
from ...data.arrays.batches import rebatched
from ...errors import RequestError

DEFAULT_BATCH_SIZE = 32


def own_batch_size(data: Data) -> int:
    """What `train.batch_size=null` stands for."""
    return (isinstance(data.train, Stream) and data.train.batch_size) or DEFAULT_BATCH_SIZE


class StreamReader:
    """Without a batch size it gives the stream's own batches, short ones included."""

    def __init__(self, stream: Stream, batch_size: int | None) -> None:
        self._stream, self._batch_size = stream, batch_size
        self._batches: Iterator[Split] = iter(())
        self._next: int | None = None

    def batch(self, number: int) -> Split:
        """To jump, it begins a new pass, and reads on to the place that the number has in one."""
        if number != self._next:
            self._batches = self._from(number)
        self._next = number + 1
        return next(self._batches)

    def _from(self, number: int) -> Iterator[Split]:
        stream, size = self._stream, self._batch_size
        if size is None:
            skipped = number if stream.is_endless else number % stream.batches
            return itertools.islice(self._passes(), skipped, None)
        skipped = number * size if stream.is_endless else number * size % len(stream)
        return rebatched(self._passes(), size, skipped)

    def _passes(self) -> Iterator[Split]:
        while True:
            batches = self._stream.read()
            if (first := next(batches, None)) is None:
                raise RequestError(
                    "The training data can be read only once, and is now empty.",
                    "Give from_generator a function that makes a new generator each time.",
                )
            yield first
            yield from batches
