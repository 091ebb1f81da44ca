"""The optimizers, on TensorFlow's fused update kernels.

They are the kernels behind `tf.compat.v1.train`, so TF-Slim's settings mean the same here. Keras's
optimizers differ from those, and take a chain of ops for each variable.
"""

from collections.abc import Mapping
from typing import assert_never

import tensorflow as tf

from ...config import optimization as kinds
from ...contract import Tensor
from ..model.variables import Variable, slot_variable


class Optimizer:
    """Updates the variables that it is given by path. Its own are in `slots`, also by path."""

    def __init__(self, config: kinds.FusedOptimizer, variables: Mapping[str, Variable]) -> None:
        self._config = config
        self._variables = variables
        self._starts = _slot_starts(config)
        self.slots = {
            f"{path}/{slot}": slot_variable(variable, "optimizer", slot, start)
            for path, variable in variables.items()
            for slot, start in self._starts.items()
        }

    def apply(self, gradients: Mapping[str, Tensor], rate: Tensor, updates_done: Tensor) -> None:
        scalars = self._scalars(rate, tf.cast(updates_done + 1, tf.float64))
        dtypes = {self._variables[path].dtype for path in gradients}
        cast = {
            d: {name: tf.cast(x, d) for name, x in scalars.items()} for d in sorted(dtypes, key=str)
        }
        for path, gradient in gradients.items():
            variable = self._variables[path]
            slots = {slot: self.slots[f"{path}/{slot}"].handle for slot in self._starts}
            # Under the variable's scope, so that the update follows it when that is pinned.
            with tf.name_scope(f"optimizer/{variable.op.name}"):
                self._update(variable, gradient, **slots, **cast[variable.dtype])

    def _scalars(self, rate: Tensor, update: Tensor) -> dict[str, Tensor]:
        if isinstance(config := self._config, kinds.Adam | kinds.AdamW):
            beta1, beta2 = (tf.constant(beta, tf.float64) for beta in (config.beta1, config.beta2))
            return {"lr": rate, "beta1_power": beta1**update, "beta2_power": beta2**update}
        return {"lr": rate}

    def _update(self, variable: Variable, gradient: Tensor, **state: Tensor) -> None:
        ops, config = tf.raw_ops, self._config
        shared = {"var": variable.handle, "grad": gradient, **state}
        match config:
            case kinds.Sgd():
                ops.ResourceApplyGradientDescent(
                    var=variable.handle, alpha=state["lr"], delta=gradient
                )
            case kinds.Momentum():
                ops.ResourceApplyMomentum(
                    **shared, momentum=config.momentum, use_nesterov=config.nesterov
                )
            case kinds.Adam() | kinds.AdamW():
                if isinstance(config, kinds.AdamW) and variable.shape.rank > 1:
                    variable.assign_sub(variable * (state["lr"] * config.weight_decay))
                ops.ResourceApplyAdam(
                    **shared, beta1=config.beta1, beta2=config.beta2, epsilon=config.epsilon
                )
            case kinds.RmsProp():
                ops.ResourceApplyRMSProp(
                    **shared, rho=config.decay, momentum=config.momentum, epsilon=config.epsilon
                )
            case kinds.Adagrad():
                ops.ResourceApplyAdagrad(**shared)
            case kinds.Adadelta():
                ops.ResourceApplyAdadelta(**shared, rho=config.rho, epsilon=config.epsilon)
            case kinds.Ftrl():
                ops.ResourceApplyFtrl(
                    **shared, l1=config.l1, l2=config.l2, lr_power=config.learning_rate_power
                )
            case _:
                assert_never(config)


def _slot_starts(config: kinds.FusedOptimizer) -> dict[str, float]:
    """Each slot's first value, under the name of its kernel's argument."""
    match config:
        case kinds.Momentum():
            return {"accum": 0}
        case kinds.Adam() | kinds.AdamW():
            return {"m": 0, "v": 0}
        case kinds.RmsProp():
            return {"ms": 1, "mom": 0}
        case kinds.Adagrad():
            return {"accum": config.initial_accumulator_value}
        case kinds.Adadelta():
            return {"accum": 0, "accum_update": 0}
        case kinds.Ftrl():
            return {"accum": config.initial_accumulator_value, "linear": 0}
    return {}
