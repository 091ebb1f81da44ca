"""One run of a script: sets its process up, runs it, and sums it up however it ends."""

import contextlib
import os
import resource
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import tensorflow as tf
import wrapt

from ...config.script.overrides import session_keys_set
from ...config.script.section import metric_key
from ...devices.names import HOST
from ...errors import JobError, TfrigError
from ...jobs.messages import JobRequest, Outcome, Send
from ...jobs.script import log
from ...runs.placement import PlacedOp
from ...runs.records import Record
from . import interpreter
from .channel import Channel
from .devices import ScriptDevices
from .environment import guard_environment
from .errors import explain_failure, unmet_pin
from .recording.keras_logs import KerasLogs
from .recording.recorder import Recorder
from .recording.summaries import Summaries
from .reporter import Reporter
from .settings import Settings
from .tf1 import names
from .tf1.detection import sign_of_keras_2, sign_of_tensorflow_1
from .tf1.formatting import LenientLoader, format_leniently
from .watching.calls import CallWatcher
from .watching.children import end_children, watch_children
from .watching.eager import EagerWatcher
from .watching.seen import Seen
from .watching.steps import Steps
from .wrapping import before

_UPDATE_SECONDS = 1
_MOST_TIME_ON_UPDATES = 0.02
_exit = os._exit


