"""Holds memory on a simulated GPU, as somebody else's job would, until stdin closes."""

import argparse
import ctypes
import os
import sys

from tests.simulated_gpu.build import SONAMES, built


def hold(gpu: int, mib: int) -> bool:
    # Count GPUs as NVML does, and hold exactly what was asked for.
    os.environ.update(CUDA_VISIBLE_DEVICES=str(gpu), SIMGPU_CONTEXT_MIB="0")
    runtime = ctypes.CDLL(str(built() / SONAMES["cudart"]))
    address, size = ctypes.c_void_p(), ctypes.c_size_t(mib << 20)
    return not (runtime.cudaSetDevice(0) or runtime.cudaMalloc(ctypes.byref(address), size))


def main() -> None:
    parser = argparse.ArgumentParser("python -m tests.simulated_gpu.hold", description=__doc__)
    parser.add_argument("gpu", type=int)
    parser.add_argument("mib", type=int)
    arguments = parser.parse_args()
    if not os.environ.get("SIMGPU_LEDGER"):
        parser.error("set SIMGPU_LEDGER to a file, or no other process sees what is held")
    if not hold(arguments.gpu, arguments.mib):
        sys.exit(f"There is no GPU {arguments.gpu} with {arguments.mib} MiB free.")
    print(f"Holding {arguments.mib} MiB of GPU {arguments.gpu}.", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
