"""Reads the call log that SIMGPU_LOG names."""

import re
from dataclasses import dataclass
from pathlib import Path

LINE = re.compile(r"(\d+) ([\d.]+) (\S+)(?: card=(-?\d+))?(?: bytes=(\d+))? ?(.*)")


@dataclass(frozen=True)
class Call:
    pid: int
    time: float  # seconds, on the clock of time.monotonic()
    event: str
    gpu: int | None  # as NVML counts, whatever the mask; -1 is pinned host memory
    size_bytes: int
    detail: str  # the rest of the line, such as "ran KERNEL" for a launch


def read_calls(path: str | Path) -> list[Call]:
    """The calls so far. The first one creates the log, so a missing file means none."""
    if not Path(path).exists():
        return []
    # After the last newline comes nothing, or a line that is still being written.
    *lines, _ = Path(path).read_text(encoding="utf-8").split("\n")
    return [_parse(line) for line in lines]


def _parse(line: str) -> Call:
    if not (match := LINE.fullmatch(line)):
        raise ValueError(f"Not a line of the call log: {line!r}")
    pid, time, event, gpu, size, detail = match.groups()
    return Call(int(pid), float(time), event, int(gpu) if gpu else None, int(size or 0), detail)
