"""Finds the op that a script made, from its name in an executed graph."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ....tensorflow_internals import function_graph
from ..user_code import users_line

# What TensorFlow puts between a loop's or a condition's name and those of its ops.
_BRANCH = re.compile(r"^(then|else|body|cond|branch\d+)/_\d+/")
_FOLDED = re.compile(r"/_\d+__cf__\d+$")


@dataclass(frozen=True)
class Declared:
    op: Any
    device: str  # what its own tf.device asks for, or else its caller's

    @property
    def source(self) -> str:
        return users_line(
            (each.filename, each.lineno) for each in reversed(self.op.traceback or [])
        )

    def members(self) -> Iterator["Declared"]:
        """The ops of the functions that it calls."""
        for graph in self._called():
            for op in graph.get_operations():
                yield Declared(op, _asked_by(op) or self.device)

    def member(self, name: str) -> "Declared | None":
        found = (find_declared(x, _BRANCH.sub("", name), self.device) for x in self._called())
        return next(filter(None, found), None)

    def _called(self) -> list[Any]:
        node = self.op.node_def
        named = [f.name for value in node.attr.values() for f in (value.func, *value.list.func)]
        graphs = (function_graph(self.op.graph, name) for name in (node.op, *named) if name)
        return [graph for graph in graphs if graph is not None]


def find_declared(graph: Any, name: str, callers_device: str = "") -> Declared | None:
    """None for an op that TensorFlow's optimizers have added."""
    parts = _FOLDED.sub("", name).split("/")
    for length in range(len(parts), 0, -1):
        try:
            op = graph.get_operation_by_name("/".join(parts[:length]))
        except (KeyError, ValueError):
            continue
        declared = Declared(op, _asked_by(op) or callers_device)
        if length == len(parts):
            return declared
        if inlined := declared.member("/".join(parts[length:])):
            return inlined
    return None


def all_declared(ops: Iterable[Declared]) -> Iterator[Declared]:
    """These, each followed by the ops of the functions that it calls."""
    for each in ops:
        yield each
        yield from all_declared(each.members())


def _asked_by(op: Any) -> str:
    """A variable's initialiser, for one, asks only to be with the variable."""
    for group in () if op.device else op.colocation_groups():
        with contextlib.suppress(KeyError, ValueError):
            if device := op.graph.get_operation_by_name(
                group.decode().removeprefix("loc:@")
            ).device:
                return str(device)
    return str(op.device)
