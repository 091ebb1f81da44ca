"""Evaluation: every example once, in inference mode."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from ...contract import Array, Data, Model, Network, Split, Tensor
from ..input.feeds import EvaluationFeed
from .load import checked_metrics, checked_predictions, per_example

_LARGEST_BATCH = 256


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    predictions: dict[str, Array]  # what the model's `predict` gave, an example to a row


def evaluation_feed(data: Data, examples_at_once: int) -> EvaluationFeed:
    """The same in training and in `tfrig evaluate`, so that their metrics agree to the digit."""
    return EvaluationFeed(data, min(max(1, examples_at_once), _LARGEST_BATCH))


class Evaluator:
    def __init__(self, model: Model, network: Network, data: Data, feed: EvaluationFeed) -> None:
        self._feed = feed

        @tf.function(autograph=False)  # type: ignore[untyped-decorator]
        def evaluate(inputs: Tensor, targets: Tensor) -> tuple[dict[str, Tensor], ...]:
            outputs = network(inputs, training=False)
            loss = per_example(model.loss(outputs, targets), model, "loss")
            metrics = {"loss": loss, **checked_metrics(model, outputs, targets)}
            return metrics, checked_predictions(model, outputs, data.spec)

        self._outputs = evaluate(feed.inputs, feed.targets)
        self._is_regression = not data.spec.class_names
        derived = ["rmse", "r2"] if self._is_regression else []
        self.metric_names = [f"eval/{name}" for name in [*self._outputs[0], *derived]]

    @property
    def tensors(self) -> list[Tensor]:
        return list(tf.nest.flatten(self._outputs))

    def trace(self, session: Any, split: Split) -> Any:
        """The RunMetadata of the first batch, with the graphs that were executed."""
        options = tf.compat.v1.RunOptions(output_partition_graphs=True)
        trace = tf.compat.v1.RunMetadata()
        session.run(self._outputs, next(self._feed.calls(session, split)), options, trace)
        return trace

    def run(
        self, session: Any, split: Split, on_progress: Callable[[int], None] = lambda done: None
    ) -> Evaluation:
        batches, done = [], 0
        for feed in self._feed.calls(session, split):
            batches.append(session.run(self._outputs, feed))
            done += len(batches[-1][0]["loss"])
            on_progress(done)
        per_example_metrics, predictions = (
            {name: np.concatenate([batch[name] for batch in part]) for name in part[0]}
            for part in zip(*batches, strict=True)
        )
        metrics = {name: x.mean(dtype=np.float64) for name, x in per_example_metrics.items()}
        if self._is_regression:
            metrics |= _goodness_of_fit(predictions["value"], split.targets)
        return Evaluation({f"eval/{name}": float(x) for name, x in metrics.items()}, predictions)


def _goodness_of_fit(predicted: Array, targets: Array) -> dict[str, float]:
    with np.errstate(over="ignore", invalid="ignore"):
        squared_error = np.mean(np.square(predicted.astype(np.float64) - targets))
    fit = {"rmse": np.sqrt(squared_error)}
    if np.ptp(targets) > 0:  # r2 means nothing for a constant
        fit["r2"] = 1 - squared_error / np.var(targets)
    return fit
