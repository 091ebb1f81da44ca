"""What a batch adds to the loss and the metrics, in training and in evaluation alike."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from ...config.schema import Config
from ...contract import Array, DataSpec, Model, Network, Split, Tensor, list_arrays
from ..keras_internals import mask_of
from ..metrics.named import logged_name, metric_class, named_metric, scores_of
from ..metrics.state import MetricState
from .eager import eagerly
from .load import checked_metrics, checked_predictions, per_example

# A Keras metric's arguments, from a batch and the network's outputs.
_Arguments = Callable[[Split, Any], tuple[Any, ...]]


class Scorer:
    """The metrics' state is one float64 vector, a sum over batches that starts at zero.

    It holds the number of examples, the sum of each of `Model.metrics`, and then the state of each
    Keras metric. Its `size` is known once `change` has been traced.
    """

    def __init__(
        self, model: Model, network: Network, spec: DataSpec, config: Config | None = None
    ) -> None:
        self.model, self._network, self._spec = model, network, spec
        self._named = config.train.metrics if config else None
        judged_by = (config.train.monitor, config.objective) if config else ()
        self.wanted = [*map(logged_name, self._named or ())]
        self.wanted += [name.removeprefix("eval/") for name in judged_by]
        self._means: list[str] = []
        self._stateful: list[tuple[MetricState, _Arguments]] = []
        self.size = 0

    def loss(
        self, batch: Split, outputs: Any, training: bool, class_weights: Array | None = None
    ) -> Tensor:
        """The batch's mean. In training it includes the network's own losses."""
        if class_weights is not None:
            by_class = tf.gather(tf.constant(class_weights, tf.float32), batch.targets)
            own = 1 if batch.weights is None else tf.reshape(batch.weights, [-1])
            batch = replace(batch, weights=by_class * own)
        if (whole := self.model.batch_loss(batch, outputs, training)) is not None:
            return whole
        losses = per_example(self.model.loss(outputs, batch.targets), self.model, "loss")
        if batch.weights is not None:
            losses *= per_example(tf.cast(batch.weights, losses.dtype), self.model, "weights")
        loss = tf.reduce_mean(losses if training else tf.cast(losses, tf.float64))
        if training and (penalties := self._network.losses):
            loss += tf.add_n([tf.cast(penalty, loss.dtype) for penalty in penalties])
        return loss

    def change(self, batch: Split, outputs: Any, so_far: Callable[[], Tensor]) -> Tensor:
        """What the batch adds to the state. Only Keras's metrics ask for the state `so_far`."""
        means = checked_metrics(self.model, outputs, batch.targets)
        if not self.size:
            self._set_up(batch, outputs, list(means))
        examples = tf.shape(list_arrays(batch.targets)[0], tf.int64)[0]
        sums = [tf.reduce_sum(tf.cast(means[name], tf.float64)) for name in self._means]
        pieces = [tf.stack([tf.cast(examples, tf.float64), *sums])]
        for state, arguments, part in self._parts():
            pieces += state.change(so_far()[part], arguments(batch, outputs))
        return tf.concat(pieces, 0) if self._stateful else pieces[0]

    def results(self, state: Array) -> dict[str, float]:
        found = {
            name: float(x / max(state[0], 1))
            for name, x in zip(self._means, state[1:], strict=False)
        }
        for metric, _, part in self._parts():
            with eagerly():
                found |= metric.results(state[part])
        # MLflow refuses other characters.
        return {re.sub(r"[^\w./ -]", "_", name): value for name, value in found.items()}

    def _parts(self) -> Iterator[tuple[MetricState, _Arguments, slice]]:
        start = 1 + len(self._means)
        for state, arguments in self._stateful:
            yield state, arguments, slice(start, start + state.size)
            start += state.size

    def _set_up(self, batch: Split, outputs: Any, means: list[str]) -> None:
        self._means, self.size = means, 1 + len(means)
        if self._named is None and (own := self.model.keras_metrics()) is not None:
            self._add(own, "", lambda b, outputs: (b.targets, outputs, b.weights), batch, outputs)
        derived = () if self._spec.class_names else ("rmse", "r2")
        for name in self._names_to_add([*self.results(np.zeros(self.size)), *derived]):
            self._add_named(name, batch, outputs)

    def _names_to_add(self, present: Sequence[str]) -> Iterator[str]:
        """Those of `train.metrics`, and a metric of Keras's that the run is judged by."""
        typed: Mapping[str, str] = {logged_name(name): name for name in self._named or ()}
        for name in dict.fromkeys(self.wanted):
            is_known = name == name.lower() and metric_class(name)
            if name not in present and name != "balanced_accuracy" and (name in typed or is_known):
                yield typed.get(name, name)

    def _add_named(self, name: str, batch: Split, outputs: Any) -> None:
        def scores(outputs: Any) -> Tensor:
            return scores_of(checked_predictions(self.model, outputs, self._spec), self._spec)

        like = scores(outputs)
        with eagerly():
            metric, arrange = named_metric(name, batch.targets, like)

        def arguments(batch: Split, outputs: Any) -> tuple[Tensor, ...]:
            targets, arranged = arrange(batch.targets, scores(outputs))
            if (mask := mask_of(outputs)) is None or mask.shape.rank < 2:
                return targets, arranged
            weights = tf.reshape(tf.cast(mask, tf.float32), [-1, 1][: targets.shape.rank])
            return targets, arranged, weights

        self._add(metric, logged_name(name), arguments, batch, outputs)

    def _add(
        self, metric: Any, name: str, arguments: _Arguments, batch: Split, outputs: Any
    ) -> None:
        likes = arguments(batch, outputs)
        with eagerly():
            state = MetricState(metric, name, likes)
        if state.size:
            self._stateful.append((state, arguments))
            self.size += state.size
