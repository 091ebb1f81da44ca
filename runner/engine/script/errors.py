"""Says in a few lines why a script failed. Its own traceback has been printed already."""

import re
import traceback
from typing import Any

from ...devices.absence import why_absent
from ...devices.names import HOST, Device
from ...errors import JobError, RequestError, TfrigError
from ...invocation import short_path
from ...jobs.messages import JobRequest
from .devices import ScriptDevices, SurplusGpu
from .tf1.gone import explain_absence
from .user_code import users_line
from .watching.declared import Declared, all_declared, find_declared

_UNPLACED = re.compile(r"Cannot assign a device for operation '?([^\s']+?)'?: ")
_ABSENT = re.compile(
    r"explicitly assigned to (\S+) but|Could not satisfy device specification '(\S+?)'"
    r"|(/job:\S+) unknown device|any devices for spec (\S+)"
)
_LONGEST = 500
_FOR_KERAS_2 = (
    "Keras 3 refused that. If the script was written for Keras 2, install the extra tf1, and set "
    "TF_USE_LEGACY_KERAS=1 before the command."
)


def explain_failure(
    error: BaseException, request: JobRequest, devices: ScriptDevices, graph: Any, *, is_v1: bool
) -> TfrigError:
    """`graph` is the one that the script last tried to run."""
    assert request.config.script is not None
    script = short_path(request.config.script.file)
    if isinstance(error, SystemExit):
        how = f"with code {error.code}" if isinstance(error.code, int) else f"with: {error.code}"
        return JobError(f"{script} exited {how}")
    frames = reversed(traceback.extract_tb(error.__traceback__))
    lines = [(frame.filename, frame.lineno or 0) for frame in frames]
    if isinstance(error, SyntaxError):
        lines.insert(0, (error.filename or "", error.lineno or 0))
    line, message = users_line(lines) or script, str(getattr(error, "message", error))
    if absence := explain_absence(error, is_v1=is_v1):
        return JobError(f"{line} uses {absence[0]}.", absence[1])
    if not request.config.session.allow_soft_placement and (
        pin := _pin_at_fault(message, graph, devices)
    ):
        source, op, device = pin
        return unmet_pin(source or line, op, device, request, devices)
    summary = " ".join(message.split())[:_LONGEST]
    is_keras_3s = "/keras/src/" in lines[0][0] if lines else False
    return JobError(
        f"{line} raised {type(error).__name__}{': ' if summary else ''}{summary}",
        _FOR_KERAS_2 if is_keras_3s and isinstance(error, ValueError | TypeError) else "",
    )


def unmet_pin(
    line: str, op: str, device: Device, request: JobRequest, devices: ScriptDevices
) -> RequestError:
    remedy = "Without session=strict, TensorFlow moves such ops and the report lists them."
    if device in (HOST, *devices.layout.devices) and device not in devices.missing:
        return RequestError(f"{line} pins {op} to {device}, where it cannot run.", remedy)
    given = "+".join(each.option for each in devices.layout.devices)
    cause = f"This run has only {given}, and the script counts its GPUs from /gpu:0."
    if not device.is_gpu:
        cause = f"This run has only {given}: add +{device.option} to device=."
    elif not isinstance(device, SurplusGpu):
        finding = why_absent(device, request.facts)
        cause = cause if finding.code == "unexplained" else f"{finding.cause} {finding.fix}"
    return RequestError(f"{line} pins {op} to {device}, which is not available.\n{cause}", remedy)


def _pin_at_fault(
    message: str, graph: Any, devices: ScriptDevices
) -> tuple[str, str, Device] | None:
    """The line that made the op, the op, and its device. An eager op's error has only the last."""
    named, absent = _UNPLACED.search(message), _ABSENT.search(message)
    pinned_to = devices.layout.pinned_to
    declared = find_declared(graph, named[1]) if named and graph is not None else None
    device = pinned_to(
        declared.device if declared else "".join(absent.groups("")) if absent else ""
    )
    if device is None:
        return None
    if not declared and graph is not None and (named or "__inference" in message):
        ops = all_declared(Declared(op, op.device) for op in graph.get_operations())
        declared = next((each for each in ops if pinned_to(each.op.device) == device), None)
    return (declared.source, declared.op.name, device) if declared else ("", "an op", device)
