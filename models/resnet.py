"""ResNet-18 and ResNet-50 (He et al., 2015), laid out as timm's are, whose weights they load."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfrig.contract import Array, DataSpec, Network, Tensor

from .classifier import ImageClassifier
from .downloads import read_safetensors
from .layers import (
    Chain,
    Convolution,
    Normalization,
    Shape,
    Step,
    build_steps,
    call_steps,
    channels_last,
    standardized,
)

SMALLEST_IMAGE = 32

# Applied in turn, they make a variable's path of its name in timm.
_FROM_TIMM = (
    (r"^fc\.", "Logits/fc."),
    (r"^conv1\.", "stem."),
    (r"^bn1\.", "stem/BatchNorm."),
    (r"^(layer\d)\.(\d+)\.", r"\1/block\2/"),
    (r"bn(\d)\.", r"conv\1/BatchNorm."),
    (r"downsample\.0\.", "shortcut."),
    (r"downsample\.1\.", "shortcut/BatchNorm."),
    (r"BatchNorm\.weight$", "BatchNorm/gamma"),
    (r"BatchNorm\.bias$", "BatchNorm/beta"),
    (r"\.running_mean$", "/moving_mean"),
    (r"\.running_var$", "/moving_variance"),
    (r"\.weight$", "/weights"),
    (r"\.bias$", "/biases"),
)


class _ResNet(ImageClassifier):
    scope: str
    repository: str
    blocks_per_layer: tuple[int, ...]
    has_bottlenecks: bool

    def __init__(
        self,
        weight_decay: float = 0.0,
        label_smoothing: float = 0.1,
        batch_norm_momentum: float = 0.9,
    ) -> None:
        super().__init__(weight_decay, label_smoothing, batch_norm_momentum)
        self.head_scopes = (f"{self.scope}/Logits",)

    @channels_last()
    def build(self, spec: DataSpec) -> Network:
        self.require_images(spec, SMALLEST_IMAGE)
        network = _Network(
            self.scope,
            self._conv("stem", 64, 7, stride=2),
            keras.layers.ZeroPadding2D(1, name="pad"),  # after a ReLU, a zero never beats a pixel
            keras.layers.MaxPooling2D(3, 2, name="pool"),
            *(self._layer(index, blocks) for index, blocks in enumerate(self.blocks_per_layer)),
            keras.layers.GlobalAveragePooling2D(keepdims=True, name="features"),
            self._head(len(spec.class_names)),
        )
        network.build((None, *spec.input_shape))
        return network

    def published_weights(self, file: Path | None) -> Mapping[str, Array]:
        tensors = read_safetensors(file, self.repository)
        return {
            f"{self.scope}/{_path_of(name)}": _channels_last(tensor)
            for name, tensor in tensors.items()
            if not name.endswith(".num_batches_tracked")
        }

    def _layer(self, index: int, blocks: int) -> Chain:
        width = 64 << index
        first = self._block(0, width, stride=2 if index else 1)
        others = (self._block(number, width, stride=1) for number in range(1, blocks))
        return Chain(f"layer{index + 1}", first, *others)

    def _block(self, number: int, width: int, stride: int) -> "_Residual":
        if self.has_bottlenecks:
            branch = [
                self._conv("conv1", width, 1),
                self._conv("conv2", width, 3, stride),
                self._conv("conv3", 4 * width, 1, relu=False),
            ]
        else:
            branch = [
                self._conv("conv1", width, 3, stride),
                self._conv("conv2", width, 3, relu=False),
            ]
        shortcut = None
        if stride > 1 or (number == 0 and self.has_bottlenecks):
            shortcut = self._conv("shortcut", branch[-1].filters, 1, stride, relu=False)
        return _Residual(f"block{number}", *branch, shortcut=shortcut)

    def _conv(
        self, name: str, filters: int, size: int, stride: int = 1, *, relu: bool = True
    ) -> Convolution:
        return Convolution(
            name,
            filters,
            size,
            stride=stride,
            # With a stride, "SAME" pads one side more than the other, and PyTorch does not.
            padding=size // 2 if stride > 1 and size > 1 else "SAME",
            normalization=Normalization(self.batch_norm_momentum, epsilon=1e-5, scale=True),
            weight_decay=self.weight_decay,
            relu=relu,
            initializer="he_normal",
        )

    def _head(self, classes: int) -> Chain:
        logits = Convolution(
            "fc",
            classes,
            1,
            normalization=None,
            weight_decay=self.weight_decay,
            relu=False,
            initializer=keras.initializers.RandomNormal(stddev=0.01),
        )
        return Chain("Logits", logits)


class ResNet18(_ResNet):
    scope = "ResNet18"
    repository = "timm/resnet18.a1_in1k"
    blocks_per_layer = (2, 2, 2, 2)
    has_bottlenecks = False


class ResNet50(_ResNet):
    scope = "ResNet50"
    repository = "timm/resnet50.a1_in1k"
    blocks_per_layer = (3, 4, 6, 3)
    has_bottlenecks = True


class _Residual(Chain):
    """Adds its input to what its steps make of it; by a shortcut, if the shape changes."""

    def __init__(self, name: str, *steps: Step, shortcut: Convolution | None) -> None:
        super().__init__(name, *steps)
        self.shortcut = shortcut

    def build(self, input_shape: Shape) -> None:
        build_steps(self.steps, input_shape)
        if self.shortcut is not None:
            self.shortcut.build(input_shape)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        passed = inputs if self.shortcut is None else self.shortcut(inputs, training=training)
        return tf.nn.relu(call_steps(self.steps, inputs, training) + passed)


class _Network(keras.Model):
    has_halves = True

    def __init__(self, name: str, *steps: Step) -> None:
        # The pixels are scaled in float32, whatever the precision of the layers.
        super().__init__(name=name, autocast=False)
        self.steps = list(steps)

    def build(self, input_shape: Shape) -> None:
        build_steps(self.steps, input_shape)

    def call(self, inputs: Tensor, training: bool = False, half: str = "") -> Any:
        *body, head = self.steps
        if half != "head":
            inputs = call_steps(body, standardized(inputs), training)
        if half == "body":
            return inputs
        logits = call_steps([head], inputs, training)
        return {"logits": tf.cast(tf.squeeze(logits, (1, 2)), tf.float32)}


def _path_of(name: str) -> str:
    for pattern, replacement in _FROM_TIMM:
        name = re.sub(pattern, replacement, name)
    return name


def _channels_last(tensor: Array) -> Array:
    """PyTorch's kernels are [out, in, height, width], and its dense ones [out, in]."""
    kernel = tensor[..., None, None] if tensor.ndim == 2 else tensor
    return kernel.transpose(2, 3, 1, 0) if kernel.ndim == 4 else tensor
