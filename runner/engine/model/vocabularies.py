"""The vocabularies of lookup layers. They are no weights, so the checkpoint's spec holds them."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from ...contract import Network
from ...errors import RequestError
from ..keras_internals import all_layers
from .eager import eagerly

Vocabulary = Mapping[str, Any]


def vocabularies_of(network: Network) -> tuple[Vocabulary, ...]:
    """Of a network that is not yet in a graph."""
    with eagerly():
        return tuple(map(_vocabulary, _lookups(network)))


def set_vocabularies(network: Network, saved: Sequence[Vocabulary]) -> None:
    """The code may by now find other words, or the same in another order."""
    try:
        for layer, vocabulary in zip(_lookups(network), saved, strict=True):
            if _vocabulary(layer) != vocabulary:
                layer.set_vocabulary(vocabulary["tokens"], vocabulary["idf_weights"])
    except (ValueError, RuntimeError) as error:
        raise RequestError(
            "The checkpoint's vocabularies do not fit the model's lookup layers.",
            "Use the model's code, and the files that it reads, as they were in training.",
        ) from error


def _lookups(network: Network) -> list[Any]:
    kinds = keras.layers.StringLookup, keras.layers.IntegerLookup
    return [layer for layer in all_layers(network) if isinstance(layer, kinds)]


def _vocabulary(layer: Any) -> Vocabulary:
    if not layer.lookup_table.size():
        raise RequestError(
            f"The layer {layer.name} has no vocabulary.",
            "Give it one, or call its adapt(), where the model is made.",
        )
    is_weighted = layer.output_mode == "tf_idf"
    return {
        "tokens": [x.item() if isinstance(x, np.generic) else x for x in layer.get_vocabulary()],
        "idf_weights": layer.idf_weights.numpy().tolist() if is_weighted else None,
    }
