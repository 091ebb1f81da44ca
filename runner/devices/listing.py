"""Every device that `device=` can name on a machine, and whether a job could use it."""

from dataclasses import dataclass

from .doctor.diagnosis import certain_obstacle, why_no_gpu
from .machine.facts import CardProcess, MachineFacts
from .machine.visibility import visible_slots
from .names import HOST, XLA_CPU, Device


@dataclass(frozen=True)
class ListedDevice:
    device: str  # the value of device=
    tensorflow_name: str
    model: str
    problem: str | None  # why TensorFlow cannot use it
    memory_total_bytes: int | None = None
    memory_free_bytes: int | None = None
    compute_capability: str | None = None
    bus_id: str | None = None
    uuid: str | None = None
    processes: tuple[CardProcess, ...] = ()
    nvidia_smi_index: int | None = None


def list_devices(facts: MachineFacts) -> list[ListedDevice]:
    gpus = [_gpu(facts, index) for index in range(len(visible_slots(facts)))]
    return [_cpu(facts, HOST), *gpus, _cpu(facts, XLA_CPU)]


def _cpu(facts: MachineFacts, device: Device) -> ListedDevice:
    return ListedDevice(
        device.option,
        device.tensorflow_name,
        facts.cpu_model,
        _probe_error(facts, device),
        facts.memory_total_bytes,
        facts.memory_free_bytes,
    )


def _gpu(facts: MachineFacts, index: int) -> ListedDevice:
    device, slot = Device("gpu", index), visible_slots(facts)[index]
    problem = _probe_error(facts, device)
    if certain_obstacle(facts, index) or (problem and facts.probe_of(device.option)):
        problem = why_no_gpu(facts, index).cause
    if (card := slot.card) is None:
        return ListedDevice(device.option, device.tensorflow_name, "unknown", problem)
    return ListedDevice(
        device.option,
        device.tensorflow_name,
        card.name,
        problem,
        card.memory_total_bytes,
        card.memory_free_bytes,
        ".".join(map(str, card.compute_capability or ())) or None,
        card.bus_id,
        card.uuid,
        card.processes,
        card.index,
    )


def _probe_error(facts: MachineFacts, device: Device) -> str | None:
    for probe in facts.probes:
        if probe.failed == "import":
            return f"TensorFlow does not import: {probe.error}"
        if probe.failed and probe.device == device.option:
            return f"TensorFlow does not find {probe.device}: {probe.error}"
    return None
