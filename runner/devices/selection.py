"""From a requested device to the card that a job may see."""

from dataclasses import dataclass

from .doctor.diagnosis import Finding, certain_obstacle, why_no_gpu
from .doctor.machine_causes import driver_mismatch, full_card
from .machine.facts import Card, MachineFacts
from .machine.visibility import slot_of, visible_slots
from .names import AUTO, HOST, Device, parse_device

# Not the empty string, which Windows takes for "unset".
_NO_CARDS = "-1"


@dataclass(frozen=True)
class Assignment:
    """One requested device, and the environment that shows a job that card and no other."""

    device: Device  # in the user's numbering
    card: Card | None  # None for a CPU, an absent GPU, or one that NVML cannot describe
    environment: dict[str, str]
    missing: Finding | None = None  # why it is already certain that the device cannot be used
    note: str = ""  # why `auto` passed over cards


def assign(request: str, facts: MachineFacts) -> Assignment:
    """`request` is one device or "auto"."""
    device, note = _choose(facts) if request == AUTO else (parse_device(request), "")
    slot = slot_of(facts, device.index) if device.is_gpu else None
    missing = certain_obstacle(facts, device.index) if device.is_gpu else None
    environment = {
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
        "CUDA_VISIBLE_DEVICES": slot.entry if slot and not missing else _NO_CARDS,
    }
    return Assignment(device, slot.card if slot else None, environment, missing, note)


def auto_candidates(facts: MachineFacts) -> list[Device]:
    """The cards that `auto` would use, in order, or else the CPU."""
    return [gpu for gpu, objection in _objections(facts).items() if not objection] or [HOST]


def _choose(facts: MachineFacts) -> tuple[Device, str]:
    objections = _objections(facts)
    if not objections and (facts.cards or facts.nvidia_pci_cards):
        return HOST, why_no_gpu(facts, 0).cause
    chosen, reasons = HOST, []
    for gpu, objection in objections.items():
        if not objection:
            chosen = gpu
            break
        reasons.append(objection.cause)
    return chosen, " ".join(dict.fromkeys(reasons))


def _objections(facts: MachineFacts) -> dict[Device, Finding | None]:
    return {
        Device("gpu", index): certain_obstacle(facts, index)
        or (full_card(slot.card, index) if slot.card else driver_mismatch(facts))
        for index, slot in enumerate(visible_slots(facts))
    }
