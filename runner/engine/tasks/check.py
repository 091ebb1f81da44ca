"""Builds a job's graphs without training, to find what only TensorFlow can."""

import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from ...devices.absence import why_absent
from ...devices.layout import Layout
from ...jobs.messages import JobRequest, Outcome, Send
from ..failures import reporting_failure
from ..job_context import load_model_and_data
from ..placement import kernels
from ..session import options
from ..training.trainer import Trainer


@reporting_failure
def check(request: JobRequest, send: Send) -> Outcome:
    """Its summary has the absent devices with their causes, and the ops that lack a kernel."""
    with tempfile.TemporaryDirectory(prefix="tfrig-") as cluster_dumps:
        distribution = options.open_session(request, Path(cluster_dumps), send)
    session = distribution.session
    missing = options.missing_devices(request, session)
    options.choose_precision(request, request.layout.main)
    model, data = load_model_and_data(request, send)
    trainer = Trainer(request, distribution, model, data)
    summary = {
        "absent": {device.option: why_absent(device, request.facts).cause for device in missing},
        "steps": trainer.plan.total_steps,
        **_kernel_findings(session.graph.as_graph_def(), trainer.layout),
    }
    return Outcome("finished", summary=summary)


def _kernel_findings(graph_def: Any, layout: Layout) -> dict[str, Any]:
    if any(device.is_gpu for device in layout.devices) and not kernels.registers_gpu_kernels():
        return {"ops_checked": 0, "without_kernel": []}
    nodes = list(kernels.model_nodes(graph_def))
    counts: Counter[tuple[str, str]] = Counter()
    examples: dict[tuple[str, str], str] = {}
    for node in nodes:
        device = layout.requested_for(node.name)
        if not kernels.has_kernel(node, device.kind):
            key = kernels.describe(node), device.option
            counts[key] += 1
            examples[key] = min(examples.get(key, node.name), node.name)
    without_kernel = [
        {"op": op, "device": device, "count": count, "example": examples[op, device]}
        for (op, device), count in sorted(counts.items())
    ]
    return {"ops_checked": len(nodes), "without_kernel": without_kernel}
