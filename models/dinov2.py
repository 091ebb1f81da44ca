"""DINOv2-small (Oquab et al., 2023): a vision transformer, with facebook/dinov2-small's weights."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrig.contract import Array, DataSpec, Network, Tensor
from tfrig.errors import RequestError

from .classifier import ImageClassifier
from .downloads import read_safetensors
from .layers import HalfSquares, Shape, standardized

REPOSITORY = "facebook/dinov2-small"
PATCH, WIDTH, HEADS, BLOCKS = 14, 384, 6, 12
_TRAINED_GRID = 37  # patches a side, for which the positions were learnt
_FROM_TRANSFORMERS = (
    (r"^embeddings\.patch_embeddings\.projection\.weight", "embedding/kernel"),
    (r"^embeddings\.patch_embeddings\.projection\.bias", "embedding/bias"),
    (r"^embeddings\.cls_token", "embedding/class_token"),
    (r"^embeddings\.position_embeddings", "embedding/positions"),
    (r"^encoder\.layer\.(\d+)\.", r"block\1/"),
    (r"^layernorm", "norm"),
    (r"attention\.attention\.|attention\.output\.(?=dense)|mlp\.", ""),
    (r"layer_(scale\d)\.lambda1", r"\1"),
    (r"(norm\d?)\.weight", r"\1/gamma"),
    (r"(norm\d?)\.bias", r"\1/beta"),
    (r"\.weight", "/kernel"),
    (r"\.bias", "/bias"),
)


class DinoV2Small(ImageClassifier):
    head_scopes = ("DINOv2/Logits",)
    pretrained_on = "LVD-142M"

    def __init__(self, weight_decay: float = 0.1, label_smoothing: float = 0.1) -> None:
        super().__init__(weight_decay, label_smoothing, batch_norm_momentum=0)

    def build(self, spec: DataSpec) -> Network:
        self.require_images(spec, PATCH)
        if any(side % PATCH for side in spec.input_shape[:2]):
            raise RequestError(
                f"DINOv2 cuts an image into patches of {PATCH} pixels, and would lose its edge.",
                f"Set data.image_size={round(spec.input_shape[0] / PATCH) * PATCH}.",
            )
        network = _Network(len(spec.class_names), self.weight_decay)
        network.build((None, *spec.input_shape))
        return network

    def published_weights(self, file: Path | None) -> Mapping[str, Array]:
        tensors = read_safetensors(file, REPOSITORY)
        tensors.pop("embeddings.mask_token", None)  # only its own pretraining hides patches
        return {f"DINOv2/{_path_of(name)}": _in_keras_order(x) for name, x in tensors.items()}


class _Embedding(keras.layers.Layer):
    """A token for each patch and one for the class, with their positions added."""

    def build(self, input_shape: Shape) -> None:
        small = keras.initializers.TruncatedNormal(stddev=0.02)
        self.kernel = self.add_weight((PATCH, PATCH, 3, WIDTH), small, name="kernel")
        self.bias = self.add_weight((WIDTH,), "zeros", name="bias")
        self.class_token = self.add_weight((1, 1, WIDTH), small, name="class_token")
        self.positions = self.add_weight((1, 1 + _TRAINED_GRID**2, WIDTH), small, name="positions")

    def call(self, images: Tensor) -> Tensor:
        patches = tf.nn.conv2d(images, self.kernel, PATCH, "VALID") + self.bias
        rows, columns = (tf.constant(_bicubic(n), patches.dtype) for n in patches.shape[1:3])
        grid = tf.reshape(self.positions[0, 1:], (_TRAINED_GRID, -1))
        grid = tf.reshape(rows @ grid, (-1, _TRAINED_GRID, WIDTH))
        tokens = tf.reshape(patches + columns @ grid, (-1, rows.shape[0] * columns.shape[0], WIDTH))
        first = self.class_token + self.positions[:, :1]
        return tf.concat([first + tf.zeros_like(tokens[:, :1]), tokens], axis=1)


class _Block(keras.layers.Layer):
    def build(self, input_shape: Shape) -> None:
        def dense(name: str, inputs: int, outputs: int) -> Any:
            return _built(keras.layers.Dense(outputs, name=name), inputs)

        self.norm1, self.norm2 = _layer_norm("norm1"), _layer_norm("norm2")
        self.projections = [dense(name, WIDTH, WIDTH) for name in ("query", "key", "value")]
        self.merge = dense("dense", WIDTH, WIDTH)
        self.widen, self.narrow = dense("fc1", WIDTH, 4 * WIDTH), dense("fc2", 4 * WIDTH, WIDTH)
        self.scale1, self.scale2 = (
            self.add_weight((WIDTH,), "ones", name=name) for name in ("scale1", "scale2")
        )

    def call(self, tokens: Tensor) -> Tensor:
        # As rows, so that each dense layer is one large product, which fuses with its bias.
        rows = tf.reshape(tokens, (-1, WIDTH))
        rows += self.scale1 * self.merge(self._attend(self.norm1(rows), tokens.shape[1]))
        rows += self.scale2 * self.narrow(tf.nn.gelu(self.widen(self.norm2(rows))))
        return tf.reshape(rows, (-1, *tokens.shape[1:]))

    def _attend(self, rows: Tensor, length: int) -> Tensor:
        query, key, value = (
            tf.transpose(tf.reshape(each(rows), (-1, length, HEADS, WIDTH // HEADS)), (0, 2, 1, 3))
            for each in self.projections
        )
        scores = tf.matmul(query * (WIDTH // HEADS) ** -0.5, key, transpose_b=True)
        return tf.reshape(tf.transpose(tf.nn.softmax(scores) @ value, (0, 2, 1, 3)), (-1, WIDTH))


class _Network(keras.Model):
    has_halves = True

    def __init__(self, classes: int, weight_decay: float) -> None:
        super().__init__(name="DINOv2", autocast=False)
        self.classes, self.weight_decay = classes, weight_decay

    def build(self, input_shape: Shape) -> None:
        self.body = [_Embedding(name="embedding")]
        self.body += [_Block(name=f"block{number}") for number in range(BLOCKS)]
        for layer in self.body:
            layer.build(input_shape)
        self.norm = _layer_norm("norm")
        logits = keras.layers.Dense(
            self.classes,
            kernel_initializer=keras.initializers.RandomNormal(stddev=0.001),
            kernel_regularizer=HalfSquares(self.weight_decay) if self.weight_decay else None,
            dtype="float32",
            name="Logits",
        )
        self.head = _built(logits, 2 * WIDTH)

    def call(self, inputs: Tensor, training: bool = False, half: str = "") -> Any:
        """The features are the class token, followed by the mean of the patches' tokens."""
        if half != "head":
            tokens = standardized(inputs)
            for layer in self.body:
                tokens = layer(tokens)
            tokens = tf.reshape(self.norm(tf.reshape(tokens, (-1, WIDTH))), (-1, *tokens.shape[1:]))
            inputs = tf.concat([tokens[:, 0], tf.reduce_mean(tokens[:, 1:], axis=1)], axis=-1)
        return inputs if half == "body" else {"logits": self.head(inputs)}


def _layer_norm(name: str) -> Any:
    return _built(keras.layers.LayerNormalization(epsilon=1e-6, name=name), WIDTH)


def _built(layer: Any, width: int) -> Any:
    layer.build((None, width))
    return layer


def _bicubic(size: int) -> Array:
    """The matrix that resizes a side of the trained grid as PyTorch does, unlike TensorFlow."""
    centres = (np.arange(size) + 0.5) * _TRAINED_GRID / size - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    x, a = np.abs(taps - centres[:, None]), -0.75
    weights = np.where(x <= 1, (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x - 1) * (x - 2) ** 2)
    within = np.eye(_TRAINED_GRID)[taps.clip(0, _TRAINED_GRID - 1).astype(int)]
    return np.asarray((weights[..., None] * within).sum(axis=1))


def _path_of(name: str) -> str:
    for pattern, replacement in _FROM_TRANSFORMERS:
        name = re.sub(pattern, replacement, name)
    return name


def _in_keras_order(tensor: Array) -> Array:
    return tensor.transpose({2: (1, 0), 4: (2, 3, 1, 0)}.get(tensor.ndim, range(tensor.ndim)))
