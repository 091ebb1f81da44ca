"""The `optimizer` and `schedule` sections. Each option's `name` decides which keys it has."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from .section import BelowOne, Section


class _Optimizer(Section):
    learning_rate: PositiveFloat


class Sgd(_Optimizer):
    name: Literal["sgd"]


class Momentum(_Optimizer):
    name: Literal["momentum"]
    momentum: BelowOne
    nesterov: bool


class _Adam(_Optimizer):
    beta1: BelowOne
    beta2: BelowOne
    epsilon: PositiveFloat


class Adam(_Adam):
    name: Literal["adam"]


class AdamW(_Adam):
    name: Literal["adamw"]
    weight_decay: NonNegativeFloat


class RmsProp(_Optimizer):
    name: Literal["rmsprop"]
    decay: BelowOne
    momentum: BelowOne
    epsilon: PositiveFloat


class Adagrad(_Optimizer):
    name: Literal["adagrad"]
    initial_accumulator_value: PositiveFloat


class Adadelta(_Optimizer):
    name: Literal["adadelta"]
    rho: BelowOne
    epsilon: PositiveFloat


class Ftrl(_Optimizer):
    name: Literal["ftrl"]
    learning_rate_power: float = Field(le=0)
    initial_accumulator_value: PositiveFloat
    l1: NonNegativeFloat
    l2: NonNegativeFloat


class Compiled(Section):
    """The optimizer of a Keras model's `compile()`."""

    name: Literal["keras"]
    learning_rate: PositiveFloat | None


class _Schedule(Section):
    warmup_steps: NonNegativeInt


class Fixed(_Schedule):
    name: Literal["fixed"]


class Cosine(_Schedule):
    name: Literal["cosine"]
    end_learning_rate: NonNegativeFloat


class Exponential(_Schedule):
    name: Literal["exponential"]
    factor: float = Field(gt=0, le=1)
    decay_epochs: PositiveFloat


class Polynomial(_Schedule):
    name: Literal["polynomial"]
    end_learning_rate: NonNegativeFloat
    power: PositiveFloat
    decay_epochs: PositiveFloat | None


FusedOptimizer = Sgd | Momentum | Adam | AdamW | RmsProp | Adagrad | Adadelta | Ftrl
OptimizerConfig = Annotated[FusedOptimizer | Compiled, Field(discriminator="name")]
ScheduleConfig = Annotated[Fixed | Cosine | Exponential | Polynomial, Field(discriminator="name")]
