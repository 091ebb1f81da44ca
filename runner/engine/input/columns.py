"""A batch's inputs, targets and weights as one flat list, which is how feeds carry them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...contract import STRING, Array, ArraySpec, Data, Split, Stream, list_arrays, map_arrays


class Columns:
    def __init__(self, data: Data) -> None:
        weighted = data.train if data.train.weights is not None else data.validation
        varies = isinstance(weighted, Stream)
        # Keras drops an axis of 1 only if it knows of it, and would else broadcast the losses.
        weights = map_arrays(
            lambda x: ArraySpec(tuple(None if varies and n != 1 else n for n in x.shape[1:])),
            weighted.weights,
        )
        self._parts = data.spec.inputs, data.spec.targets, weights
        self.specs: list[ArraySpec] = [x for part in self._parts for x in list_arrays(part)]
        kinds = zip(("inputs", "targets", "weights"), self._parts, strict=True)
        self.names = [kind for kind, part in kinds for _ in list_arrays(part)]

    def of(self, split: Split) -> list[Array]:
        """The arrays as they are. Where only the other split has weights, this one's are 1."""
        inputs, targets, weights = split.parts
        if weights is None:
            leading = list_arrays(targets)[0].shape
            weights = map_arrays(lambda x: np.ones(leading[: 1 + len(x.shape)]), self._parts[2])
        return [
            array
            for specs, arrays in zip(self._parts, (inputs, targets, weights), strict=True)
            for array in list_arrays(map_arrays(lambda _, x: x, specs, arrays))
        ]

    def typed(self, split: Split) -> list[Array]:
        pairs = zip(self.of(split), self.specs, strict=True)
        return [np.asarray(x, object if spec.dtype == STRING else spec.dtype) for x, spec in pairs]

    def as_split(self, columns: Sequence[Any]) -> Split:
        remaining = iter(columns)
        return Split(*(map_arrays(lambda _: next(remaining), part) for part in self._parts))
