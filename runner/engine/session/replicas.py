"""Data parallelism: the copies of the model among which a batch is shared."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ...contract import Tensor
from ...devices.layout import ALL_REDUCE_SCOPE
from ..input.feeds import Batch, on_host
from ..model import variables

Tensors = dict[str, Tensor]
# A replica's rows of each column of a batch, and then the number of examples that they count for.
Share = tuple[Tensor, ...]
Compute = Callable[..., Tensors]  # takes a Share's members
Apply = Callable[[Tensors], None]
_SEED_STRIDE = 1_000_003


class Replicas:
    """One replica, which needs no strategy."""

    count = 1  # on all workers together

    def scope(self) -> contextlib.AbstractContextManager[object]:
        """Variables made within it have a copy on every replica."""
        return contextlib.nullcontext()

    def own_rows(self, batch_size: int) -> range:
        """The rows of each global batch that this process trains on."""
        return range(batch_size)

    def step(
        self, batch: Batch, batch_size: int, step: Tensor, compute: Compute, apply: Apply
    ) -> Tensors:
        """Every replica computes on its share of `batch`, then applies the sums over all."""
        sums = compute(*batch, batch_size)
        apply(sums)
        return sums

    def separate_seeds(self, session: Any, seeds: Mapping[str, variables.Variable]) -> None:
        """Gives each replica its own dropout, from the first replica's seeds."""


class MirroredReplicas(Replicas):
    def __init__(self, strategy: Any, worker: int = 0) -> None:
        self._strategy = strategy
        self.count = strategy.num_replicas_in_sync
        here = len(strategy.extended.worker_devices)
        self._own = range(worker * here, (worker + 1) * here)

    def scope(self) -> contextlib.AbstractContextManager[object]:
        return self._strategy.scope()  # type: ignore[no-any-return]

    def own_rows(self, batch_size: int) -> range:
        if batch_size < self.count:
            return range(batch_size)
        return range(*(self._first_row(n, batch_size) for n in (self._own.start, self._own.stop)))

    def step(
        self, batch: Batch, batch_size: int, step: Tensor, compute: Compute, apply: Apply
    ) -> Tensors:
        with on_host():
            if batch_size < self.count:
                shares = [self._turn(batch, batch_size, step, replica) for replica in self._own]
            else:
                shares = self._shares(batch, batch_size)
        shared_out = self._strategy.experimental_distribute_values_from_function(
            lambda context: shares[context.replica_id_in_sync_group % len(shares)]
        )
        sums = self._sum(self._strategy.run(_unconverted(compute), shared_out))
        self._strategy.run(_unconverted(apply), (sums,))
        return dict(self._strategy.experimental_local_results(sums)[0])

    def separate_seeds(self, session: Any, seeds: Mapping[str, variables.Variable]) -> None:
        first = variables.read(session, seeds)
        copies, values = {}, {}
        for name, seed in seeds.items():
            for replica, copy in zip(self._own, variables.copies(seed), strict=True):
                copies[f"{name}/{replica}"] = copy
                values[f"{name}/{replica}"] = first[name] + replica * _SEED_STRIDE
        variables.write(session, copies, values)

    def _shares(self, batch: Batch, batch_size: int) -> list[Share]:
        sizes = [
            self._first_row(n + 1, batch_size) - self._first_row(n, batch_size) for n in self._own
        ]
        return list(zip(*(tf.split(column, sizes) for column in batch), sizes, strict=True))

    def _turn(self, batch: Batch, batch_size: int, step: Tensor, replica: int) -> Share:
        """Too few examples are dealt round the replicas, from where the last step left off.

        A replica that gets none repeats another's for nothing: an empty batch would give NaN.
        """
        row = (replica - step * batch_size) % self.count
        columns = (tf.gather(column, [row % batch_size]) for column in batch)
        return *columns, tf.cast(row < batch_size, tf.int32)

    def _first_row(self, replica: int, batch_size: int) -> int:
        return replica * batch_size // self.count

    def _sum(self, per_replica: Tensors) -> Tensors:
        # A collective joins its tensors into one, so they must be of one type.
        by_dtype: dict[Any, Tensors] = {}
        for name, value in per_replica.items():
            dtype = self._strategy.experimental_local_results(value)[0].dtype
            by_dtype.setdefault(dtype, {})[name] = value
        sums: Tensors = {}
        for group in by_dtype.values():
            with tf.name_scope(ALL_REDUCE_SCOPE), tf.control_dependencies(_all_of(sums)):
                pairs = [(value, value) for value in group.values()]
                reduced = self._strategy.extended.batch_reduce_to(tf.distribute.ReduceOp.SUM, pairs)
            sums |= dict(zip(group, reduced, strict=True))
        return sums


def _all_of(mirrored: Tensors) -> list[Tensor]:
    return [copy for value in mirrored.values() for copy in variables.copies(value)]


def _unconverted(function: Callable[..., Any]) -> Callable[..., Any]:
    return tf.autograph.experimental.do_not_convert(function)  # type: ignore[no-any-return]
