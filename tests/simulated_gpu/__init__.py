"""Simulated GPUs, on which the real TensorFlow wheel runs its GPU path. See README.md."""

from tests.simulated_gpu.build import why_unavailable
from tests.simulated_gpu.calls import Call, read_calls
from tests.simulated_gpu.variables import LARGE, environment

__all__ = ["LARGE", "Call", "environment", "read_calls", "why_unavailable"]
