"""All that tfrig uses of Keras's private API."""

from typing import Any

from ..contract import Network


def leaf_layers(network: Network) -> list[Any]:
    """The layers, at any depth, that hold no other layer. Only a Model lists its own publicly."""
    return [layer for layer in network._flatten_layers() if not layer._layers]
