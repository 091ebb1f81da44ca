"""Building blocks of the image models.

They nest as TF-Slim's scopes do, so a variable's path is its name in a Slim checkpoint. Each builds
its children from shapes alone, which spares a forward pass through the whole network.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import keras
import tensorflow as tf

from tfrig.contract import Tensor

Shape = tuple[Any, ...]
Size = int | tuple[int, int]
# Of ImageNet's red, green and blue, in 0 to 1.
PIXEL_MEAN = (0.485, 0.456, 0.406)
PIXEL_DEVIATION = (0.229, 0.224, 0.225)


def standardized(images: Tensor) -> Tensor:
    """Pixels of 0 to 255 as networks from PyTorch take them, in float32."""
    return (tf.cast(images, tf.float32) / 255 - PIXEL_MEAN) / PIXEL_DEVIATION


@contextlib.contextmanager
def channels_last() -> Iterator[None]:
    """Keras's layers take their axes from keras.json, which is meant for the user's own models."""
    users_format = keras.config.image_data_format()
    keras.config.set_image_data_format("channels_last")
    try:
        yield
    finally:
        keras.config.set_image_data_format(users_format)


@dataclass(frozen=True)
class Normalization:
    momentum: float
    epsilon: float
    scale: bool
    first_offset: float = 0.0


class FusedBatchNorm(keras.layers.Layer):
    """Batch normalisation as one op. Keras's is a chain of ops, and slow in bfloat16."""

    def __init__(self, settings: Normalization, name: str = "BatchNorm") -> None:
        super().__init__(name=name)
        self.settings = settings

    def build(self, input_shape: Shape) -> None:
        def vector(name: str, initializer: Any, trainable: bool) -> Any:
            return self.add_weight(
                input_shape[-1:], initializer, trainable=trainable, autocast=False, name=name
            )

        self.gamma = vector("gamma", "ones", True) if self.settings.scale else None
        self.beta = vector("beta", keras.initializers.Constant(self.settings.first_offset), True)
        self.moving_mean = vector("moving_mean", "zeros", False)
        self.moving_variance = vector("moving_variance", "ones", False)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def learns(self, training: bool) -> bool:
        """A frozen layer keeps its statistics, too."""
        return bool(training and self.beta.trainable)

    def as_scale_and_shift(self) -> tuple[Tensor, Tensor]:
        """What the layer amounts to when it does not learn."""
        scale = tf.math.rsqrt(self.moving_variance.value + self.settings.epsilon)
        if self.gamma is not None:
            scale *= self.gamma.value
        return scale, self.beta.value - self.moving_mean.value * scale

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        learning = self.learns(training)
        outputs, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
            x=inputs,
            scale=tf.ones(self.beta.shape) if self.gamma is None else self.gamma.value,
            offset=self.beta.value,
            mean=self.moving_mean.value,
            variance=self.moving_variance.value,
            epsilon=self.settings.epsilon,
            exponential_avg_factor=1 - self.settings.momentum if learning else 1.0,
            is_training=learning,
        )
        if learning:
            self.moving_mean.assign(mean)
            self.moving_variance.assign(variance)
        return outputs


@dataclass(frozen=True)
class HalfSquares(keras.regularizers.Regularizer):
    """Slim's penalty, in one op. Keras's is twice as large, and a chain of ops."""

    weight_decay: float

    def __call__(self, kernel: Tensor) -> Tensor:
        return self.weight_decay * tf.nn.l2_loss(kernel)


