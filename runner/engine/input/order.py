"""The order in which training meets its examples."""

import numpy as np

from ...contract import Array


class Order:
    """One shuffled epoch after another, as a function of the seed and a position alone.

    So there is no state to save: a resumed run asks for the position at which it stopped.
    """

    def __init__(self, examples: int, seed: int) -> None:
        self._examples = examples
        self._seed = seed
        self._last: tuple[int, Array] | None = None

    def rows(self, position: int, count: int) -> Array:
        parts = []
        while count > 0:
            epoch, start = divmod(position, self._examples)
            parts.append(self._epoch(epoch)[start : start + count])
            position += len(parts[-1])
            count -= len(parts[-1])
        return np.concatenate(parts)

    def _epoch(self, epoch: int) -> Array:
        if self._last is None or self._last[0] != epoch:
            # Unlike NumPy's newer generators, RandomState promises the same stream for ever.
            random = np.random.RandomState([self._seed, epoch])
            self._last = epoch, random.permutation(self._examples)
        return self._last[1]
