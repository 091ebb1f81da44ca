"""Reads a Placement from the graph that a Session really executed.

An op's `device` is only the request. The outcome is in the partition graphs, where loops are
already unfolded into their ops, but a compiled function or an XLA cluster is still one node.
"""

import functools
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from ...devices.layout import ALL_REDUCE_SCOPE, INPUT_SCOPE, Layout
from ...devices.names import Device
from ...runs.placement import PlacedOp, Placement, Transfer
from ...scopes import in_scope
from . import kernels

_SENDS = {"_Send", "_HostSend"}
# They pass values along and compute nothing. Counting them would only dilute the share of ops.
_PLUMBING = _SENDS | {
    *("_Recv", "_HostRecv", "_Arg", "_Retval", "_DeviceArg", "_DeviceRetval", "Placeholder"),
    *("Const", "HostConst", "Identity", "IdentityN", "NoOp", "ControlTrigger"),
    *("Enter", "Exit", "Switch", "_SwitchN", "Merge", "NextIteration", "LoopCond"),
    *("_XlaCompile", "_XlaMerge", "_XlaRun"),
}
_CALL_SCOPES = re.compile(r"(Stateful)?PartitionedCall(_\d+)?/|while(_\d+)?/(body|cond)/_\d+/")


class PlacementReader:
    def __init__(
        self, graph: Any, layout: Layout, missing: Collection[Device], cluster_dumps: Path
    ) -> None:
        self._graph, self._layout, self._missing = graph, layout, missing
        self._cluster_dumps = cluster_dumps

    def read(self, run_metadata: Any) -> Placement:
        nodes = [node for graph in run_metadata.partition_graphs for node in graph.node]
        ops = [op for node in nodes for op in self._ops_of(node)]
        transfers = [self._transfer(node) for node in nodes if node.op in _SENDS]
        carrying_data = {each for each in transfers if "ControlEdges" not in each.tensor}
        return Placement(
            sorted(ops, key=lambda op: op.name), sorted(carrying_data, key=lambda t: t.tensor)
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
        if node.op in _PLUMBING:
            return
        is_call = any(value.HasField("func") or value.list.func for value in node.attr.values())
        functions = kernels.called_functions(node, self._library) if is_call else []
        if not functions:
            yield self._placed(node, actual, inside)
        for name in functions:
            compiled = "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b
            for member in self._library[name].node_def:
                yield from self._expand(member, actual, inside or ("XLA" if compiled else node.op))

    def _placed(self, node: Any, actual: Device, inside: str) -> PlacedOp:
        name = short_name(node.name)
        op = PlacedOp(name, node.op, self._layout.requested_for(name), actual, "compute", inside)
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
        if not kernels.has_kernel(node, op.requested.kind):
            return f"{kernels.describe(node)} has no kernel for {op.requested.kind}"
        return "the model's code puts it there, or TensorFlow keeps it with a variable or an op"

    def _transfer(self, send: Any) -> Transfer:
        source, destination = (
            self._layout.from_tensorflow_name(send.attr[end].s.decode())
            for end in ("send_device", "recv_device")
        )
        tensor = re.sub(r"^edge_\d+_", "", send.attr["tensor_name"].s.decode())
        return Transfer(short_name(tensor), source, destination, every_step="while/" in tensor)

    @functools.cached_property
    def _library(self) -> dict[str, Any]:
        return {each.signature.name: each for each in self._graph.as_graph_def().library.function}

    @functools.cached_property
    def _clusters(self) -> dict[str, list[Any]]:
        clusters: dict[str, list[Any]] = {}
        for path in self._cluster_dumps.glob("mark_for_compilation*.pb"):
            if "annotated" not in path.name:
                for node in tf.compat.v1.GraphDef.FromString(path.read_bytes()).node:
                    if "_XlaCluster" in node.attr:
                        clusters.setdefault(node.attr["_XlaCluster"].s.decode(), []).append(node)
        return clusters


def short_name(node_name: str) -> str:
    """Without the scopes that TensorFlow adds when it unfolds calls and loops."""
    return _CALL_SCOPES.sub("", node_name)