class ScriptRun:
    def __init__(self, request: JobRequest, send: Send) -> None:
        assert request.config.script is not None
        self._request, self._script = request, request.config.script
        self._channel = channel = Channel(send)
        self._cluster_dumps = Path(tempfile.mkdtemp(prefix="tfrig-"))
        self._seen, self._steps = seen, steps = Seen(), Steps()
        self._devices = devices = ScriptDevices(request, channel, self._end)
        overrides = Record.read(request.folder).overrides
        keys = session_keys_set(request.config.session.model_dump(), overrides)
        self._settings = Settings(request, keys, devices, channel)
        self._calls = CallWatcher(devices, seen, steps, channel, self._cluster_dumps, self._check)
        self._eager = EagerWatcher(devices, seen, channel, self._check)
        printed = [metric_key(name) for name in self._script.metrics]
        self._recorder = Recorder(request.folder, printed, channel, lambda: steps.count)
        self._summaries = Summaries(self._recorder)
        self._reporter = Reporter(request, devices, self._settings, seen, steps, channel)
        self._reporting = threading.RLock()
        self._is_v1, self._began = False, time.perf_counter()

    def run(self) -> NoReturn:
        self._choose_api()
        self._configure()
        self._watch()
        self._record()
        before(os, "_exit", self._exiting)
        threading.Thread(target=self._keep_reporting, name="tfrig", daemon=True).start()
        self._begin_thread()
        threading.setprofile(self._begin_thread)
        loader = LenientLoader if self._is_v1 else SourceFileLoader
        self._began = time.perf_counter()
        error = interpreter.run_as_main(self._script.file, self._script.arguments, loader)
        if self._channel.is_in_a_fork:
            interpreter.flush_output()
            _exit(_exit_code(error))
        self._summaries.flush()
        with contextlib.suppress(KeyboardInterrupt):
            interpreter.shut_down()
        if error is None or isinstance(error, KeyboardInterrupt):
            self._end(None, is_interrupted=error is not None)
        graph = self._calls.last_graph
        self._end(explain_failure(error, self._request, self._devices, graph, is_v1=self._is_v1))

    def _choose_api(self) -> None:
        api = self._script.api
        sign = sign_of_tensorflow_1(self._script.file) if api == "auto" else None
        self._is_v1 = api == "v1" or sign is not None
        names.mend_compat_v1()
        _on_each_keras(lambda keras: names.accept_lr(keras, self._channel.say))
        if self._is_v1:
            reason = f"{sign}; script.api=v2 overrules that" if sign else "script.api=v1"
            self._channel.say(f"Taking the script for TensorFlow 1 ({reason}).")
            names.use_tensorflow_1()
            format_leniently()
            if self._request.config.session.precision == "mixed":
                self._channel.say("session.precision has no effect on a TensorFlow 1 script.")
        elif api == "auto" and (sign := sign_of_keras_2(self._script.file)):
            reason = f"{sign}; script.api=v2 overrules that"
            self._channel.say(f"Taking the script for Keras 2 ({reason}).")
            names.use_keras_2()

    def _configure(self) -> None:
        self._settings.apply(self._cluster_dumps)
        self._devices.direct_graphs()
        if not self._is_v1:
            _on_each_keras(self._settings.apply_to_keras)
        legacy_keras = (lambda: None) if self._is_v1 else names.use_legacy_keras
        guard_environment(self._request.layout.environment, self._channel, legacy_keras)

    def _watch(self) -> None:
        self._calls.start(profile=self._request.config.session.profile)
        watch_children(self._seen, self._channel)
        tick = self._steps.gradients.tick
        before(tf.GradientTape, "gradient", lambda *_, **__: tf.executing_eagerly() and tick())

    def _record(self) -> None:
        _on_each_keras(KerasLogs(self._recorder, self._steps.batches).listen_to)
        wrapt.register_post_import_hook(self._share_mlflow_run, "mlflow")
        self._summaries.listen()
        log.listeners.append(
            lambda step, metrics: self._recorder.record(
                "log", step, {metric_key(name): value for name, value in metrics.items()}
            )
        )

    def _share_mlflow_run(self, _: object) -> None:
        from ...tracking.script_calls import share_run

        share_run(self._request.folder, self._channel.say, self._channel.warn)

    def _begin_thread(self, *as_a_profiler: Any) -> None:
        """Eager state is each thread's own, and a profiler is how to get into every new one."""
        if as_a_profiler:
            sys.setprofile(None)
        self._devices.direct_this_thread()
        self._eager.watch_this_thread()

    def _check(self, ops: Sequence[PlacedOp]) -> None:
        """Within a function, TensorFlow moves pinned ops even under strict placement."""
        if not self._request.config.session.allow_soft_placement:
            for op in ops:
                if op.moved and op.requested not in (HOST, *self._devices.layout.devices):
                    line = op.source or "The script"
                    self._end(unmet_pin(line, op.name, op.requested, self._request, self._devices))

    def _keep_reporting(self) -> None:
        seconds = 0.0
        while True:
            time.sleep(max(_UPDATE_SECONDS, seconds / _MOST_TIME_ON_UPDATES))
            with self._reporting:
                began = time.thread_time()
                try:
                    self._summaries.read()
                    self._reporter.update()
                except TfrigError as error:
                    self._end(error)
                seconds = time.thread_time() - began

    def _exiting(self, status: int) -> None:
        if not self._channel.is_in_a_fork:
            self._end(JobError(f"The script exited with code {status}") if status else None)

    def _end(self, error: TfrigError | None, *, is_interrupted: bool = False) -> NoReturn:
        """From any thread. No exception is raised in the script, which might catch it."""
        wall_seconds = time.perf_counter() - self._began
        with self._reporting:
            interpreter.flush_output()
            end_children()
            metrics = {}
            try:
                self._summaries.read()
                self._reporter.write()
                measured = self._measurements() | {"perf/wall_seconds": wall_seconds}
                self._recorder.record("tfrig", self._steps.count, measured)
                metrics = self._recorder.final()
                if error is None and not is_interrupted:
                    self._reporter.conclude()
            except TfrigError as late:
                error = error or late
            shutil.rmtree(self._cluster_dumps, ignore_errors=True)
            outcome = Outcome(
                "failed" if error else "interrupted" if is_interrupted else "finished",
                self._steps.count,
                error=str(error) if error else None,
                exit_code=error.exit_code if error else 0,
                metrics=metrics,
                summary={"api": "v1" if self._is_v1 else "v2"},
            )
            self._channel.send(outcome)
            _exit(0)

    def _measurements(self) -> dict[str, float]:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        metrics = {"perf/peak_memory_mb": peak / (2**20 if sys.platform == "darwin" else 2**10)}
        if any(name.startswith("gpu") for name in self._reporter.use.actual):
            with contextlib.suppress(ValueError, RuntimeError, tf.errors.OpError):
                gpus = [each.name for each in tf.config.list_logical_devices("GPU")]
                peaks = [tf.config.experimental.get_memory_info(name)["peak"] for name in gpus]
                metrics["perf/peak_gpu_memory_mb"] = max(peaks) / 2**20
        metrics |= self._settings.metrics()
        return metrics | self._steps.clock.metrics() | self._reporter.metrics()


def _on_each_keras(act: Callable[[ModuleType], None]) -> None:
    """On Keras 3 now, and on Keras 2 if it is ever imported."""
    for library in ("keras", "tf_keras"):
        wrapt.register_post_import_hook(act, library)


def _exit_code(error: BaseException | None) -> int:
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        return error.code
    return int(error is not None)
