"""The graph of training: many whole steps, as one function that a Session runs in one call."""

import contextlib
import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from ...config.schema import Config
from ...contract import Model, Network, Tensor
from ...errors import RequestError
from ..input.feeds import FeedDict, TrainingFeed, on_host
from ..model.load import per_example
from ..model.variables import by_path, training_only
from ..session.replicas import Replicas, Tensors
from .ema import MovingAverages
from .optimizers import Optimizer
from .plan import Stage

# Travels with the gradients, which are named by their variables' paths.
_LOSS = ""


@dataclass(frozen=True)
class StepInputs:
    """What a stage's steps are made of."""

    config: Config
    model: Model
    network: Network
    forward: Callable[..., Any]  # the network, or only its head if the feed holds features
    feed: TrainingFeed
    batch_size: int
    averages: MovingAverages
    replicas: Replicas
    compiled: bool


class TrainSteps:
    """One stage's steps. `outputs` are how many ran, their losses' sum, and the wait for input.

    A call ends early at a loss that is not finite, and the sum is then not finite either.
    """

    def __init__(
        self,
        step_inputs: StepInputs,
        stage: Stage,
        trainable: Collection[str],
        in_training_mode: Collection[str],
    ) -> None:
        self._inputs, self._stage, self.feed = step_inputs, stage, step_inputs.feed
        weights = by_path(step_inputs.network.trainable_weights)
        self._variables = {
            path: variable for path, variable in weights.items() if path in trainable
        }
        self.optimizer = Optimizer(step_inputs.config.optimizer, self._variables)
        self._first_step = tf.compat.v1.placeholder(tf.int64, ())
        self._count = tf.compat.v1.placeholder(tf.int64, ())
        self._rates = tf.compat.v1.placeholder(tf.float64, (self.feed.most_steps,))
        train = tf.function(self._train, jit_compile=step_inputs.compiled or None, autograph=False)
        with training_only(step_inputs.network, in_training_mode):
            self.outputs = train(self._first_step, self._count, self._rates)

    def values(self, step: int, count: int) -> FeedDict:
        rates = np.zeros(self.feed.most_steps)
        rates[:count] = self._stage.learning_rates(step, count)
        feed = {self._first_step: step, self._count: count, self._rates: rates}
        return feed | self.feed.values(step, count)

    def _train(self, first_step: Tensor, count: Tensor, rates: Tensor) -> list[Tensor]:
        def body(index: Tensor, losses: Tensor, waited: Tensor) -> list[Tensor]:
            # Each replica gets its share from the host, not by way of the first replica.
            with on_host() if self._inputs.replicas.count > 1 else contextlib.nullcontext():
                batch, wait = self.feed.batch(index)
            rate, step = tf.gather(rates, index), first_step + index
            update = functools.partial(self._update, rate=rate, step=step)
            sums = self._inputs.replicas.step(
                batch, self._inputs.batch_size, step, self._accumulate, update
            )
            return [index + 1, losses + tf.cast(sums[_LOSS], tf.float64), waited + wait]

        zero = tf.constant(0, tf.float64)
        return list(
            tf.while_loop(
                lambda index, losses, _: (index < count) & tf.math.is_finite(losses),
                body,
                [tf.constant(0, tf.int64), zero, zero],
                parallel_iterations=1,
            )
        )

    def _accumulate(self, inputs: Tensor, targets: Tensor, size: int | Tensor) -> Tensors:
        """Goes through a replica's examples in pieces, one after another, to spare memory."""
        pieces = self._inputs.config.train.accumulate
        if pieces == 1:
            return self._contribution(inputs, targets, size)
        reached: set[str] = set()

        def add_piece(piece: Tensor, sums: Tensors) -> tuple[Tensor, Tensors]:
            start, end = piece * size // pieces, (piece + 1) * size // pieces
            found = self._contribution(inputs[start:end], targets[start:end], end - start)
            reached.update(found)
            return piece + 1, sums | {
                k: sums[k] + tf.cast(x, sums[k].dtype) for k, x in found.items()
            }

        zeros = {path: tf.zeros(v.shape, v.dtype) for path, v in self._variables.items()}
        first = tf.constant(0, tf.int64), zeros | {_LOSS: tf.constant(0, tf.float64)}
        _, sums = tf.while_loop(lambda n, _: n < pieces, add_piece, first, parallel_iterations=1)
        return {name: total for name, total in sums.items() if name in reached}

    def _contribution(self, inputs: Tensor, targets: Tensor, size: int | Tensor) -> Tensors:
        """What these `size` examples add to the whole batch's loss and gradients."""
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(list(self._variables.values()))
            losses = self._inputs.model.loss(self._inputs.forward(inputs, training=True), targets)
            loss = tf.reduce_mean(per_example(losses, self._inputs.model, "loss"))
            if penalties := self._inputs.network.losses:
                loss += tf.add_n([tf.cast(penalty, loss.dtype) for penalty in penalties])
            loss *= tf.cast(size, loss.dtype) / self._inputs.batch_size
        gradients = {
            path: tf.convert_to_tensor(gradient)
            for path, gradient in tape.gradient(loss, self._variables).items()
            if gradient is not None
        }
        if not gradients:
            raise RequestError(
                f"The loss of {type(self._inputs.model).__name__} depends on no variable that "
                "trains.",
                "Check train.trainable, and that `loss` is differentiable.",
            )
        return gradients | {_LOSS: loss}

    def _update(self, sums: Tensors, rate: Tensor, step: Tensor) -> None:
        gradients = {path: gradient for path, gradient in sums.items() if path != _LOSS}
        if limit := self._inputs.config.train.clip_norm:
            clipped, _ = tf.clip_by_global_norm(list(gradients.values()), limit)
            gradients = dict(zip(gradients, clipped, strict=True))
        self.optimizer.apply(gradients, rate, step - self._stage.start)
        self._inputs.averages.update(step)
