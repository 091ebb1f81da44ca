"""Causes in the Python environment: the wheel, and what it needs of libraries, driver and GPU."""

import re
import shlex
from pathlib import PurePosixPath

from ..machine.facts import Card, Library, MachineFacts, Probe, Wheel
from .finding import Finding

# The oldest driver series that runs each major version of CUDA, from NVIDIA's release notes.
_MINIMUM_DRIVER = {11: 450, 12: 525, 13: 580}
# From this version on, cuDNN needs this compute capability.
_DEMANDING_CUDNN, _ITS_CAPABILITY = (9, 11), (7, 5)
_CUDNN_FOR_EVERY_GPU = "nvidia-cudnn-cu12>=9.10.2.21,<9.11"


def two_distributions(wheel: Wheel) -> Finding | None:
    if len(wheel.distributions) < 2:
        return None
    listed = " and ".join(f"{name} {version}" for name, version in wheel.distributions.items())
    return Finding(
        "two-tensorflows", f"{listed} are installed over each other.", _reinstall(wheel, "")
    )


def cpu_only_wheel(wheel: Wheel, facts: MachineFacts) -> Finding | None:
    if wheel.built_with_cuda is not False:
        return None
    if facts.architecture == "x86_64":
        fix = _reinstall(wheel, "[and-cuda]")
    else:
        fix = f"Install a TensorFlow that was built with CUDA for {facts.architecture}."
    cause = "The installed TensorFlow was built without CUDA."
    return two_distributions(wheel) or Finding("cpu-only-wheel", cause, fix)


def old_driver(wheel: Wheel, facts: MachineFacts) -> Finding | None:
    cuda, driver = _numbers(wheel.cuda_version), _numbers(facts.driver_version)
    if not cuda or not driver or driver[0] >= (needed := _MINIMUM_DRIVER.get(cuda[0], 0)):
        return None
    where = " in Windows" if facts.in_wsl else " on the host" if facts.in_container else ""
    return Finding(
        "driver-too-old",
        f"NVIDIA driver {facts.driver_version} is too old for TensorFlow's CUDA {cuda[0]}.",
        f"Upgrade the driver{where} to {needed} or later, and reboot.",
    )


def missing_libraries(wheel: Wheel) -> Finding | None:
    missing = [each for each in wheel.libraries if not (each.loader_path or each.pip_path)]
    if not missing:
        return None
    return Finding(
        "library-missing",
        f"TensorFlow needs CUDA libraries that are not installed: "
        f"{', '.join(each.soname for each in missing)}.",
        install_cuda(wheel),
    )


def libraries_off_path(wheel: Wheel) -> Finding | None:
    lost = {
        each.soname: each.pip_path
        for each in wheel.libraries
        if each.pip_path and not each.loader_path
    }
    if not lost:
        return None
    return Finding(
        "library-off-path",
        f"pip installed {', '.join(lost)} where TensorFlow's loader does not look.",
        _put_first_on_path(list(lost.values())),
    )


def install_cuda(wheel: Wheel | None) -> str:
    return f"Run `{_install(wheel, '[and-cuda]')}`, or `make env EXTRAS=cuda` in a checkout."


def old_cudnn(wheel: Wheel) -> Finding | None:
    cudnn = _cudnn(wheel)
    # TensorFlow compares the major and minor versions only.
    needed = _numbers(wheel.minimum_cudnn_version)[:2]
    if cudnn is None or not cudnn.version or _numbers(cudnn.version)[:2] >= needed:
        return None
    return Finding(
        "cudnn-too-old",
        f"cuDNN {cudnn.version} ({cudnn.loader_path}) is older than the {_dotted(needed)} "
        "that TensorFlow needs.",
        _replace_cudnn(cudnn),
    )


def new_cudnn(wheel: Wheel, card: Card, index: int) -> Finding | None:
    cudnn, capability = _cudnn(wheel), card.compute_capability
    if cudnn is None or capability is None:
        return None
    if _numbers(cudnn.version) < _DEMANDING_CUDNN or capability >= _ITS_CAPABILITY:
        return None
    return Finding(
        "cudnn-too-new",
        f"cuDNN {cudnn.version} ({cudnn.loader_path}) needs compute capability "
        f"{_dotted(_ITS_CAPABILITY)}, and gpu{index} ({card.name}) has {_dotted(capability)}.",
        _replace_cudnn(cudnn),
    )


def _cudnn(wheel: Wheel) -> Library | None:
    return next((each for each in wheel.libraries if each.soname.startswith("libcudnn")), None)


def _replace_cudnn(cudnn: Library) -> str:
    if cudnn.pip_path and cudnn.pip_path != cudnn.loader_path:
        return f"It hides the copy that pip installed. {_put_first_on_path([cudnn.pip_path])}"
    return f'Run `pip install "{_CUDNN_FOR_EVERY_GPU}"`, and keep other copies off LD_LIBRARY_PATH.'


def old_card(wheel: Wheel, card: Card, index: int) -> Finding | None:
    oldest = min(wheel.compute_capabilities, default=(0, 0))
    if card.compute_capability is None or card.compute_capability >= oldest:
        return None
    return Finding(
        "card-too-old",
        f"gpu{index} ({card.name}) has compute capability {_dotted(card.compute_capability)}, "
        f"and this TensorFlow needs {_dotted(oldest)} or more.",
        "Use a newer GPU, or device=cpu.",
    )


def new_card(wheel: Wheel, card: Card, index: int, probe: Probe | None = None) -> Finding | None:
    newest = max(wheel.compute_capabilities, default=None)
    # Kernels run on later GPUs of the same major version.
    if not newest or not card.compute_capability or card.compute_capability[0] <= newest[0]:
        return None
    gap = (
        f"gpu{index} ({card.name}) has compute capability {_dotted(card.compute_capability)}, "
        f"and this TensorFlow has kernels up to {_dotted(newest)}"
    )
    keep = "Run `export CUDA_CACHE_MAXSIZE=4294967296`, so that they are compiled once"
    rebuild = "install a TensorFlow that was built for this GPU"
    if probe is None or probe.failed is None:
        cause = f"{gap}: the driver must compile them at first use, which is slow and can fail."
        return Finding("card-too-new", cause, f"{keep}. If they fail, {rebuild}.")
    outcome = f"({probe.failed}: {probe.error})"
    if probe.timed_out:
        cause = f"{gap}. The driver is probably still compiling them for it {outcome}."
        return Finding("slow-first-use", cause, f"{keep}, then `tfrig doctor --timeout 3600`.")
    cause = f"{gap}, which failed on it {outcome}."
    return Finding("card-too-new", cause, f"Use another device, or {rebuild}.")


def _install(wheel: Wheel | None, extra: str) -> str:
    owners = wheel.distributions if wheel else {}
    version = owners.get("tensorflow") or owners.get("tensorflow-cpu")
    command = f'pip install "tensorflow{extra}{f"=={version}" if version else ""}"'
    return f'{command} "{_CUDNN_FOR_EVERY_GPU}"' if extra else command


def _reinstall(wheel: Wheel, extra: str) -> str:
    # Removing only one would delete files that the other needs.
    names = " ".join(wheel.distributions) or "tensorflow"
    return f"Run `pip uninstall -y {names}`, then `{_install(wheel, extra)}`."


def _put_first_on_path(libraries: list[str]) -> str:
    folders = ":".join(dict.fromkeys(str(PurePosixPath(each).parent) for each in libraries))
    return f"Run `export LD_LIBRARY_PATH={shlex.quote(folders)}:$LD_LIBRARY_PATH`."


def _numbers(version: str | None) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]{1,9}", version or "")))


def _dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))
