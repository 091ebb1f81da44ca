"""Made-up facts, for hardware that CI does not have."""

from dataclasses import replace

from tfrig.devices.machine.facts import Card, CardProcess, Library, MachineFacts, Probe, Wheel
from tfrig.jobs.probing import ALL_STEPS

GIB = 2**30
PIP = "/env/site-packages/nvidia"
CUDNN_PATH = f"{PIP}/cudnn/lib/libcudnn.so.9"
CUSOLVER_PATH = f"{PIP}/cusolver/lib/libcusolver.so.11"
CUDNN = Library("libcudnn.so.9", "nvidia-cudnn-cu12>=9.10.2.21", CUDNN_PATH, CUDNN_PATH, "9.10.2")
CUSOLVER = Library("libcusolver.so.11", "nvidia-cusolver-cu12", CUSOLVER_PATH, CUSOLVER_PATH, None)
TRAINER = CardProcess(4242, "python", "ada", 23 * GIB)


def card(index, **changes):
    uuid, bus_id = f"GPU-{index}{index}aa-{index}", f"00000000:0{index}:00.0"
    return replace(Card(index, uuid, "RTX 4090", 24 * GIB, 23 * GIB, (8, 9), bus_id), **changes)


def full_card(index):
    return card(index, memory_free_bytes=GIB // 2, processes=(TRAINER,))


def forbidden_card(index):
    return Card(index, "", "unknown", None, None, None, "", error="NVML_ERROR_NO_PERMISSION")


def sized_card(index, gib):
    return card(index, memory_total_bytes=int(gib * GIB), memory_free_bytes=int(gib * GIB))


def sliced_card(index):
    slices = tuple(replace(sized_card(index, 10), uuid=f"MIG-{name}") for name in ("aaa", "bbb"))
    return card(index, slices=slices)


def wheel(**changes):
    healthy = Wheel(
        folder="/env/site-packages/tensorflow",
        distributions={"tensorflow": "2.22.0"},
        built_with_cuda=True,
        cuda_version="12.5.1",
        minimum_cudnn_version="9.10.2.21",
        compute_capabilities=((6, 0), (8, 9), (9, 0)),
        libraries=(CUSOLVER, CUDNN),
    )
    return replace(healthy, **changes)


def machine(*cards, mask=None, **changes):
    """A healthy workstation: with these cards, or else with two."""
    cards = cards or (card(0), card(1))
    healthy = MachineFacts(
        system="Linux",
        architecture="x86_64",
        python_version="3.12.3",
        in_container=False,
        in_wsl=False,
        cpu_model="Xeon®",
        cpu_has_bfloat16=False,
        usable_cores=8,
        memory_total_bytes=64 * GIB,
        memory_free_bytes=60 * GIB,
        nvidia_pci_cards=len(cards),
        driver_version="570.86.10",
        driver_reachable=True,
        nvml_error=None,
        cards=cards,
        cuda_visible_devices=mask,
        wheel=wheel(),
    )
    return replace(healthy, **changes)


def without_nvml(**changes):
    return replace(machine(nvml_error="NVML_ERROR_LIBRARY_NOT_FOUND"), cards=(), **changes)


def without_driver(**changes):
    return without_nvml(**{"driver_reachable": False, "driver_version": None, **changes})


def probe(device, failed=None, error=None):
    passed = ALL_STEPS[: ALL_STEPS.index(failed)] if failed else ALL_STEPS
    return Probe(device, passed, failed, error)
