"""All that has been seen of a script's placement so far, from any of its threads."""

import threading
from collections.abc import Iterable, Sequence

from ....devices.names import Device
from ....runs.placement import OpTime, PlacedOp, Placement, Transfer


class Seen:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ops: dict[tuple[str, str, Device, Device], PlacedOp] = {}
        self._transfers: dict[Transfer, None] = {}
        self._notes: dict[str, None] = {}
        self.times: list[OpTime] = []
        self.timeline = ""
        self.changes = 0

    def add(self, ops: Iterable[PlacedOp], transfers: Sequence[Transfer] = ()) -> None:
        with self._lock:
            for op in ops:
                self._ops.setdefault((op.name, op.type, op.requested, op.actual), op)
            self._transfers |= dict.fromkeys(transfers)
            self.changes += 1

    def miss(self, note: str) -> None:
        """Notes what could not be seen."""
        with self._lock:
            self._notes[note] = None
            self.changes += 1

    def placement(self) -> Placement:
        with self._lock:
            ops = sorted(self._ops.values(), key=lambda op: op.name)
            return Placement(ops, list(self._transfers), self.times, notes=list(self._notes))
