"""Reads the placement of one call of a script. Its requests are in its code, not in the config."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from ....devices.names import HOST, Device
from ....runs.placement import PlacedOp
from ...placement.names import short_name
from ...placement.reader import PLUMBING, PlacementReader
from ..devices import ScriptDevices
from ..host_ops import belongs_on_host
from .declared import Declared, find_declared

PASSING_ON = PLUMBING | {
    *("RefEnter", "RefExit", "RefSwitch", "RefMerge", "RefNextIteration", "RefIdentity"),
    *("PlaceholderWithDefault", "_EagerConst", "DestroyResourceOp", "DisableCopyOnRead"),
}
_VARIABLES = {"Variable", "VariableV2", "VarHandleOp"}


class CallReader(PlacementReader):
    def __init__(
        self,
        graph: Any,
        devices: ScriptDevices,
        cluster_dumps: Path,
        *,
        callers_device: str = "",
        is_input: bool = False,
    ) -> None:
        super().__init__(graph, devices.layout, devices.missing, cluster_dumps)
        self._pinned_to = devices.layout.pinned_to
        self._callers_device, self._is_input = callers_device, is_input

    def placed(self, node: Any, actual: Device, asked_for: str, inside: str) -> PlacedOp:
        """`asked_for` is the device as the script has spelt it."""
        name, main = short_name(node.name), self._layout.main
        if self._is_input or belongs_on_host(node.op, node.name):
            return PlacedOp(name, node.op, HOST, actual, "input", inside)
        # Of several devices, any will do for an op that names none.
        unpinned = actual if actual in self._layout.replicas else main
        requested = self._pinned_to(asked_for) or unpinned
        op = PlacedOp(name, node.op, requested, actual, "compute", inside)
        op = replace(op, asked_in_code=requested != main)
        # TensorFlow keeps counters on the host, which is no fallback.
        if node.op in _VARIABLES and (dtype := tf.as_dtype(node.attr["dtype"].type)).is_floating:
            size = math.prod(max(side.size, 0) for side in node.attr["shape"].shape.dim)
            op = replace(op, role="variable", size_bytes=size * dtype.size)
        return replace(op, reason=self._why_moved(node, op)) if op.moved else op

    def _expand(self, node: Any, actual: Device, inside: str) -> Iterator[PlacedOp]:
        if node.op == "Const" or node.op not in PASSING_ON:
            declared = find_declared(self._graph, node.name, self._callers_device)
            yield from self._expand_declared(node, declared, actual, inside)

    def _expand_declared(
        self, node: Any, declared: Declared | None, actual: Device, inside: str
    ) -> Iterator[PlacedOp]:
        # What depends only on constants is computed once, by the processor, and on no GPU.
        if node.op == "Const" and declared and actual.kind == "cpu" and not inside:
            node, inside = declared.op.node_def, "constant folding"
        if node.op in PASSING_ON:
            return
        if "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b:
            inside = "XLA"
        is_whole = declared is None or belongs_on_host(node.op)
        members = [] if is_whole or declared is None else list(declared.members())
        for member in members:
            yield from self._expand_declared(member.op.node_def, member, actual, inside or node.op)
        if not members:
            # An op that an optimizer has added goes with those that it stands for.
            asked_for = declared.device if declared else self._asked_by_added(node)
            op = self.placed(node, actual, asked_for, inside)
            is_of_note = op.role != "input" and (op.moved or op.asked_in_code)
            yield replace(op, source=declared.source) if declared and is_of_note else op

    def _asked_by_added(self, node: Any) -> str:
        return "" if self._layout.main in self._missing else str(node.device)
