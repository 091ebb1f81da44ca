"""Causes that the text of TensorFlow's error gives away, whether a probe or a job met it."""

import re

from ..machine.facts import Card, Wheel
from .finding import Finding, describe_users
from .machine_causes import memory_held
from .wheel_causes import install_cuda

WITHOUT_XLA = "session.jit=false trains without XLA."

# Where CUDA makes its context, which takes some hundred MiB of the GPU.
_STARTING = (
    "cudaSetDevice|implicit initialization|PrimaryCtxRetain|initializing StreamExecutor"
    "|Bad StatusOr access"
)
_COMPILER_PARTS = {
    "libdevice": r"libdevice not found|Can't find libdevice",
    "ptxas": r"No PTX compilation provider|suitable version of ptxas|Failed to launch ptxas"
    r"|ptxas not found",
}
# TensorFlow compiles some of its own kernels at first use, with the same tools.
_STOPGAP = "Until then, try session.jit=false, which avoids most compilation."


def gpu_occupied(error: str, card: Card | None, index: int) -> Finding | None:
    """Other processes kept CUDA from starting on the GPU."""
    if re.search(rf"({_STARTING}).*out.of.memory", error, re.IGNORECASE):
        return memory_held(card, index)
    if re.search(r"busy or unavailable|CUDA_ERROR_DEVICE_UNAVAILABLE", error):
        users = describe_users(card.processes if card else ()) or "another process"
        return Finding(
            "gpu-busy",
            f"gpu{index} admits no further process, and is held by {users}.",
            "Wait for that work, or use another device. `nvidia-smi` shows the GPU's compute mode.",
        )
    return None


def compiler_fault(error: str, wheel: Wheel | None) -> Finding | None:
    for part, signs in _COMPILER_PARTS.items():
        if re.search(signs, error):
            return Finding(
                "compiler-missing",
                f"TensorFlow cannot compile for the GPU: it does not find NVIDIA's {part}.",
                f"{install_cuda(wheel)} With a CUDA toolkit of your own, set "
                f"XLA_FLAGS=--xla_gpu_cuda_data_dir=/its/folder. {_STOPGAP}",
            )
    if failure := re.search(r"JIT compilation failed|ptxas (exited with|too old|fatal).*", error):
        return Finding(
            "compilation-failed",
            f"TensorFlow could not compile a kernel for the GPU: {failure[0].rstrip('. ')}.",
            "NVIDIA's ptxas or libdevice is usually missing, or older than the GPU. Run "
            f"`pip install --upgrade nvidia-cuda-nvcc-cu12`. {_STOPGAP}",
        )
    return None
