"""Joins and cuts batches. Where lengths differ, the shorter are padded at the end."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...contract import Array, Split, map_arrays


def padded_together(*arrays: Array) -> Array:
    """One after another, filled with zeros or empty text to the longest of each other axis."""
    shapes = {array.shape[1:] for array in arrays}
    if len(shapes) == 1:
        return np.concatenate(arrays)
    longest = tuple(map(max, zip(*shapes, strict=True)))
    # An empty list is of NumPy's default type, which says nothing of the others.
    dtype = np.result_type(*{array.dtype for array in arrays if array.size} or {arrays[0].dtype})
    whole = np.full((sum(map(len, arrays)), *longest), "" if dtype.kind in "OSU" else 0, dtype)
    start = 0
    for array in arrays:
        whole[start : start + len(array), *map(slice, array.shape[1:])] = array
        start += len(array)
    return whole


def joined(batches: Sequence[Split]) -> Split:
    parts = zip(*(batch.parts for batch in batches), strict=True)
    return Split(*(map_arrays(padded_together, *part) for part in parts))


def rebatched(batches: Iterable[Split], size: int, skipped: int = 0) -> Iterator[Split]:
    """The examples after the first `skipped`, `size` at a time. The last batch may be short."""
    waiting: list[Split] = []
    room = size
    for batch in batches:
        start = min(skipped, len(batch))
        skipped -= start
        while start < len(batch):
            waiting.append(batch.take(slice(start, start + room)))
            start, room = start + len(waiting[-1]), room - len(waiting[-1])
            if not room:
                yield joined(waiting)
                waiting, room = [], size
    if waiting:
        yield joined(waiting)
