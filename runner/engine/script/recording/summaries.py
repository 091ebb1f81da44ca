"""The scalars that a script writes for TensorBoard."""

import contextlib
import os
import re
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from .... import tensorflow_internals
from ....config.script.section import metric_key
from ..wrapping import around
from .recorder import Recorder


class Summaries:
    """TensorFlow 2 writes them from within its graphs, so they are read back from its files."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._writers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._folders: dict[Path, None] = {}
        self._files: dict[Path, Any] = {}

    def listen(self) -> None:
        tensorflow_internals.watch_summary_events(self._take)
        for module in (tf.summary, tf.compat.v2.summary):
            around(module, "create_file_writer", self._create_writer)

    def flush(self) -> None:
        for writer in list(self._writers):
            with contextlib.suppress(Exception):  # closed, or part of a graph
                writer.flush()

    def read(self) -> None:
        """All that has reached the files since the last time."""
        for folder in list(self._folders):
            # Other jobs may write to the same folder.
            for file in sorted(folder.glob(f"events.out.tfevents.*.{os.getpid()}.*")):
                with contextlib.suppress(tf.errors.OpError):  # half written, or deleted
                    if file not in self._files:
                        self._files[file] = tensorflow_internals.open_records(str(file))
                    for event in map(tf.compat.v1.Event.FromString, self._files[file]):
                        self._take(str(folder), event, event.step)

    def _create_writer(self, create: Callable[..., Any], logdir: Any, *more: Any, **k: Any) -> Any:
        writer = create(logdir, *more, **k)
        if isinstance(logdir, str | os.PathLike):
            self._folders[Path(logdir).absolute()] = None
            self._writers.add(writer)
        return writer

    def _take(self, logdir: str, event: Any, step: int | None) -> None:
        folder = Path(logdir).name
        split = metric_key(f"{re.split('[^a-zA-Z]', folder)[0]}/x").partition("/")[0]
        scalars = {
            metric_key(value.tag, split): number
            for value in event.summary.value
            if (number := _scalar(value)) is not None
        }
        if scalars:
            self._recorder.record(folder, step, scalars)


def _scalar(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return float(value.simple_value)
    if value.metadata.plugin_data.plugin_name == "scalars":
        return float(tf.make_ndarray(value.tensor).item())
    return None
