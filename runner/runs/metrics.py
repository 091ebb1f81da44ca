"""A run's metrics, as lines of JSON that are appended the moment they are measured."""

import json
import logging
import math
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from .files import OutwardLinkError, cannot_write, inside

METRICS_FILE = "metrics.jsonl"


class Point(NamedTuple):
    key: str
    value: float
    step: int
    time_ms: int


class MetricsLog:
    """Appends metrics. No step is recorded twice, even if a resumed run repeats it."""

    def __init__(self, folder: Path) -> None:
        self._path = inside(folder, METRICS_FILE)
        points, whole_bytes = read_points(folder)
        self._recorded = {(point.key, point.step) for point in points}
        if self._path.exists() and self._path.stat().st_size > whole_bytes:
            self._append("\n")  # a kill left half a line

    def record(self, step: int, metrics: Mapping[str, float]) -> None:
        new = {
            key: float(value)
            for key, value in metrics.items()
            if (key, step) not in self._recorded and math.isfinite(value)
        }
        if new:
            line = {"step": step, "time_ms": int(time.time() * 1000), "metrics": new}
            self._append(json.dumps(line) + "\n")
            self._recorded.update((key, step) for key in new)

    def _append(self, text: str) -> None:
        try:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise cannot_write(self._path, error) from error


def read_points(folder: Path, offset: int = 0) -> tuple[list[Point], int]:
    """The points after a byte offset, and the offset at which to go on."""
    try:
        with inside(folder, METRICS_FILE).open("rb") as file:
            file.seek(offset)
            content = file.read()
    except FileNotFoundError:
        return [], offset
    except OutwardLinkError as error:
        logging.getLogger(__name__).warning(error.cause)
        return [], offset
    whole_lines = content[: content.rfind(b"\n") + 1]
    points = [point for line in whole_lines.splitlines() for point in _points_in(line)]
    return points, offset + len(whole_lines)


def read_curve(folder: Path, key: str) -> list[tuple[int, float]]:
    return sorted((point.step, point.value) for point in read_points(folder)[0] if point.key == key)


def _points_in(line: bytes) -> Iterator[Point]:
    try:
        entry = json.loads(line)
    except ValueError:
        return  # cut short by a kill or a full disk
    for key, value in entry["metrics"].items():
        yield Point(key, value, entry["step"], entry["time_ms"])
