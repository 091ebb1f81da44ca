"""Which card is `gpuN`: nvidia-smi's numbering within CUDA_VISIBLE_DEVICES, never widened."""

import re
from dataclasses import dataclass

from .facts import Card, MachineFacts


@dataclass(frozen=True)
class Slot:
    """One `gpuN`. It has no card where only CUDA can tell what is there: MIG, or no NVML."""

    entry: str  # the value of CUDA_VISIBLE_DEVICES that shows this alone
    card: Card | None = None


def visible_slots(facts: MachineFacts) -> list[Slot]:
    """Position N is the user's `gpuN`."""
    if facts.cuda_visible_devices is None:
        if only_cuda_knows(facts):
            return [Slot(str(index)) for index in range(facts.nvidia_pci_cards or 1)]
        return [Slot(card.uuid, card) for card in facts.cards]
    slots: list[Slot] = []
    for entry in facts.cuda_visible_devices.split(","):
        # CUDA stops at the first invalid entry, and refuses the whole list for a repeated one.
        if (slot := _resolve(entry.strip(), facts)) is None:
            break
        if slot in slots:
            return []
        slots.append(slot)
    return slots


def slot_of(facts: MachineFacts, index: int) -> Slot | None:
    """What `gpu<index>` is, or None if it is certainly nothing."""
    slots = visible_slots(facts)
    if index < len(slots):
        return slots[index]
    uncounted = facts.cuda_visible_devices is None and not facts.nvidia_pci_cards
    return Slot(str(index)) if uncounted and only_cuda_knows(facts) else None


def only_cuda_knows(facts: MachineFacts) -> bool:
    """NVML lists nothing, yet there is a driver that CUDA may be able to use."""
    return facts.nvml_error is not None and facts.driver_reachable


def _resolve(entry: str, facts: MachineFacts) -> Slot | None:
    if entry.startswith("MIG-"):
        return Slot(entry) if facts.driver_reachable else None
    if number := re.match(r"\+?([0-9]{1,9})", entry):  # CUDA ignores what follows the digits
        entry = str(int(number[1]))
        matches = [card for card in facts.cards if str(card.index) == entry]
    elif entry.startswith("GPU-"):
        matches = [card for card in facts.cards if card.uuid.startswith(entry)]
    else:
        return None
    if only_cuda_knows(facts):
        return Slot(entry)
    return Slot(matches[0].uuid, matches[0]) if len(matches) == 1 else None
