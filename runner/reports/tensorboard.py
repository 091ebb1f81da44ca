"""Copies a run's metrics into TensorBoard's event files, as they are measured."""

from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from ..runs.files import cannot_write, inside
from ..runs.folder import TENSORBOARD
from ..runs.metrics import read_points


class EventFile:
    """Starts from the first metric, so that a resumed run has one whole file.

    It uses TensorBoard's record writer, since its file writer would load TensorFlow.
    """

    def __init__(self, folder: Path, created: float) -> None:
        self._folder, self._offset = folder, 0
        self._name = f"{TENSORBOARD}/events.out.tfevents.{int(created)}.tfrig"
        self._write([Event(wall_time=created, file_version="brain.Event:2")], is_first=True)

    def catch_up(self) -> None:
        points, offset = read_points(self._folder, self._offset)
        values = (
            (p, Summary(value=[Summary.Value(tag=p.key, simple_value=p.value)])) for p in points
        )
        if events := [Event(wall_time=p.time_ms / 1000, step=p.step, summary=x) for p, x in values]:
            self._write(events)
        self._offset = offset

    def _write(self, events: list[Event], is_first: bool = False) -> None:
        path = inside(self._folder, self._name)
        try:
            path.parent.mkdir(exist_ok=True)
            with path.open("wb" if is_first else "ab") as file:
                writer = RecordWriter(file)
                for event in events:
                    writer.write(event.SerializeToString())
        except OSError as error:
            raise cannot_write(path, error) from error
