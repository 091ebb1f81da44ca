"""InceptionV3 (Szegedy et al., 2015), with TF-Slim's variable names, irregular ones included."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from tfrig.contract import Array, DataSpec, Network, Tensor
from tfrig.scopes import in_any_scope

from .classifier import ImageClassifier
from .keras_inception import read_keras_weights
from .layers import (
    Chain,
    Convolution,
    Normalization,
    PooledConvolution,
    Shape,
    Size,
    Step,
    build_steps,
    call_steps,
    channels_last,
)

SMALLEST_IMAGE = 75
_AUXILIARY_POOL = 5
_FEATURES = 2048
# From offsets of 0, gradients grow by a fifth in each of some fifty layers without shortcuts. This
# starts the ReLUs nearer to linear, and steadies a run from random weights.
_FIRST_OFFSET = 1.0


class InceptionV3(ImageClassifier):
    head_scopes = ("InceptionV3/Logits", "InceptionV3/AuxLogits")
    image_size = 299

    def __init__(
        self,
        weight_decay: float = 4e-5,
        label_smoothing: float = 0.1,
        batch_norm_momentum: float = 0.9,
        dropout: float = 0.2,
        auxiliary_weight: float = 0.4,
    ) -> None:
        super().__init__(weight_decay, label_smoothing, batch_norm_momentum)
        self.dropout = dropout
        self.auxiliary_weight = auxiliary_weight

    @channels_last()
    def build(self, spec: DataSpec) -> Network:
        self.require_images(spec, SMALLEST_IMAGE)
        blocks = _Blocks(self.weight_decay, self.batch_norm_momentum, len(spec.class_names))
        network = _Network(blocks, self.dropout, auxiliary=self.auxiliary_weight > 0)
        network.build((None, *spec.input_shape))
        self._body = [v.path for v in network.weights if not in_any_scope(v.path, self.head_scopes)]
        return network

    def published_weights(self, file: Path | None) -> Mapping[str, Array]:
        kernels = [path for path in self._body if path.endswith("/weights")]
        return read_keras_weights(file, [path.removesuffix("/weights") for path in kernels])

    def loss(self, outputs: Mapping[str, Tensor], targets: Tensor) -> Tensor:
        loss = super().loss(outputs, targets)
        if "aux_logits" in outputs:
            loss += self.auxiliary_weight * self.cross_entropy(outputs["aux_logits"], targets)
        return loss


class _Blocks:
    """Makes the network's parts. A branch is a list of steps."""

    def __init__(self, weight_decay: float, momentum: float, classes: int) -> None:
        self.weight_decay = weight_decay
        self.normalization = Normalization(
            momentum, epsilon=1e-3, scale=False, first_offset=_FIRST_OFFSET
        )
        self.classes = classes

    def conv(
        self, tag: str, filters: int, size: Size = 1, stride: int = 1, *, valid: bool = False
    ) -> Convolution:
        """A tag such as "0b" makes the usual name, Conv2d_0b_3x3; a longer one is the name."""
        height, width = (size, size) if isinstance(size, int) else size
        return Convolution(
            f"Conv2d_{tag}_{height}x{width}" if len(tag) == 2 else tag,
            filters,
            size,
            stride=stride,
            padding="VALID" if valid or stride > 1 else "SAME",
            normalization=self.normalization,
            weight_decay=self.weight_decay,
        )

    def logits(self, name: str) -> Convolution:
        return Convolution(
            name, self.classes, 1, normalization=None, weight_decay=self.weight_decay, relu=False
        )

    def up_to_auxiliary_head(self) -> list[Step]:
        return [
            self.conv("1a", 32, 3, stride=2),
            self.conv("2a", 32, 3, valid=True),
            self.conv("2b", 64, 3),
            _max_pool("3a"),
            self.conv("3b", 80),
            self.conv("4a", 192, 3, valid=True),
            _max_pool("5a"),
            self._grid_35("Mixed_5b", pooled=32),
            self._grid_35("Mixed_5c", pooled=64, tags=("0b", "Conv_1_0c_5x5")),
            self._grid_35("Mixed_5d", pooled=64),
            _mixed(
                "Mixed_6a",
                [self.conv("Conv2d_1a_1x1", 384, 3, stride=2)],
                [self.conv("0a", 64), self.conv("0b", 96, 3), self.conv("Conv2d_1a_1x1", 96, 3, 2)],
                [_max_pool("1a")],
            ),
            self._grid_17("Mixed_6b", 128),
            self._grid_17("Mixed_6c", 160),
            self._grid_17("Mixed_6d", 160),
            self._grid_17("Mixed_6e", 192),
        ]

    def after_auxiliary_head(self) -> list[Step]:
        return [
            _mixed(
                "Mixed_7a",
                [self.conv("0a", 192), self.conv("1a", 320, 3, stride=2)],
                [*self._factored_7x7(192), self.conv("1a", 192, 3, stride=2)],
                [_max_pool("1a")],
            ),
            self._grid_8("Mixed_7b", tag="0b"),
            self._grid_8("Mixed_7c", tag="0c"),
            keras.layers.GlobalAveragePooling2D(keepdims=True, name="AvgPool_1a"),
        ]

    def auxiliary_head(self, pooled_grid: Shape) -> Chain:
        _, height, width, _ = pooled_grid
        return Chain(
            "AuxLogits",
            self.conv("1b", 128),
            self.conv("2a", 768, (min(height, 5), min(width, 5)), valid=True),
            keras.layers.GlobalAveragePooling2D(keepdims=True, name="AvgPool_2a"),
            self.logits("Conv2d_2b_1x1"),
        )

    def head(self, dropout: float) -> Chain:
        return Chain(
            "Logits",
            keras.layers.Dropout(dropout, name="Dropout_1b"),
            self.logits("Conv2d_1c_1x1"),
        )

    def _grid_35(self, name: str, pooled: int, tags: tuple[str, str] = ("0a", "0b")) -> Chain:
        return _mixed(
            name,
            [self.conv("0a", 64)],
            [self.conv(tags[0], 48), self.conv(tags[1], 64, 5)],
            [self.conv("0a", 64), self.conv("0b", 96, 3), self.conv("0c", 96, 3)],
            self._pooled(pooled),
        )

    def _grid_17(self, name: str, width: int) -> Chain:
        return _mixed(
            name,
            [self.conv("0a", 192)],
            self._factored_7x7(width),
            [
                self.conv("0a", width),
                self.conv("0b", width, (7, 1)),
                self.conv("0c", width, (1, 7)),
                self.conv("0d", width, (7, 1)),
                self.conv("0e", 192, (1, 7)),
            ],
            self._pooled(192),
        )

    def _grid_8(self, name: str, tag: str) -> Chain:
        return _mixed(
            name,
            [self.conv("0a", 320)],
            [self.conv("0a", 384), [self.conv("0b", 384, (1, 3)), self.conv(tag, 384, (3, 1))]],
            [
                self.conv("0a", 448),
                self.conv("0b", 384, 3),
                [self.conv("0c", 384, (1, 3)), self.conv("0d", 384, (3, 1))],
            ],
            self._pooled(192),
        )

    def _factored_7x7(self, width: int) -> list[Step]:
        return [
            self.conv("0a", width),
            self.conv("0b", width, (1, 7)),
            self.conv("0c", 192, (7, 1)),
        ]

    def _pooled(self, filters: int) -> list[Step]:
        return [
            PooledConvolution(
                "Conv2d_0b_1x1",
                filters,
                1,
                normalization=self.normalization,
                weight_decay=self.weight_decay,
            )
        ]


