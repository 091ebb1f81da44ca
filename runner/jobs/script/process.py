"""A script's process. Unlike other jobs', it has the terminal's streams, and may have children."""

import codecs
import contextlib
import locale
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from ...runs.files import cannot_write
from ...runs.metrics import MetricsLog
from ..interrupts import Interrupts
from ..job import Job
from ..messages import JobRequest, Message, Notice, Outcome, Printed
from ..process import JobProcess
from .output import ChatterFilter, PrintedMetrics

_CHUNK_BYTES = 2**16
_MOST_CHUNKS_LEFT = 64  # a pipe holds fewer, so more would be from a child that goes on writing


class Streams(NamedTuple):
    """Connections only so that multiprocessing passes their descriptors on."""

    stdin: Connection | None
    stdout: Connection
    stderr: Connection


def start_process(
    job: Job, request: JobRequest, log: Path, environment: Mapping[str, str]
) -> JobProcess:
    if job.config.script is None:
        return JobProcess(job.target, request, log, environment)
    return ScriptProcess(job, request, log, environment)


class ScriptProcess(JobProcess):
    """Its output is read here, so that none is lost if it crashes."""

    def __init__(
        self, job: Job, request: JobRequest, log: Path, environment: Mapping[str, str]
    ) -> None:
        assert job.config.script is not None
        (stdout, to_stdout), (stderr, to_stderr) = (multiprocessing.Pipe(False) for _ in range(2))
        streams = Streams(None if job.label else _own_stdin(), to_stdout, to_stderr)
        try:
            with_streams = replace(request, arguments={"streams": streams})
            super().__init__(job.target, with_streams, log, environment)
        finally:
            for stream in filter(None, streams):
                stream.close()
        decoder = codecs.getincrementaldecoder(locale.getpreferredencoding(False))
        self._decoders = {stdout: decoder("replace"), stderr: decoder("replace")}
        self._stderr, self._log = stderr, log
        self._chatter = ChatterFilter()
        self._printed = PrintedMetrics(job.config.script.metrics, MetricsLog(job.folder))
        self._waiting: deque[Message] = deque()
        self._has_ended = self._sentinel_has_fired = False

    def receive(self, timeout_seconds: float | None = None) -> Any:
        if not (self._waiting or self._has_ended):
            # A child that the script has forked keeps every pipe open, but not the sentinel.
            sentinel = [] if self._sentinel_has_fired else [self._process.sentinel]
            ready = wait([*self._decoders, self._messages, *sentinel], timeout_seconds)
            self._sentinel_has_fired |= any(each in ready for each in sentinel)
            self._read_output()
            if self._messages in ready or (self._sentinel_has_fired and not self._is_running()):
                self._read_message()
        if self._waiting:
            return self._waiting.popleft()
        raise EOFError if self._has_ended else TimeoutError

    def pass_on(self, interrupts: Interrupts) -> bool:
        """The script and its children get the signal itself, as they would from a terminal."""
        if interrupts.signal and not (interrupts.is_urgent or self._was_asked_to_stop):
            is_usual = interrupts.signal in (signal.SIGINT, signal.SIGHUP)
            with contextlib.suppress(ProcessLookupError):  # it has no group yet
                os.killpg(self.pid, interrupts.signal if is_usual else signal.SIGTERM)
                self._was_asked_to_stop = True
                return True
        return super().pass_on(interrupts)

    def kill(self) -> None:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(self.pid).children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    child.kill()
        self._kill_group()
        super().kill()

    def wait(self) -> int:
        for pipe in self._decoders:
            pipe.close()
        return super().wait()

    def _is_running(self) -> bool:
        """The sentinel also fires when a signal to the launcher's group ends the fork server."""
        try:
            return bool(psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE)
        except psutil.Error:
            return False

    def _read_message(self) -> None:
        try:
            message = super().receive(0)
        except (EOFError, TimeoutError):
            message = None
        if message is not None and not isinstance(message, Outcome):
            self._waiting.append(message)
            return
        self._has_ended = True
        self._process.join()
        self._kill_group()
        for _ in range(_MOST_CHUNKS_LEFT):
            self._read_output()
        if message is None:
            return
        message = replace(message, metrics=self._printed.finish() | message.metrics)
        if self._was_asked_to_stop:  # a script that saves and exits has still not finished
            message = replace(message, status="interrupted", error=None)
        if message.status == "finished":
            self._waiting += [Notice(text, is_warning=True) for text in self._printed.warnings()]
        self._waiting.append(message)

    def _read_output(self) -> None:
        for pipe in [each for each in self._decoders if each.poll()]:
            if not (chunk := os.read(pipe.fileno(), _CHUNK_BYTES)):
                del self._decoders[pipe]
                pipe.close()
                continue
            try:
                with self._log.open("ab") as log:
                    log.write(chunk)
            except OSError as error:
                raise cannot_write(self._log, error) from error
            text, is_stderr = self._decoders[pipe].decode(chunk), pipe is self._stderr
            if text := self._chatter.shown(text) if is_stderr else text:
                self._printed.read(text, is_stderr=is_stderr)
                self._waiting.append(Printed(text, is_stderr))

    def _kill_group(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)


def _own_stdin() -> Connection | None:
    try:
        return Connection(os.dup(0), writable=False)
    except OSError:
        return None