class Convolution(keras.layers.Layer):
    """A convolution, then batch norm or else a bias, then ReLU unless `relu` is false.

    `padding` is "SAME", "VALID", or a number of pixels for every side.
    """

    def __init__(
        self,
        name: str,
        filters: int,
        size: Size,
        *,
        stride: int = 1,
        padding: str | int = "SAME",
        normalization: Normalization | None,
        weight_decay: float,
        relu: bool = True,
        initializer: Any = "glorot_uniform",
    ) -> None:
        super().__init__(name=name)
        self.filters, self.stride, self.padding, self.relu = filters, stride, padding, relu
        self.size = (size, size) if isinstance(size, int) else size
        self.initializer = initializer
        self.regularizer = HalfSquares(weight_decay) if weight_decay else None
        self.batch_norm = FusedBatchNorm(normalization) if normalization else None

    def build(self, input_shape: Shape) -> None:
        shape = (*self.size, input_shape[-1], self.filters)
        self.kernel = self.add_weight(
            shape, self.initializer, regularizer=self.regularizer, autocast=False, name="weights"
        )
        if self.batch_norm is None:
            self.bias = self.add_weight((self.filters,), "zeros", name="biases")
        else:
            self.batch_norm.build(self.compute_output_shape(input_shape))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        def length(before: int, kernel: int) -> int:
            by_name = {"SAME": kernel - 1, "VALID": 0}
            added = 2 * self.padding if isinstance(self.padding, int) else by_name[self.padding]
            return (before + added - kernel) // self.stride + 1

        return (input_shape[0], *map(length, input_shape[1:3], self.size), self.filters)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if self.batch_norm is None:
            outputs = tf.nn.bias_add(self.convolve(inputs, self.kernel.value), self.bias.value)
        elif self.batch_norm.learns(training):
            outputs = self.batch_norm(self.convolve(inputs, self.kernel.value), training=True)
        else:
            # Folded into the kernel, so that TensorFlow can fuse the whole layer into one op.
            scale, shift = self.batch_norm.as_scale_and_shift()
            outputs = self.convolve(inputs, self.kernel.value * scale)
            outputs = tf.nn.bias_add(outputs, tf.cast(shift, outputs.dtype))
        return tf.nn.relu(outputs) if self.relu else outputs

    def convolve(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        padding = self.padding
        # oneDNN takes no explicit padding, and the gradients are many times slower without oneDNN.
        if isinstance(padding, int):
            inputs = tf.pad(inputs, [[0, 0], [padding, padding], [padding, padding], [0, 0]])
            padding = "VALID"
        return tf.nn.conv2d(inputs, tf.cast(kernel, inputs.dtype), self.stride, padding)


class PooledConvolution(Convolution):
    """A 3x3 average, then a 1x1 convolution. The two commute, so the fewer channels are pooled."""

    def convolve(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        return tf.nn.avg_pool2d(super().convolve(inputs, kernel), 3, 1, "SAME")


# A list among a chain's steps is a fork: its layers share one input, and their outputs are joined
# along the channels. It opens no scope, which is how Slim names its forks.
Step: TypeAlias = keras.layers.Layer | list[keras.layers.Layer]


class Chain(keras.layers.Layer):
    """Steps in a row, under one scope."""

    def __init__(self, name: str, *steps: Step) -> None:
        super().__init__(name=name)
        self.steps = list(steps)

    def build(self, input_shape: Shape) -> None:
        build_steps(self.steps, input_shape)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return functools.reduce(_shape_after, self.steps, input_shape)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return call_steps(self.steps, inputs, training)


def build_steps(steps: Sequence[Step], shape: Shape) -> Shape:
    """Builds each step on the output of the one before, and returns the last one's shape."""
    for step in steps:
        for layer in _layers_of(step):
            layer.build(shape)
        shape = _shape_after(shape, step)
    return shape


def call_steps(steps: Sequence[Step], inputs: Tensor, training: bool) -> Tensor:
    for step in steps:
        outputs = [layer(inputs, training=training) for layer in _layers_of(step)]
        inputs = tf.concat(outputs, axis=-1) if len(outputs) > 1 else outputs[0]
    return inputs


def _shape_after(shape: Shape, step: Step) -> Shape:
    shapes = [layer.compute_output_shape(shape) for layer in _layers_of(step)]
    return (*shapes[0][:-1], sum(each[-1] for each in shapes))


def _layers_of(step: Step) -> list[keras.layers.Layer]:
    return step if isinstance(step, list) else [step]
