"""A network's TensorFlow variables: finding, reading, writing and freezing them."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from ...contract import Array, Network
from ...devices.names import HOST
from ...errors import RequestError
from ..keras_internals import leaf_layers

Variable: TypeAlias = Any


def by_path(keras_variables: Iterable[Any]) -> dict[str, Variable]:
    variables: dict[str, Variable] = {}
    for variable in keras_variables:
        if variable.path in variables:
            raise RequestError(
                f"The network has two variables called {variable.path}.",
                "Give its layers different names.",
            )
        variables[variable.path] = variable.value
    return variables


def layer_of(path: str) -> str:
    return path.rpartition("/")[0]


def random_state(network: Network) -> dict[str, Variable]:
    """The seeds of dropout and the like, by position: Keras names them from a global counter."""
    weights = {id(variable) for variable in network.weights}
    seeds = [variable.value for variable in network.variables if id(variable) not in weights]
    return {str(position): seed for position, seed in enumerate(seeds)}


def slot_variable(variable: Variable, family: str, name: str, start: float) -> Variable:
    """A variable of the same shape. Its name holds the other's scope, so it is pinned with it."""
    return tf.Variable(
        lambda: tf.fill(variable.shape, tf.constant(start, variable.dtype)),
        trainable=False,
        name=f"{family}/{variable.op.name}/{name}",
    )


def copies(variable: Variable) -> Sequence[Variable]:
    """One for each replica of this process."""
    return variable.values if isinstance(variable, tf.distribute.DistributedValues) else [variable]


def read(session: Any, variables: Mapping[str, Variable]) -> dict[str, Array]:
    """The first replica's values."""
    return dict(session.run({name: copies(variable)[0] for name, variable in variables.items()}))


def start_at(variable: Variable, eager_variable: Variable) -> None:
    """Has `write` use the other's value in place of the initialiser, whose graph stays small."""
    variable.built_as = eager_variable


def drop_first_values(variables: Iterable[Variable]) -> None:
    """Those that `start_at` kept."""
    for variable in variables:
        with contextlib.suppress(AttributeError):
            del variable.built_as


def write(session: Any, variables: Mapping[str, Variable], values: Mapping[str, Array]) -> None:
    """Gives every variable its value from `values`, or else from its initialiser."""
    unset = {name: x for name, x in variables.items() if name not in values}
    if built := {name: x.built_as for name, x in unset.items() if hasattr(x, "built_as")}:
        with tf.device(HOST.tensorflow_name):
            values = {name: x.numpy() for name, x in built.items()} | dict(values)
    # Feeding an initialiser's input needs no further ops in the graph.
    feed = {
        c.initializer.inputs[1]: x for name, x in values.items() for c in copies(variables[name])
    }
    session.run([copy.initializer for each in variables.values() for copy in copies(each)], feed)


def fill_tables(session: Any) -> None:
    """Those of lookup layers."""
    if initializers := session.graph.get_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS):
        session.run(initializers)


@contextlib.contextmanager
def training_only(network: Network, paths: Collection[str]) -> Iterator[None]:
    """Freezes the other variables, and the layers left with none to train.

    It is a layer's flag that stops batch norm from updating its statistics.
    """
    variables = [v for v in network.trainable_weights if v.path not in paths]
    layers = [
        layer
        for layer in leaf_layers(network)
        if layer.trainable_weights
        and not any(variable.path in paths for variable in layer.trainable_weights)
    ]
    for each in (*layers, *variables):
        each.trainable = False
    try:
        yield
    finally:
        for each in (*layers, *variables):
            each.trainable = True
