"""The logs of every `fit` and `evaluate`.

A callback would do, but one that hears of each batch makes Keras wait for the device in each.
"""

import contextlib
import time
import weakref
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from ....config.script.section import metric_key
from ..watching.steps import Clock
from ..wrapping import before
from .recorder import Recorder


class KerasLogs:
    def __init__(self, recorder: Recorder, clock: Clock) -> None:
        self._recorder, self._clock = recorder, clock
        self._fitting: weakref.WeakSet[Any] = weakref.WeakSet()
        self._batches_in_epoch, self._began = 0, 0.0

    def listen_to(self, keras: ModuleType) -> None:
        """Keras 3, or tf_keras."""
        for event in ("train_begin", "epoch_begin", "train_batch_end", "epoch_end", "test_end"):
            before(keras.callbacks.CallbackList, f"on_{event}", getattr(self, f"_{event}"))

    def _train_begin(self, callbacks: Any, logs: object = None) -> None:
        self._fitting.add(callbacks)
        self._began = time.perf_counter()
        self._clock.skip_next()

    def _epoch_begin(self, callbacks: Any, epoch: int, logs: object = None) -> None:
        self._batches_in_epoch = 0
        self._clock.skip_until_now()  # validation and saving

    def _train_batch_end(self, callbacks: Any, batch: int, logs: object = None) -> None:
        if not self._clock.steps:
            self._clock.first_step_seconds = time.perf_counter() - self._began
        self._clock.tick(max(1, int(batch) + 1 - self._batches_in_epoch))
        self._batches_in_epoch = int(batch) + 1

    def _epoch_end(self, callbacks: Any, epoch: int, logs: Mapping[str, Any] | None = None) -> None:
        self._record(logs, "train")

    def _test_end(self, callbacks: Any, logs: Mapping[str, Any] | None = None) -> None:
        if callbacks not in self._fitting:  # or the epoch's logs will have it
            self._record(logs, "test")

    def _record(self, logs: Mapping[str, Any] | None, split: str) -> None:
        metrics = {}
        for name, value in (logs or {}).items():
            with contextlib.suppress(TypeError, ValueError):  # such as a score for each class
                metrics[metric_key(name, split)] = float(value)
        self._recorder.record("keras", None, metrics)
