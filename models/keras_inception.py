"""Keras's published InceptionV3 weights, under TF-Slim's names."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py
import keras
import tensorflow as tf

from tfrig.contract import Array
from tfrig.errors import RequestError

from .downloads import from_keras
from .layers import channels_last

URL = (
    "https://storage.googleapis.com/tensorflow/keras-applications/"
    "inception_v3/inception_v3_weights_tf_dim_ordering_tf_kernels.h5"
)
MD5 = "9a0d58056eeedaa3f26cb7ebd46da564"
_LOGITS = "InceptionV3/Logits/Conv2d_1c_1x1"


def read_keras_weights(file: Path | None, convolutions: Iterable[str]) -> dict[str, Array]:
    """`convolutions` are the body's scopes as they are made; Keras makes its own in that order."""
    # Keras's own loader knows all its file formats. This copy never reaches a GPU.
    with tf.device("/device:CPU:0"):
        original = _load(file or from_keras(URL, MD5))
    values = {}
    for scope, convolution, normalization in zip(
        convolutions,
        _as_made(original, keras.layers.Conv2D),
        _as_made(original, keras.layers.BatchNormalization),
        strict=True,
    ):
        values[f"{scope}/weights"] = convolution.kernel.numpy()
        values |= {f"{scope}/BatchNorm/{v.name}": v.numpy() for v in normalization.weights}
    for dense in _as_made(original, keras.layers.Dense):
        values[f"{_LOGITS}/weights"] = dense.kernel.numpy()[None, None]
        values[f"{_LOGITS}/biases"] = dense.bias.numpy()
    return values


@channels_last()
def _load(file: Path) -> Any:
    try:
        with h5py.File(file) as content:
            has_head = any(
                name in content
                for name in ("predictions", "model_weights/predictions", "layers/dense")
            )
        return keras.applications.InceptionV3(include_top=has_head, weights=str(file))
    except (OSError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise RequestError(
            f"{file} does not hold the weights of keras.applications.InceptionV3: {reason}",
            f"The published ones are at {URL}",
        ) from None


def _as_made(network: Any, kind: type) -> list[Any]:
    """Keras lists layers by depth, but numbers their names as it makes them: conv2d, conv2d_1."""
    layers: list[Any] = [layer for layer in network.layers if isinstance(layer, kind)]
    return sorted(layers, key=lambda layer: (len(layer.name), layer.name))
