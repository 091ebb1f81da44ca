"""What a job uses of the machine. MLflow's own system metrics would cover every GPU."""

import contextlib
import time

import psutil

from ..devices.layout import Layout
from ..devices.machine.nvml import sample_card

_INTERVAL_SECONDS = 5


class UsageSampler:
    def __init__(self, pid: int, layout: Layout, cores: int) -> None:
        self._cores = cores
        self._cards = {
            d.index: a.card for d, a in layout.assignments.items() if a.card and not a.missing
        }
        self._sampled_at = time.monotonic()
        self._process: psutil.Process | None = None
        with contextlib.suppress(psutil.Error):
            self._process = psutil.Process(pid)
            self._process.cpu_percent()  # each call measures from the one before

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._sampled_at >= _INTERVAL_SECONDS

    def sample(self) -> dict[str, float]:
        self._sampled_at = time.monotonic()
        usage = {}
        if self._process is not None:
            with contextlib.suppress(psutil.Error):
                usage["cpu_utilization_percentage"] = self._process.cpu_percent() / self._cores
                usage["system_memory_usage_megabytes"] = self._process.memory_info().rss / 2**20
        for index, card in self._cards.items():
            usage |= {f"gpu_{index}_{key}": value for key, value in sample_card(card.uuid).items()}
        return {f"system/{key}": value for key, value in usage.items()}
