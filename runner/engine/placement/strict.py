"""Makes `allow_soft_placement: false` hold inside functions.

A Session applies it to the graph's own ops only. It places a function's ops softly whatever it was
told, and the whole training step is a function.
"""

import copy

import tensorflow as tf

from ...devices.layout import INPUT_SCOPE
from ...scopes import in_scope
from ...tensorflow_internals import function_body
from ..session.distribution import Distribution
from . import kernels


def enforce_placement(distribution: Distribution) -> None:
    """Has TensorFlow place each function's ops as a graph of their own, and raise its own error."""
    session, proto = distribution.session, copy.deepcopy(distribution.config_proto)
    if proto.allow_soft_placement:
        return
    graph_def = session.graph.as_graph_def()
    library = {each.signature.name: each for each in graph_def.library.function}
    nodes = kernels.model_nodes(graph_def)
    called = {name for node in nodes for name in kernels.called_functions(node, library)}
    proto.log_device_placement = False
    for name in sorted(called):
        with session.graph.as_default():
            body = function_body(library[name])
        for node in body.node:
            # Arguments and iterators name companions that are outside the function.
            if node.op == "Placeholder" or in_scope(node.name, INPUT_SCOPE):
                node.attr.pop("_class", None)
        with tf.Graph().as_default():
            tf.import_graph_def(body, name="")
            with tf.compat.v1.Session(session.sess_str, config=proto) as trial:
                trial.run(tf.no_op())  # runs nothing, but places everything
