"""Takes a script's numbers from each of their sources into the run's metrics."""

import math
import threading
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from ....runs.metrics import MetricsLog
from ..channel import Channel


class Recorder:
    def __init__(
        self, folder: Path, printed: Collection[str], channel: Channel, steps: Callable[[], int]
    ) -> None:
        """`printed` holds the keys that the launcher reads from the script's output."""
        self._log, self._channel, self._steps = MetricsLog(folder), channel, steps
        self._lock = threading.RLock()
        self._sources = dict.fromkeys(printed, "printed")
        self._last: dict[str, tuple[int, float]] = {}

    def record(self, source: str, step: int | None, metrics: Mapping[str, float]) -> None:
        """Without a step, they are at the step that the script has reached."""
        if self._channel.is_in_a_fork:
            return
        with self._lock:
            # Two sources count their steps differently, and must not share a curve.
            keys = {k: k if self._sources.setdefault(k, source) == source else f"{k}/{source}"
                    for k in metrics}  # fmt: skip
            own = {keys[key]: value for key, value in metrics.items()}
            if step is None:
                taken = [self._last[key][0] + 1 for key in own if key in self._last]
                step = max([self._steps(), *taken])
            self._log.record(step, own)
            self._last |= {key: (step, value) for key, value in own.items()}

    def final(self) -> dict[str, float]:
        """The last value of each. One that ended as NaN has none, whatever it was before."""
        with self._lock:
            last = {key: value for key, (_, value) in self._last.items()}
        if lost := [key for key, value in last.items() if not math.isfinite(value)]:
            self._channel.warn(f"The last value of {', '.join(lost)} is not a finite number.")
        return {key: value for key, value in last.items() if key not in lost}
