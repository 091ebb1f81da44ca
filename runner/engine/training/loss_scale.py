"""Dynamic loss scaling, without which small float16 gradients round to zero."""

from collections.abc import Callable

import tensorflow as tf

from ...contract import Network, Tensor
from ..keras_internals import leaf_layers
from ..model.variables import Variable
from ..session.replicas import Tensors

FIRST_SCALE = 2.0**15
STEPS_TO_DOUBLE = 2000


class LossScale:
    """For a network that computes nothing in float16, it keeps nothing and does nothing."""

    def __init__(self, network: Network) -> None:
        self.variables: dict[str, Variable] = {}
        if any(layer.compute_dtype == "float16" for layer in leaf_layers(network)):
            self.variables = {
                name: tf.Variable(start, trainable=False, name=f"optimizer/loss_scale/{name}")
                for name, start in (("scale", FIRST_SCALE), ("finite_steps", 0.0))
            }

    def scaled(self, loss: Tensor) -> Tensor:
        return loss * tf.cast(self.variables["scale"], loss.dtype) if self.variables else loss

    def apply(self, gradients: Tensors, update: Callable[[Tensors], None]) -> None:
        """Updates with the unscaled gradients or, if one has overflowed, halves the scale."""
        if not self.variables:
            return update(gradients)
        scale, finite_steps = (self.variables[x].read_value() for x in ("scale", "finite_steps"))
        unscaled = {path: x / tf.cast(scale, x.dtype) for path, x in gradients.items()}
        is_finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(x)) for x in unscaled.values()])
        # At a scale of 1 the scale is not to blame. The next loss then shows the fault.
        is_applied = is_finite | (scale <= 1)
        tf.cond(is_applied, lambda: update(unscaled), lambda: None)
        finite_steps = tf.where(is_applied, finite_steps + 1, 0)
        factor = tf.where(is_applied, tf.where(finite_steps < STEPS_TO_DOUBLE, 1.0, 2.0), 0.5)
        self.variables["scale"].assign(scale * factor)
        self.variables["finite_steps"].assign(tf.where(factor > 1, 0.0, finite_steps))
        return None
