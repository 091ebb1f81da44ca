"""Per-op times and a timeline, from a fully traced call."""

from collections import Counter
from typing import Any

from ...runs.placement import OpTime, Placement
from ...tensorflow_internals import timeline_json
from .names import short_name


def op_times(run_metadata: Any, placement: Placement, steps: int) -> list[OpTime]:
    """Slowest first. On a GPU, an op's time is that of its kernels, not of launching them."""
    by_source: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
    for device in run_metadata.step_stats.dev_stats:
        is_kernels = device.device.endswith("/stream:all")
        if is_kernels or device.device.startswith("/job:"):
            for node in device.node_stats:
                name = short_name(node.node_name.partition(":")[0])
                by_source[is_kernels][name] += node.all_end_rel_micros
    microseconds = {**by_source[False], **by_source[True]}
    times = {
        op.name: OpTime(op.name, op.type, str(op.actual), microseconds[op.name] / steps)
        for op in placement.ops
        if op.name in microseconds
    }
    return sorted(times.values(), key=lambda each: -each.microseconds)


def chrome_trace(run_metadata: Any) -> str:
    """The JSON that Perfetto and chrome://tracing open."""
    return timeline_json(run_metadata.step_stats)
