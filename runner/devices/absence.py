"""What to say when a requested device is not there."""

from collections.abc import Sequence

from ..errors import RequestError
from ..invocation import command_line
from .doctor.diagnosis import why_no_gpu
from .doctor.finding import Finding
from .layout import Layout
from .listing import list_devices
from .machine.facts import MachineFacts
from .names import HOST, Device


def why_absent(device: Device, facts: MachineFacts) -> Finding:
    if device.is_gpu:
        return why_no_gpu(facts, device.index)
    return Finding("absent", f"TensorFlow offers no {device.option} here.", "Use device=cpu.")


def fallback_warning(device: Device, finding: Finding) -> str:
    return (
        f"{device.option} is not available, so its work goes where TensorFlow puts it.\n"
        f"{finding.cause}"
    )


def refusal(
    device: Device, finding: Finding, layout: Layout, facts: MachineFacts, command: Sequence[str]
) -> RequestError:
    present = [each for each in list_devices(facts) if each.device != device.option]
    names = ", ".join(f"{each.device} ({each.model})" for each in present if not each.problem)
    # Only the CPU is certain: whatever kept TensorFlow from one GPU may keep it from the others.
    changes = {"device": "cpu"} if device in layout.replicas else {}
    for scope, pinned in layout.pins.items():
        if pinned == device:
            changes[f"device.pin.{scope.replace('/', '.')}"] = HOST.option
    kept = [
        word
        for word in command
        if word.partition("=")[0].lstrip("+").replace("/", ".").removesuffix(".name") not in changes
    ]
    working = command_line(*kept, *(f"{key}={value}" for key, value in changes.items()))
    return RequestError(
        f"{device.option} is not available, and this run may not fall back.\n{finding.cause}",
        f"Devices here: {names}.\nThis works: {working}",
    )
