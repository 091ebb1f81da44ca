"""All that tfrig uses of TensorFlow's private API."""

from typing import Any

from tensorflow.python.client import timeline
from tensorflow.python.framework import function_def_to_graph, kernels


def registered_kernels(op_type: str) -> Any:
    """The op's KernelDefs, for every type of device, present or not."""
    return kernels.get_registered_kernels_for_op(op_type).kernel


def function_body(function_def: Any) -> Any:
    """A function's ops as a GraphDef. What it calls is looked up in the default graph."""
    convert = function_def_to_graph.function_def_to_graph_def
    return convert(function_def, include_library_functions=True)[0]


def timeline_json(step_stats: Any) -> str:
    return str(timeline.Timeline(step_stats).generate_chrome_trace_format(show_dataflow=False))
