"""Finds, behind an error that a job met, a fault of the machine and not of the job."""

import re

from .doctor.error_causes import compiler_fault, gpu_occupied
from .doctor.finding import Finding
from .doctor.wheel_causes import new_cudnn, old_cudnn
from .layout import Layout
from .machine.facts import Card, MachineFacts
from .machine.nvml import ask_nvml

_SIGNS_OF_CUDNN = re.compile(r"CUDNN_STATUS|\bDNN\b|convolution algorithm|No algorithm")


def machine_fault(error: str, layout: Layout, facts: MachineFacts) -> Finding | None:
    # In the job's own order, by which TensorFlow numbers them.
    gpus = [x for x in layout.assignments.values() if x.device.is_gpu and not x.missing]
    if named := re.search(r"(?:on GPU:|device ordinal )([0-9]+)", error):
        gpus = gpus[int(named[1]) :][:1]
    for gpu in gpus:
        index, card, wheel = gpu.device.index, gpu.card, facts.wheel
        if gpu_occupied(error, card, index):
            return gpu_occupied(error, card and _as_it_is_now(card, facts), index)
        unfit = wheel and card and (old_cudnn(wheel) or new_cudnn(wheel, card, index))
        if unfit and _SIGNS_OF_CUDNN.search(error):
            return unfit
    return compiler_fault(error, facts.wheel)


def _as_it_is_now(card: Card, facts: MachineFacts) -> Card:
    """A sweep's facts are as old as the sweep."""
    now = ask_nvml(name_processes=not facts.in_container).cards
    return next((x for gpu in now for x in (gpu, *gpu.slices) if x.uuid == card.uuid), card)