class _Network(keras.Model):
    has_halves = True

    def __init__(self, blocks: _Blocks, dropout: float, auxiliary: bool) -> None:
        super().__init__(name="InceptionV3")
        self.blocks = blocks
        self.wants_auxiliary_head = auxiliary
        self.lower = blocks.up_to_auxiliary_head()
        self.upper = blocks.after_auxiliary_head()
        self.head = blocks.head(dropout)
        self.auxiliary_head: Chain | None = None

    def build(self, input_shape: Shape) -> None:
        grid = build_steps(self.lower, input_shape)
        build_steps([*self.upper, self.head], grid)
        if self.wants_auxiliary_head and min(grid[1:3]) >= _AUXILIARY_POOL:
            self.pool = keras.layers.AveragePooling2D(_AUXILIARY_POOL, 3, name="AvgPool_1a_5x5")
            self.pooled_grid = self.pool.compute_output_shape(grid)
            self.auxiliary_head = self.blocks.auxiliary_head(self.pooled_grid)
            self.auxiliary_head.build(self.pooled_grid)

    def call(
        self, inputs: Tensor, training: bool = False, auxiliary: bool = False, half: str = ""
    ) -> Any:
        """The auxiliary head runs in training, or when `auxiliary` asks for it."""
        features = inputs if half == "head" else self._body(inputs, training)
        if half == "body":
            return features
        final, pooled = features[..., :_FEATURES], features[..., _FEATURES:]
        outputs = {"logits": self.head(final, training=training)}
        if self.auxiliary_head is not None and (training or auxiliary):
            pooled = tf.reshape(pooled, (-1, *self.pooled_grid[1:]))
            outputs["aux_logits"] = self.auxiliary_head(pooled, training=training)
        return {name: tf.cast(tf.squeeze(x, (1, 2)), tf.float32) for name, x in outputs.items()}

    def _body(self, images: Tensor, training: bool) -> Tensor:
        """What the head takes, followed by what any auxiliary head takes, as one long pixel."""
        grid = call_steps(self.lower, images / 127.5 - 1, training)
        final = call_steps(self.upper, grid, training)
        if self.auxiliary_head is None:
            return final
        pooled = tf.reshape(self.pool(grid), (-1, 1, 1, math.prod(self.pooled_grid[1:])))
        return tf.concat([final, pooled], axis=-1)


def _mixed(name: str, *branches: list[Step]) -> Chain:
    return Chain(name, [Chain(f"Branch_{index}", *steps) for index, steps in enumerate(branches)])


def _max_pool(tag: str) -> keras.layers.Layer:
    return keras.layers.MaxPooling2D(3, 2, name=f"MaxPool_{tag}_3x3")
