"""Compiles the simulation into the user's cache folder, once for each version of it."""

import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from importlib import metadata
from pathlib import Path

from filelock import FileLock

from tests.simulated_gpu.stubs import stub_source

HERE = Path(__file__).resolve().parent
NVCC = "nvidia-cuda-nvcc-cu12"
OLDEST_GCC = 12  # the first with _Float16 on x86-64
LIBRARY = "libsimgpu.so"
# Each is a link to the one library, which the loader maps once, so that all share their state.
SONAMES = {
    "cuda": "libcuda.so.1",
    "cudart": "libcudart.so.12",
    "cublas": "libcublas.so.12",
    "cublasLt": "libcublasLt.so.12",
    "cudnn": "libcudnn.so.9",
    "cufft": "libcufft.so.11",
    "cusolver": "libcusolver.so.11",
    "cusparse": "libcusparse.so.12",
    "cupti": "libcupti.so.12",
    "nvml": "libnvidia-ml.so.1",
}
GCC = ("gcc", "-std=gnu2x", "-D_GNU_SOURCE", "-fPIC", "-Wall", "-Wextra", "-Werror")


def why_unavailable() -> str | None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "The simulated GPUs need Linux on x86-64."
    if not shutil.which("gcc") or _gcc_version() < OLDEST_GCC:
        return f"The simulated GPUs need gcc {OLDEST_GCC} or newer."
    return None


def nvcc_folder() -> Path:
    """Where the real ptxas and libdevice are."""
    return _installed(NVCC, "nvidia/cuda_nvcc")


def built() -> Path:
    """The folder with the libraries, laid out so that XLA takes it for a CUDA installation.

    A build is never replaced. TensorFlow opens libcudart at import and libcuda later, so a
    process that lived through the change would get two copies, each with a state of its own.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfrig-simulated-gpu"
    folder = cache / _digest()
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _assemble(Path(scratch)).rename(folder)
    return folder


def _gcc_version() -> int:
    return int(subprocess.check_output(["gcc", "-dumpversion"], text=True).split(".")[0])


def _installed(distribution: str, path: str) -> Path:
    return Path(str(metadata.distribution(distribution).locate_file(path)))


def _digest() -> str:
    digest = hashlib.sha256(f"{metadata.version('tensorflow')} {metadata.version(NVCC)}".encode())
    for pattern in ("src/**/*.[ch]", "bin/*", "build.py", "stubs.py"):
        for path in sorted(HERE.glob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _assemble(scratch: Path) -> Path:
    folder = scratch / "cuda"
    shutil.copytree(HERE / "bin", folder / "bin")
    # A copy, since the cache outlives this environment and serves others.
    shutil.copytree(nvcc_folder() / "nvvm/libdevice", folder / "nvvm/libdevice")
    _compile(scratch, folder / LIBRARY)
    for soname in SONAMES.values():
        (folder / soname).symlink_to(LIBRARY)
    return folder


def _compile(scratch: Path, library: Path) -> None:
    # NVIDIA's headers, which the wheel carries, give the versioned names and the layouts.
    headers = _installed("tensorflow", "tensorflow/include")
    gcc = [*GCC, f"-I{HERE / 'src'}"]
    for folder in ("cuda", "cuda/libcudacxx", "cuda/nvml", "cudnn"):
        gcc += ["-isystem", str(headers / "third_party/gpus" / folder / "include")]
    written = scratch / "written.o"
    subprocess.run([*gcc, "-O2", "-r", *sorted(HERE.glob("src/**/*.c")), "-o", written], check=True)
    defined = set(re.findall(r" T (\w+)", subprocess.check_output(["nm", written], text=True)))
    stubs = scratch / "stubs.c"
    stubs.write_text(stub_source(headers, SONAMES, defined), encoding="utf-8")
    # Without -Bsymbolic, our own calls would go to TensorFlow's trampolines of the same names.
    link = ["-shared", "-Wl,-Bsymbolic,--no-undefined", "-pthread", "-lm"]
    subprocess.run([*gcc, written, stubs, *link, "-o", library], check=True)
