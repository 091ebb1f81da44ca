"""Keeps a network's graph in a form that TensorFlow's graph optimizer can work on."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from ...contract import Network, Tensor
from ..keras_internals import leaf_layers


@contextlib.contextmanager
def flat_dropout(network: Network) -> Iterator[None]:
    """Has dropout work on rows, with the same result.

    On a tensor of four dimensions or more, it makes the layout pass fail for the whole graph, and
    a GPU then transposes before and after every convolution.
    """
    layers = [
        layer
        for layer in leaf_layers(network)
        if type(layer) is keras.layers.Dropout and layer.noise_shape is None
    ]
    for layer in layers:
        vars(layer)["call"] = functools.partial(_on_rows, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["call"]


def _on_rows(layer: Any, inputs: Tensor, training: bool = False) -> Tensor:
    drop = functools.partial(type(layer).call, layer, training=training)
    if not (training and layer.rate and inputs.shape.rank > 3):
        return drop(inputs)
    rows = tf.reshape(inputs, (tf.shape(inputs)[0], -1))
    return tf.ensure_shape(tf.reshape(drop(rows), tf.shape(inputs)), inputs.shape)
