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
from ..model.variables import Variable, by_path, training_only
from ..session.grappler import flat_dropout
from ..session.replicas import Replicas, Tensors
from .ema import MovingAverages
from .loss_scale import LossScale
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
    fixed_length: bool = False  # every call runs the feed's most steps, and undoes the needless
    loss_scale: LossScale | None = None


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
        self.has_fixed_length = step_inputs.fixed_length
        weights = by_path(step_inputs.network.trainable_weights)
        self._variables = {
            path: variable for path, variable in weights.items() if path in trainable
        }
        self.optimizer = Optimizer(step_inputs.config.optimizer, self._variables)
        self._loss_scale = step_inputs.loss_scale or LossScale(step_inputs.network)
        self._first_step = tf.compat.v1.placeholder(tf.int64, (), "first_step")
        self._count = tf.compat.v1.placeholder(tf.int64, (), "step_count")
        self._rates = tf.compat.v1.placeholder(
            tf.float64, (self.feed.most_steps,), "learning_rates"
        )
        train = tf.function(self._train, jit_compile=step_inputs.compiled or None, autograph=False)
        with (
            training_only(step_inputs.network, in_training_mode),
            flat_dropout(step_inputs.network),
        ):
            self.outputs = train(self._first_step, self._count, self._rates)

    def values(self, step: int, count: int) -> FeedDict:
        rates = np.zeros(self.feed.most_steps)
        rates[:count] = self._stage.learning_rates(step, count)
        feed = {self._first_step: step, self._count: count, self._rates: rates}
        return feed | self.feed.values(step, count)

    def _train(self, first_step: Tensor, count: Tensor, rates: Tensor) -> list[Tensor]:
        # Each replica gets its share from the host, not by way of the first replica.
        feeding = on_host if self._inputs.replicas.count > 1 else contextlib.nullcontext
        with feeding():
            self.feed.begin_call()
        first_step, count, rates = (tf.identity(x) for x in (first_step, count, rates))

        def goes_on(done: Tensor, losses: Tensor, _: Tensor) -> Tensor:
            return (done < count) & tf.math.is_finite(losses)

        def one_step(done: Tensor, losses: Tensor, waited: Tensor) -> list[Tensor]:
            with feeding():
                batch, wait = self.feed.batch(done)
            rate, step = tf.gather(rates, done, name="learning_rate"), first_step + done
            update = functools.partial(self._update, rate=rate, step=step)
            replicas, size = self._inputs.replicas, self._inputs.batch_size
            loss = replicas.step(batch, size, step, self._accumulate, update)[_LOSS]
            return [
                tf.add(done, 1, "steps_done"),
                tf.add(losses, tf.cast(loss, tf.float64), "loss_sum"),
                tf.add(waited, wait, "input_wait"),
            ]

        start = [tf.constant(0, tf.int64), tf.constant(0, tf.float64), tf.constant(0, tf.float64)]
        if self._inputs.fixed_length:
            return _masked_loop(goes_on, one_step, start, self.feed.most_steps, self._mutable())
        return list(tf.while_loop(goes_on, one_step, start, parallel_iterations=1))

    def _mutable(self) -> list[Variable]:
        """All that a step may change."""
        given = self._inputs
        families = [self.optimizer.slots, given.averages.variables, self._loss_scale.variables]
        own = [variable for family in families for variable in family.values()]
        return [*(variable.value for variable in given.network.variables), *own]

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
            scaled = self._loss_scale.scaled(loss)
        gradients = {
            path: tf.convert_to_tensor(gradient)
            for path, gradient in tape.gradient(scaled, self._variables).items()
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
        self._loss_scale.apply(gradients, functools.partial(self._descend, rate=rate, step=step))

    def _descend(self, gradients: Tensors, rate: Tensor, step: Tensor) -> None:
        if limit := self._inputs.config.train.clip_norm:
            clipped, _ = tf.clip_by_global_norm(list(gradients.values()), limit)
            gradients = dict(zip(gradients, clipped, strict=True))
        self.optimizer.apply(gradients, rate, step - self._stage.start)
        self._inputs.averages.update(step)


def _masked_loop(
    goes_on: Callable[..., Tensor],
    one_step: Callable[..., list[Tensor]],
    start: list[Tensor],
    length: int,
    variables: Collection[Variable],
) -> list[Tensor]:
    """A while loop of `length` turns, of which those after `goes_on` has failed change nothing.

    XLA then knows the trip count. Otherwise the host waits for the GPU's answer in every turn.
    """

    def turn(index: Tensor, done: Tensor, sums: list[Tensor]) -> tuple[Any, ...]:
        counts, before = goes_on(index, *sums), [variable.read_value() for variable in variables]
        _, *after = one_step(index, *sums)
        for variable, value in zip(variables, before, strict=True):
            with tf.name_scope(variable.op.name):
                variable.assign(tf.where(counts, variable.read_value(), value))
        sums = [tf.where(counts, *pair) for pair in zip(after, sums, strict=True)]
        return index + 1, done + tf.cast(counts & goes_on(index, *sums), done.dtype), sums

    # Counted from the sums, and in their type, the good steps need no kernel of their own.
    first = start[0], tf.zeros_like(start[1]), start[1:]
    _, done, sums = tf.while_loop(lambda n, *_: n < length, turn, first, parallel_iterations=1)
    return [done + tf.cast(~goes_on(start[0], *sums), done.dtype), *sums]
