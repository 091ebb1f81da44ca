"""Sees each eager op. One row stands for all of a type that asked for and got the same device."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tensorflow as tf

from .... import tensorflow_internals
from ....devices.names import HOST
from ....runs.placement import PlacedOp
from ..channel import Channel
from ..devices import ScriptDevices
from ..host_ops import belongs_on_host, works_on_host
from ..user_code import callers, is_the_users, users_line
from .reader import PASSING_ON, CallReader
from .seen import Seen


def is_host_work() -> bool:
    """Whether the script's current call is into a library that reads, saves or reports."""
    files = (file for file, _ in callers())
    return any(map(works_on_host, itertools.takewhile(lambda x: not is_the_users(x), files)))


class EagerWatcher:
    def __init__(
        self,
        devices: ScriptDevices,
        seen: Seen,
        channel: Channel,
        check: Callable[[Sequence[PlacedOp]], None],
    ) -> None:
        self._devices, self._seen, self._channel, self._check = devices, seen, channel, check
        self._ignored = set[str | bytes]()
        self._known: set[tuple[str | bytes, str, str]] = set()
        self._variable_numbers = itertools.count()

    def watch_this_thread(self) -> None:
        tensorflow_internals.watch_eager_ops(self._executed)

    def _executed(
        self,
        op_type: str | bytes,
        inputs: Sequence[Any],
        attributes: Sequence[Any] | None,
        outputs: Sequence[Any],
        op_name: object = None,
        graph: object = None,
    ) -> None:
        if op_type in self._ignored or graph is not None:
            return
        # An op without results updates a variable, and runs where that is.
        device = outputs[0].device if outputs else getattr(inputs and inputs[0], "device", "")
        key = op_type, tensorflow_internals.eager_device(), device
        if key not in self._known and not self._channel.is_in_a_fork:
            flat = attributes or ()
            self._record(key, inputs, dict(zip(flat[::2], flat[1::2], strict=True)))

    def _record(
        self, key: tuple[str | bytes, str, str], inputs: Sequence[Any], attributes: dict[str, Any]
    ) -> None:
        op_type, asked_for, device = tf.compat.as_str(key[0]), *key[1:]
        if op_type in PASSING_ON or not tensorflow_internals.is_op(op_type):
            self._ignored.add(key[0])
            return
        if belongs_on_host(op_type):
            self._ignored.add(key[0])
            device = device or HOST.tensorflow_name
        elif not device or is_host_work():  # the same op may yet come from the script itself
            return
        node = tf.compat.v1.NodeDef(name=f"eager/{op_type}", op=op_type)
        for name in attributes.keys() & {"T", "dtype"}:
            if isinstance(attributes[name], int | tf.DType):
                node.attr[name].type = tf.as_dtype(attributes[name]).as_datatype_enum
        if op_type == "VarHandleOp":
            name = tf.compat.as_str(attributes.get("debug_name") or "Variable").rstrip("/")
            node.name = f"{name}:{next(self._variable_numbers)}"
            node.attr["shape"].shape.CopyFrom(tf.TensorShape(attributes["shape"]).as_proto())
        else:
            self._known.add(key)
        is_on_a_variable = getattr(inputs and inputs[0], "dtype", None) is tf.resource
        if is_on_a_variable and not self._devices.missing:  # whose own row says if it has moved
            asked_for = device
        actual = self._devices.layout.from_tensorflow_name(device)
        op = CallReader(None, self._devices, Path()).placed(node, actual, asked_for, "eager")
        op = replace(op, source=users_line(callers()))
        self._seen.add([op])
        self._check([op])
