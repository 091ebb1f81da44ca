"""Reads a Placement from the graph that a Session really executed.

An op's `device` is only the request. The outcome is in the partition graphs, where loops are
already unfolded into their ops, but a compiled function or an XLA cluster is still one node.
"""

import functools
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from ...devices.layout import ALL_REDUCE_SCOPE, INPUT_SCOPE, Layout
from ...devices.names import HOST, Device
from ...runs.placement import PlacedOp, Placement
from ...scopes import in_scope
from . import kernels
from .names import short_name
from .transfers import RECEIVES, SENDS, read_transfers

# They pass values along and compute nothing. Counting them would only dilute the share of ops.
PLUMBING = (
    SENDS
    | RECEIVES
    | {
        *("_Arg", "_Retval", "_DeviceArg", "_DeviceRetval", "Placeholder"),
        *("Const", "HostConst", "Identity", "IdentityN", "NoOp", "ControlTrigger"),
        *("Enter", "Exit", "Switch", "_SwitchN", "Merge", "NextIteration", "LoopCond"),
        *("_XlaCompile", "_XlaMerge", "_XlaRun"),
    }
)


def placement_options(layout: Layout) -> Any:
    """The RunOptions of a call whose placement is to be read."""
    options = tf.compat.v1.RunOptions(output_partition_graphs=True)
    if layout.devices != [HOST]:
        options.trace_level = options.SOFTWARE_TRACE  # for the sizes of what is copied
    return options


class PlacementReader:
    def __init__(
        self, graph: Any, layout: Layout, missing: Collection[Device], cluster_dumps: Path
    ) -> None:
        self._graph, self._layout, self._missing = graph, layout, missing
        self._cluster_dumps = cluster_dumps

    def read(self, run_metadata: Any) -> Placement:
        nodes = [node for graph in run_metadata.partition_graphs for node in graph.node]
        ops = [op for node in nodes for op in self._ops_of(node)]
        return Placement(
            sorted(ops, key=lambda op: op.name), read_transfers(run_metadata, self._layout)
        )

    def _ops_of(self, node: Any) -> Iterator[PlacedOp]:
        actual = self._layout.from_tensorflow_name(node.device)
        if node.op == "_XlaCompile":
            cluster = node.attr["function"].func.name
            if cluster not in self._clusters:
                yield self._placed(node, actual, "")
            for member in self._clusters.get(cluster, []):
                yield from self._expand(member, actual, cluster)
        # A cluster also gets a call, to fall back on until it is compiled.
        elif not node.name.endswith("/stateful_partitioned_call"):
            yield from self._expand(node, actual, "")

    def _expand(self, node: Any, actual: Device, inside: str) -> Iterator[PlacedOp]:
        if node.op in PLUMBING:
            return
        functions = kernels.called_functions(node, self._library) if _is_call(node) else []
        if not functions:
            yield self._placed(node, actual, inside)
        for name in functions:
            compiled = "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b
            for member in self._library[name].node_def:
                yield from self._expand(member, actual, inside or ("XLA" if compiled else node.op))

    def _placed(self, node: Any, actual: Device, inside: str) -> PlacedOp:
        name = short_name(node.name)
        op = PlacedOp(name, node.op, self._layout.requested_for(name), actual, "compute", inside)
        if name in self._asked_in_code:
            op = replace(op, requested=self._asked_in_code[name], asked_in_code=True)
        if in_scope(name, INPUT_SCOPE):
            op = replace(op, role="input")
        elif in_scope(name, ALL_REDUCE_SCOPE) and actual in self._layout.replicas:
            op = replace(op, requested=actual)
        elif node.op == "VarHandleOp":
            size = math.prod(dimension.size for dimension in node.attr["shape"].shape.dim)
            size_bytes = size * tf.as_dtype(node.attr["dtype"].type).size
            op = replace(op, role="variable", size_bytes=size_bytes)
        return replace(op, reason=self._why_moved(node, op)) if op.moved else op

    def _why_moved(self, node: Any, op: PlacedOp) -> str:
        if op.requested in self._missing:
            return f"{op.requested} is not available"
        if op.asked_in_code and op.requested not in [HOST, *self._layout.devices]:
            return f"its own tf.device asks for {op.requested}, which this job does not have"
        if op.asked_in_code and op.inside == "XLA":
            return "XLA compiles a function for one device, whatever its ops ask for"
        if not kernels.has_kernel(node, op.requested.kind):
            return f"{kernels.describe(node)} has no kernel for {op.requested.kind}"
        return "TensorFlow keeps it with a variable or with another op"

    @functools.cached_property
    def _graph_def(self) -> Any:
        return self._graph.as_graph_def()

    @functools.cached_property
    def _library(self) -> dict[str, Any]:
        return {each.signature.name: each for each in self._graph_def.library.function}

    @functools.cached_property
    def _asked_in_code(self) -> dict[str, Device]:
        """By op, where its own tf.device asks for another device than the config does."""
        layout, asked = self._layout, {}
        for name, node in self._declared(self._graph_def.node, ""):
            if (device := self._device_named(node.device)) is None:
                continue
            is_a_replicas = len(layout.replicas) > 1 and device in layout.replicas
            if device != layout.requested_for(name) and not is_a_replicas:
                asked[name] = asked[short_name(node.name)] = device
        return asked

    def _declared(self, nodes: Iterable[Any], scope: str) -> Iterator[tuple[str, Any]]:
        """Every op, also within functions, under the name that it has once they are inlined."""
        for node in nodes:
            yield short_name(scope + node.name), node
            if _is_call(node) and not in_scope(node.name, INPUT_SCOPE):
                inner = f"{scope}{node.name}/" + ("body/_0/" if "While" in node.op else "")
                for function in kernels.called_functions(node, self._library):
                    yield from self._declared(self._library[function].node_def, inner)

    def _device_named(self, spelling: str) -> Device | None:
        spec = tf.DeviceSpec.from_string(spelling)
        if not spec.device_type:
            return None
        device = Device(spec.device_type.lower(), spec.device_index or 0)
        own = {self._layout.tensorflow_name(each): each for each in self._layout.devices}
        return own.get(device.tensorflow_name, device)

    @functools.cached_property
    def _clusters(self) -> dict[str, list[Any]]:
        clusters: dict[str, list[Any]] = {}
        for path in self._cluster_dumps.glob("mark_for_compilation*.pb"):
            if "annotated" not in path.name:
                for node in tf.compat.v1.GraphDef.FromString(path.read_bytes()).node:
                    if "_XlaCluster" in node.attr:
                        clusters.setdefault(node.attr["_XlaCluster"].s.decode(), []).append(node)
        return clusters


def _is_call(node: Any) -> bool:
    return any(value.HasField("func") or value.list.func for value in node.attr.values())
