"""The tensors that an executed graph copied from one device's memory to another's."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from ...devices.layout import Layout
from ...devices.names import HOST, Device
from ...runs.placement import Transfer
from .names import short_name

SENDS = {"_Send", "_HostSend"}
RECEIVES = {"_Recv", "_HostRecv"}
_PASSING_ON = {"Identity", "Enter", "Exit", "Switch", "Merge", "NextIteration", "LoopCond"}
_TRACED = re.compile(r"__inference_+(.*?)_\d+.*")
_FED = re.compile(r"_arg_(.*)_\d+_\d+")


def read_transfers(run_metadata: Any, layout: Layout) -> list[Transfer]:
    """Sizes are known if the call was traced with `placement_options`."""
    graph = _ExecutedGraph(run_metadata)
    transfers = set()
    for send, receive in graph.crossings():
        source, destination = (_memory_of(node, layout) for node in (send, receive))
        size = graph.size_of(send.input[0])
        if source != destination and size != 0 and not _is_control_edge(graph.input_of(send)):
            name = _readable_name(graph.producer_of(send))
            transfers.add(Transfer(name, source, destination, send.name in graph.in_loops, size))
    return sorted(transfers, key=lambda x: (not x.every_step, -(x.size_bytes or 0), x.tensor))


def _memory_of(node: Any, layout: Layout) -> Device:
    """A GPU's ops keep shapes and the like in the host's memory."""
    device = layout.from_tensorflow_name(node.device)
    return HOST if device.is_gpu and node.op.startswith("_Host") else device


def _readable_name(producer: Any) -> str:
    if "f" in producer.attr:  # a compiled function
        return _TRACED.sub(r"result of \1", producer.attr["f"].func.name)
    return short_name(_FED.sub(r"\1", producer.name))


def _is_control_edge(source: Any) -> bool:
    """One that crosses devices travels as an empty constant."""
    return source.op == "Const" and any(
        side.size == 0 for side in source.attr["value"].tensor.tensor_shape.dim
    )


class _ExecutedGraph:
    """The partitions of one call, joined again."""

    def __init__(self, run_metadata: Any) -> None:
        self._nodes = {x.name: x for graph in run_metadata.partition_graphs for x in graph.node}
        self._sends = {_key_of(x): x for x in self._nodes.values() if x.op in SENDS}
        self._sizes = {
            f"{node.node_name}:{output.slot}": _size_of(output.tensor_description)
            for device in run_metadata.step_stats.dev_stats
            for node in device.node_stats
            for output in node.output
        }
        self.in_loops = self._find_loops()

    def crossings(self) -> Iterator[tuple[Any, Any]]:
        for node in self._nodes.values():
            if node.op in RECEIVES and _key_of(node) in self._sends:
                yield self._sends[_key_of(node)], node

    def input_of(self, node: Any) -> Any:
        if node.op in RECEIVES:
            return self._sends[_key_of(node)]
        return self._nodes[_node_name(node.input[0])]

    def producer_of(self, node: Any) -> Any:
        """The op that computed what `node` passes on."""
        seen = set()
        while node.op in _PASSING_ON | SENDS | RECEIVES and node.name not in seen:
            seen.add(node.name)
            # Of a loop's variable, what the last turn left says more than how it began.
            node = (
                self._nodes[_node_name(node.input[-1])]
                if node.op == "Merge"
                else self.input_of(node)
            )
        return node

    def size_of(self, tensor: str) -> int | None:
        return self._sizes.get(tensor if ":" in tensor else f"{tensor}:0")

    def _find_loops(self) -> set[str]:
        consumers = defaultdict(list)
        for node in self._nodes.values():
            for name in node.input:
                consumers[_node_name(name)].append(node)
        for send, receive in self.crossings():
            consumers[send.name].append(receive)
        depths: dict[str, int] = {}
        waiting = [(node, 0) for node in self._nodes.values() if _is_source(node)]
        while waiting:
            node, depth = waiting.pop()
            if node.name not in depths:
                depths[node.name] = depth = depth + (node.op == "Enter") - (node.op == "Exit")
                waiting += [(each, depth) for each in consumers[node.name]]
        return {name for name, depth in depths.items() if depth}


def _is_source(node: Any) -> bool:
    return not node.input and node.op not in RECEIVES


def _key_of(node: Any) -> bytes:
    return bytes(node.attr["tensor_name"].s)


def _node_name(tensor: str) -> str:
    return tensor.removeprefix("^").partition(":")[0]


def _size_of(description: Any) -> int | None:
    if not description.dtype or not (dtype := tf.as_dtype(description.dtype)).is_numpy_compatible:
        return None
    return int(dtype.size * math.prod(side.size for side in description.shape.dim))
