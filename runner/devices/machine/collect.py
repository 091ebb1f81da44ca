"""Gathers the facts. Every job does, so this is quick and touches neither TensorFlow nor CUDA."""

import contextlib
import math
import os
import platform
import re
from pathlib import Path, PurePosixPath

import psutil

from .facts import MachineFacts, Wheel
from .nvml import ask_nvml
from .wheel import inspect_wheel

_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"
_CONTAINER_FILES = (".dockerenv", "run/.containerenv", ".singularity.d")
_CONTAINER_VARIABLES = ("container", "KUBERNETES_SERVICE_HOST")
# On an ordinary Linux, on WSL, and on two generations of Jetson.
_DRIVER_FILES = ("dev/nvidiactl", "usr/lib/wsl/lib/libcuda.so.1", "dev/nvgpu", "dev/nvhost-gpu")


def collect_facts(root: Path = Path("/")) -> MachineFacts:
    """What cannot be found out is left unknown. `root` holds /proc, /sys and /dev."""
    in_container = _any_exists(root, _CONTAINER_FILES) or any(
        name in os.environ for name in _CONTAINER_VARIABLES
    )
    in_wsl = "microsoft" in _read(root / "proc/sys/kernel/osrelease").lower()
    # NVML gives the host's process ids, which mean other processes inside a container.
    nvml = ask_nvml(name_processes=not in_container)
    cpu = _read(root / "proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)", cpu, re.MULTILINE)
    memory = psutil.virtual_memory()
    return MachineFacts(
        system=platform.system(),
        architecture=platform.machine(),
        python_version=platform.python_version(),
        in_container=in_container,
        in_wsl=in_wsl,
        cpu_model=model[1] if model else platform.processor() or platform.machine(),
        cpu_has_bfloat16=bool(re.search(r"\b(avx512_|amx_)?bf16\b", cpu)),
        usable_cores=max(1, math.ceil(min([_allowed_cores(), *_cgroup_quotas(root)]))),
        memory_total_bytes=memory.total,
        memory_free_bytes=memory.available,
        nvidia_pci_cards=None if in_wsl else _count_pci_cards(root),
        driver_version=nvml.driver_version or _read(root / "sys/module/nvidia/version") or None,
        driver_reachable=bool(nvml.cards) or _any_exists(root, _DRIVER_FILES),
        nvml_error=nvml.error,
        cards=nvml.cards,
        cuda_visible_devices=os.environ.get("CUDA_VISIBLE_DEVICES"),
        wheel=_wheel(),
    )


def _wheel() -> Wheel | None:
    try:
        return inspect_wheel()
    except (OSError, ValueError):  # a damaged installation, which the probes will describe
        return None


def _count_pci_cards(root: Path) -> int | None:
    devices = []
    with contextlib.suppress(OSError):
        devices = list((root / "sys/bus/pci/devices").iterdir())
    if not devices:
        return None
    return sum(
        _read(each / "vendor") == _NVIDIA_VENDOR
        and _read(each / "class").startswith(_DISPLAY_CLASS)
        for each in devices
    )


def _allowed_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _cgroup_quotas(root: Path) -> list[float]:
    """The quota, in cores, of this process's cgroup and of each above it, in version 1 or 2."""
    quotas = []
    memberships = re.findall(r"^\d+:([^:]*):/(.*)", _read(root / "proc/self/cgroup"), re.MULTILINE)
    for controllers, path in memberships:
        for group in (PurePosixPath(path), *PurePosixPath(path).parents):
            folder = root / "sys/fs/cgroup" / controllers / group
            limit = _read(folder / "cpu.max") or " ".join(
                _read(folder / name) for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")
            )
            if microseconds := re.fullmatch(r"([0-9]+) ([1-9][0-9]*)", limit):
                quotas.append(int(microseconds[1]) / int(microseconds[2]))
    return quotas


def _any_exists(root: Path, names: tuple[str, ...]) -> bool:
    return any(os.access(root / name, os.F_OK) for name in names)


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""
