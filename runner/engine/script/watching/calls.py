"""Traces each distinct call of a Session or a `tf.function` once, and counts it ever after."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from .... import tensorflow_internals
from ....runs.placement import PlacedOp, Placement
from ...placement.profiling import chrome_trace, op_times
from ...placement.reader import placement_options
from ..channel import Channel
from ..devices import ScriptDevices
from ..host_ops import fills_input
from ..user_code import callers, users_line
from ..wrapping import before
from .eager import is_host_work
from .reader import CallReader
from .seen import Seen
from .steps import Clock, Steps

_UPDATE = re.compile("Apply|AssignSub|ScatterSub")


class CallWatcher:
    def __init__(
        self,
        devices: ScriptDevices,
        seen: Seen,
        steps: Steps,
        channel: Channel,
        cluster_dumps: Path,
        check: Callable[[Sequence[PlacedOp]], None],
    ) -> None:
        self.devices, self.seen, self.steps, self.channel = devices, seen, steps, channel
        self.check, self._cluster_dumps = check, cluster_dumps
        self.wants_profile = False
        self.last_graph: Any = None  # where an op that an error names is likely to be

    def start(self, *, profile: bool) -> None:
        self.wants_profile = profile
        tensorflow_internals.watch_sessions(self._session_call)
        tensorflow_internals.watch_functions(self._function_call)
        before(
            tf.compat.v1.Session,
            "partial_run",
            lambda *_, **__: self.seen.miss("Session.partial_run cannot be traced."),
        )

    def _session_call(self, session: Any, fetched: Sequence[Any]) -> "_Call":
        graph = self.last_graph = session.graph
        if session.sess_str:  # its GPU:0 may be another machine's
            self.seen.miss("What a Session runs on a server is not in the report.")
            return _Call(self, None, can_profile=False)
        is_input = bool(fetched) and all(fills_input(op.type) for op in fetched)
        reader = CallReader(graph, self.devices, self._cluster_dumps, is_input=is_input)
        return _Call(self, reader, can_profile=True)

    def _function_call(self, graph: Any, device: str) -> "_Call":
        self.last_graph = graph
        reader = CallReader(
            graph, self.devices, self._cluster_dumps, callers_device=device, is_input=is_host_work()
        )
        return _Call(self, reader, can_profile=False)


class _Call:
    def __init__(
        self, watcher: CallWatcher, reader: CallReader | None, *, can_profile: bool
    ) -> None:
        self._watcher, self._can_profile = watcher, can_profile
        self._reader = reader
        self._clock: Clock | None = None
        self.options: Any = reader and placement_options(watcher.devices.layout)

    def made(self) -> None:
        if (clock := self._clock) is not None:
            clock.tick()
            if clock is not (steps := self._watcher.steps).updates:
                steps.offer(clock)

    def traced(self, run_metadata: Any, seconds: float) -> None:
        # Without its reader, this keeps no graph alive.
        reader, self._reader, self.options = self._reader, None, None
        watcher = self._watcher
        if watcher.channel.is_in_a_fork:
            return
        if reader is None:
            self._profile(run_metadata)
        elif placement := self._read(reader, run_metadata):
            watcher.seen.add(placement.ops, placement.transfers)
            watcher.check(placement.ops)
            if any(_UPDATE.search(op.type) for op in placement.model_ops):
                self._clock = watcher.steps.updates
                if watcher.wants_profile and self._can_profile:
                    watcher.wants_profile = False
                    self.options = tf.compat.v1.RunOptions(trace_level="FULL_TRACE")
            elif placement.model_ops:
                self._clock = Clock()
        if self._clock is not None:
            self._clock.first_step_seconds = self._clock.first_step_seconds or seconds
            self._clock.skip_next()
        self.made()

    def _read(self, reader: CallReader, run_metadata: Any) -> Placement | None:
        reason = "TensorFlow gave no record of it"
        try:
            if run_metadata.partition_graphs:
                return reader.read(run_metadata)
        except Exception as error:  # no graph, however odd, may cost the script its run
            reason = repr(error)
        line = users_line(callers()) or "a library"
        self._watcher.seen.miss(f"A call from {line} is not in the report: {reason}.")
        return None

    def _profile(self, run_metadata: Any) -> None:
        if run_metadata.step_stats.dev_stats and self._clock is self._watcher.steps.updates:
            seen = self._watcher.seen
            seen.times = op_times(run_metadata, seen.placement(), 1)
            seen.timeline = chrome_trace(run_metadata)
