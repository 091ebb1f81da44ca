"""GPUs as NVML, the library behind nvidia-smi, reports them. Asking it does not start CUDA."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import psutil
import pynvml

from .facts import Card, CardProcess


@dataclass(frozen=True)
class NvmlReport:
    driver_version: str | None = None
    cards: tuple[Card, ...] = ()
    error: str | None = None


def ask_nvml(*, name_processes: bool) -> NvmlReport:
    try:
        with _started():
            indices = range(pynvml.nvmlDeviceGetCount())
            cards = tuple(_card(index, name_processes) for index in indices)
            return NvmlReport(_if_known(pynvml.nvmlSystemGetDriverVersion), cards)
    except pynvml.NVMLError as error:
        return NvmlReport(error=_error_name(error))


def sample_card(uuid: str) -> dict[str, float]:
    """How busy a GPU is now, with whichever of the two figures NVML can tell."""
    sample = {}
    with contextlib.suppress(pynvml.NVMLError), _started():
        handle = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        if (rates := _if_known(pynvml.nvmlDeviceGetUtilizationRates, handle)) is not None:
            sample["utilization_percentage"] = float(rates.gpu)
        sample["memory_used_megabytes"] = pynvml.nvmlDeviceGetMemoryInfo(handle).used / 1e6
    return sample


@contextlib.contextmanager
def _started() -> Iterator[None]:
    pynvml.nvmlInit()
    try:
        yield
    finally:
        _if_known(pynvml.nvmlShutdown)


def _card(index: int, name_processes: bool) -> Card:
    try:
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        uuid = pynvml.nvmlDeviceGetUUID(handle)
    except pynvml.NVMLError as error:
        # It keeps its place, so that the GPUs after it keep their numbers.
        return Card(index, "", "unknown", None, None, None, "", error=_error_name(error))
    gpu = _describe(handle, index, uuid, name_processes)
    # A slice knows its own memory and users, but not what it is a slice of.
    slices = tuple(
        replace(each, compute_capability=gpu.compute_capability, bus_id=gpu.bus_id)
        for each in _slices(handle, index, name_processes)
    )
    return replace(gpu, slices=slices)


def _slices(gpu: Any, index: int, name_processes: bool) -> Iterator[Card]:
    for position in range(_if_known(pynvml.nvmlDeviceGetMaxMigDeviceCount, gpu) or 0):
        # Positions may be empty, or closed to this process.
        handle = _if_known(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, gpu, position)
        if handle is not None and (uuid := _if_known(pynvml.nvmlDeviceGetUUID, handle)):
            yield _describe(handle, index, uuid, name_processes)


def _describe(handle: Any, index: int, uuid: str, name_processes: bool) -> Card:
    memory = _if_known(pynvml.nvmlDeviceGetMemoryInfo, handle)
    pci = _if_known(pynvml.nvmlDeviceGetPciInfo, handle)
    running = {
        process.pid: process.usedGpuMemory
        for query in (
            pynvml.nvmlDeviceGetGraphicsRunningProcesses,
            pynvml.nvmlDeviceGetComputeRunningProcesses,
        )
        for process in _if_known(query, handle) or ()
    }
    return Card(
        index=index,
        uuid=uuid,
        name=_if_known(pynvml.nvmlDeviceGetName, handle) or "unknown",
        memory_total_bytes=memory.total if memory else None,
        memory_free_bytes=memory.free if memory else None,
        compute_capability=_if_known(pynvml.nvmlDeviceGetCudaComputeCapability, handle),
        bus_id=pci.busId if pci else "",
        processes=tuple(_process(pid, used, name_processes) for pid, used in running.items()),
    )


def _process(pid: int, memory_bytes: int | None, named: bool) -> CardProcess:
    if named:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            return CardProcess(pid, process.name(), process.username(), memory_bytes)
    return CardProcess(pid, None, None, memory_bytes)


def _if_known(query: Callable[..., Any], *arguments: object) -> Any:
    try:
        return query(*arguments)
    # An old driver lacks some queries, and some WSL drivers garble a GPU's name.
    except (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError, UnicodeDecodeError):
        return None


def _error_name(error: Any) -> str:
    names = (name for name in vars(pynvml) if name.startswith("NVML_ERROR_"))
    return next((name for name in names if getattr(pynvml, name) == error.value), str(error.value))
