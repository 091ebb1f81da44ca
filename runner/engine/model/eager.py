"""Networks are built eagerly, and then moved into the Session's graph.

In a graph, Keras's ways to set weights and vocabularies raise nothing and do nothing.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from ...contract import Network, Tensor
from ...devices.names import HOST
from ...errors import RequestError
from ...tensorflow_internals import comparing_elementwise, converting_eager_tensors, eager_mode
from ..input.feeds import on_host
from ..keras_internals import all_layers, noting_assignments, replace_value
from .variables import start_at

# Only a CPU has kernels for strings and for tables, so these count as input.
_HOST_LAYERS = (
    *(keras.layers.TextVectorization, keras.layers.StringLookup, keras.layers.IntegerLookup),
    *(keras.layers.Hashing, keras.layers.HashedCrossing),
)


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """On the CPU. Open the Session first: the first eager op fixes the options of every GPU."""
    with contextlib.ExitStack() as stack:
        if not tf.executing_eagerly():
            # A graph of its own hides the other's devices and its distribution strategy.
            stack.enter_context(tf.Graph().as_default())
            stack.enter_context(eager_mode())
        stack.enter_context(tf.device(HOST.tensorflow_name))
        stack.enter_context(noting_assignments())
        yield


def into_graph(network: Network) -> Network:
    """Gives the network variables and tables of the default graph, with the values it has now."""
    for variable in network.variables:
        replace_value(variable, _graph_variable(variable))
    for layer in all_layers(network):
        for name, value in list(vars(layer).items()):
            if isinstance(value, tf.lookup.StaticHashTable):
                vars(layer)[name] = _graph_table(value)
        if isinstance(layer, _HOST_LAYERS):
            vars(layer)["call"] = functools.partial(_call_on_host, layer.call)
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # or it would go on using a copy of its variables' first values
    return network


@contextlib.contextmanager
def as_in_fit() -> Iterator[None]:
    """Within it, a model's code means in a Session's graph what it means in Keras's `fit`.

    The tensors that it computed while it was built are constants, and `==` compares values.
    """
    with converting_eager_tensors(_constant), comparing_elementwise():
        yield


def without_cudnn(network: Network) -> None:
    """In a process that sees a GPU, recurrent layers choose ops that no CPU has."""
    for layer in all_layers(network):
        if hasattr(layer, "use_cudnn"):
            layer.use_cudnn = False


def _graph_variable(variable: Any) -> Any:
    built = variable.value
    moved = tf.Variable(
        lambda: tf.zeros(built.shape, built.dtype),
        name=variable.path,
        trainable=built.trainable,
        aggregation=built.aggregation,
        synchronization=built.synchronization,
    )
    start_at(moved, built)
    return moved


def _graph_table(table: Any) -> Any:
    with eagerly():
        keys, values, default = (x.numpy() for x in (*table.export(), table.default_value))
    with on_host():
        content = tf.lookup.KeyValueTensorInitializer(
            keys, values, table.key_dtype, table.value_dtype
        )
        moved = tf.lookup.StaticHashTable(content, default)
    moved.built_as = table  # a Dataset may use it too, and it goes with its last reference
    return moved


def _call_on_host(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    with on_host():
        return call(*arguments, **keywords)


def _constant(tensor: Tensor) -> Tensor:
    if tensor.dtype in (tf.resource, tf.variant):
        raise RequestError(
            "The model uses a variable or a table that none of its layers holds.",
            "Make variables with add_weight, keep layers and seed generators in attributes, and "
            "use StringLookup or IntegerLookup for tables.",
        )
    return tf.constant(tensor.numpy(), tensor.dtype)
