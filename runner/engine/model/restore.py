"""A trained network in a Session, without anything that only training needs."""

from collections.abc import Iterable, Mapping
from typing import Any

from ...contract import Array, DataSpec, Model, Network, Tensor
from ...devices.layout import Layout
from ...errors import RequestError
from ...scopes import require_matches
from . import variables
from .load import build_network


def placed_by(graph: Any, layout: Layout) -> Any:
    """A context in which every new op asks for the device that the layout gives it."""

    def place(op: Any) -> str:
        # A cluster's strategy names the worker, and leaves the device open.
        is_open = "/device:" not in op.device
        return str(op.device + layout.tensorflow_name(layout.requested_for(op.name)) * is_open)

    return graph.device(place)


def build_pinned(model: Model, spec: DataSpec, layout: Layout) -> Network:
    """Refuses a pin that names no layer of the network."""
    network = build_network(model, spec)
    require_matches(
        "device.pin", layout.pins, model.head_scopes, variables.by_path(network.weights)
    )
    return network


def load_weights(
    session: Any, network: Network, saved: Mapping[str, Array], outputs: Iterable[Tensor]
) -> None:
    """Every variable that the outputs depend on must be saved, with its shape.

    Others need not be: an auxiliary head, for one, differs with the size of the images.
    """
    weights = variables.by_path(network.weights)
    fitting = {
        path: saved[path]
        for path, variable in weights.items()
        if path in saved and saved[path].shape == tuple(variable.shape)
    }
    needed = _ops_behind(outputs)
    if unfit := [path for path, v in weights.items() if path not in fitting and v.op in needed]:
        raise RequestError(
            f"The checkpoint does not fit the model: {', '.join(unfit[:5])} differ.",
            "Use the model's code, and the data.image_size, that it was trained with.",
        )
    variables.write(session, weights | variables.random_state(network), fitting)


def _ops_behind(tensors: Iterable[Tensor]) -> set[Any]:
    found, waiting = set(), [tensor.op for tensor in tensors]
    while waiting:
        if (op := waiting.pop()) not in found:
            found.add(op)
            waiting += [tensor.op for tensor in op.inputs]
    return found
