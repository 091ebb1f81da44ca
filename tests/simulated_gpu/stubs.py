"""Writes a C stub for each function that TensorFlow may look up and src/ does not define."""

import re
from collections.abc import Iterable
from pathlib import Path

# A call that would have launched a kernel counts as a launch in the log.
LAUNCHES = re.compile(r"cudnn\w*(Forward|Backward)(Training|Inference)?(Ex)?$|cublas.*[Gg]em[mv]")
NVML_ERROR_NOT_SUPPORTED = 3


def stub_source(headers: Path, libraries: Iterable[str], defined: set[str]) -> str:
    # The wheel lists the symbols of each library that it loads.
    lists = (headers / f"xla/tsl/cuda/{library}.inc" for library in libraries)
    names = {name for path in lists for name in re.findall(r'"(\w+)"', path.read_text("utf-8"))}
    return "\n".join(['#include "log.h"', *map(_stub, sorted(names - defined)), ""])


def _stub(name: str) -> str:
    log = f'log_library_launch("{name}", false)' if LAUNCHES.match(name) else f'log_stub("{name}")'
    status = NVML_ERROR_NOT_SUPPORTED if name.startswith("nvml") else 0
    return f"int {name}(void) {{ {log}; return {status}; }}"
