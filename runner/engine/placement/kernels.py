"""What TensorFlow's kernel registry says of an op. It lists GPU kernels even with no GPU."""

import functools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from ...devices.layout import INPUT_SCOPE
from ...scopes import in_scope
from ...tensorflow_internals import registered_kernels

_REGISTRY_NAMES = {"cpu": {"CPU"}, "gpu": {"GPU"}, "xla_cpu": {"XLA_CPU", "XLA_CPU_JIT"}}


def has_kernel(node: Any, device_kind: str) -> bool:
    """`node` is a NodeDef. A DEFAULT kernel runs on any device."""
    wanted = _REGISTRY_NAMES.get(device_kind, set()) | {"DEFAULT"}
    return any(
        kernel.device_type in wanted and all(_meets(node, each) for each in kernel.constraint)
        for kernel in _kernels_of(node.op)
    )


def registers_gpu_kernels() -> bool:
    return any(kernel.device_type == "GPU" for kernel in _kernels_of("MatMul"))


def describe(node: Any) -> str:
    """Such as "AsString (float32)"."""
    dtypes = [tf.as_dtype(v.type).name for _, v in sorted(node.attr.items()) if v.HasField("type")]
    return f"{node.op} ({', '.join(dict.fromkeys(dtypes))})" if dtypes else str(node.op)


def model_nodes(graph_def: Any) -> Iterator[Any]:
    """Every op of a graph and of the functions that it calls, but for the input pipeline's."""
    library = {each.signature.name: each for each in graph_def.library.function}
    pending, seen = list(graph_def.node), set()
    while pending:
        node = pending.pop()
        if in_scope(node.name, INPUT_SCOPE):
            continue
        if node.op not in library:
            yield node
        for name in called_functions(node, library):
            if name not in seen:
                seen.add(name)
                pending += library[name].node_def


def called_functions(node: Any, library: Any) -> list[str]:
    named = [f.name for value in node.attr.values() for f in (value.func, *value.list.func)]
    return [name for name in (node.op, *named) if name in library]


@functools.cache
def _kernels_of(op_type: str) -> Any:
    return registered_kernels(op_type)


def _meets(node: Any, constraint: Any) -> bool:
    if constraint.name not in node.attr:
        return True
    value, allowed = node.attr[constraint.name], constraint.allowed_values.list.type
    used = [value.type] if value.HasField("type") else value.list.type
    return not allowed or all(dtype in allowed for dtype in used)
