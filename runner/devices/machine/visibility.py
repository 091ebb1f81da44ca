"""Which GPU is `gpuN`: nvidia-smi's numbering within CUDA_VISIBLE_DEVICES, never widened."""

import re
from dataclasses import dataclass, replace

from .facts import Card, MachineFacts


@dataclass(frozen=True)
class Slot:
    """One `gpuN`. It has no `card` where NVML does not describe it, and only CUDA can tell."""

    entry: str  # the value of CUDA_VISIBLE_DEVICES that shows this alone
    card: Card | None = None


def visible_slots(facts: MachineFacts) -> list[Slot]:
    """Position N is the user's `gpuN`."""
    if facts.cuda_visible_devices is None:
        if only_cuda_knows(facts):
            return [Slot(str(index)) for index in range(facts.nvidia_pci_cards or 1)]
        return [_slot(card) for card in facts.cards]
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


def own_gpus(facts: MachineFacts) -> list[int]:
    """The N of each `gpuN` that this process may open, and that is no other Slurm task's."""
    slots = enumerate(visible_slots(facts))
    gpus = [index for index, slot in slots if not (slot.card and slot.card.is_forbidden)]
    if (task := facts.node_task) is None or not gpus:
        return gpus
    each = max(1, len(gpus) // task.count)  # with too few, tasks have to share
    first = task.index * each % len(gpus)
    return gpus[first : first + each]


def only_cuda_knows(facts: MachineFacts) -> bool:
    """NVML lists nothing, yet there is a driver that CUDA may be able to use."""
    return facts.nvml_error is not None and facts.driver_reachable


def _resolve(entry: str, facts: MachineFacts) -> Slot | None:
    if entry.startswith("MIG-"):
        return Slot(entry, _slice(entry, facts)) if facts.driver_reachable else None
    if number := re.match(r"\+?([0-9]{1,9})", entry):  # CUDA ignores what follows the digits
        entry = str(int(number[1]))
        # Unlike NVML, CUDA does not count the GPUs that it may not open.
        counted = [card for card in facts.cards if not card.is_forbidden]
        matches = counted[int(entry) : int(entry) + 1]
    elif entry.startswith("GPU-"):
        matches = [card for card in facts.cards if card.uuid.startswith(entry)]
    else:
        return None
    if only_cuda_knows(facts):
        return Slot(entry)
    return _slot(matches[0]) if len(matches) == 1 else None


def _slot(card: Card) -> Slot:
    """CUDA takes a GPU in MIG mode to mean its first slice."""
    shown = card.slices[0] if card.slices else card
    return Slot(shown.uuid, shown)


def _slice(entry: str, facts: MachineFacts) -> Card | None:
    for card in facts.cards:
        # The older spelling, MIG-GPU-<uuid>/<instance>/<instance>, tells only the whole GPU.
        if card.uuid and entry.startswith(f"MIG-{card.uuid}/"):
            whole = replace(card, uuid=entry, processes=(), slices=())
            return replace(whole, memory_total_bytes=None, memory_free_bytes=None)
    matches = [each for card in facts.cards for each in card.slices if each.uuid.startswith(entry)]
    return matches[0] if len(matches) == 1 else None
