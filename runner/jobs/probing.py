"""Tries each device in a throwaway process, and records an error, a crash or a hang as a fact."""

import contextlib
import dataclasses
import os
import re
import tempfile
import threading
import time
from pathlib import Path

import psutil

from ..devices.machine.facts import NO_ANSWER, MachineFacts, Probe
from ..devices.machine.visibility import visible_slots
from ..devices.names import HOST, XLA_CPU, Device
from ..devices.selection import assign
from .interrupts import signal_name
from .process import JobProcess
from .tasks import PROBE, ProbeArguments

LISTING_STEPS = ("import", "find")
ALL_STEPS = (*LISTING_STEPS, "matmul", "convolution", "xla")
STEP_LIMIT_SECONDS = 120.0

_MAX_ERROR_CHARACTERS = 400
# The line of a traceback that names the exception, or of TensorFlow's log that gives up on a GPU.
_PYTHON_ERROR = re.compile(r"^[\w.]*(?:Error|Exception): (?!Traceback).+", re.MULTILINE)
_NATIVE_ERROR = re.compile(
    r"(?:failed call to cuInit|Cannot dlopen|Could not find cuda drivers|Ignoring visible gpu"
    r"|Loaded runtime CuDNN library|Check failed).*"
)


def probe_devices(
    facts: MachineFacts, steps: tuple[str, ...], limit_seconds: float = STEP_LIMIT_SECONDS
) -> MachineFacts:
    """The facts with a probe of each device that may exist, seeing just what a job on it would."""
    gpus = [Device("gpu", index) for index in range(len(visible_slots(facts)))]
    probes = []
    for device in (HOST, XLA_CPU, *gpus):
        assignment = assign(str(device), facts)
        if not assignment.missing:
            probes.append(probe_device(device, assignment.environment, steps, limit_seconds))
            if probes[-1].failed == "import":
                break
    return dataclasses.replace(facts, probes=tuple(probes))


def probe_device(
    device: Device, environment: dict[str, str], steps: tuple[str, ...], limit_seconds: float
) -> Probe:
    if device == XLA_CPU:
        flags = f"{os.environ.get('TF_XLA_FLAGS', '')} --tf_xla_enable_xla_devices"
        environment = {**environment, "TF_XLA_FLAGS": flags.strip()}
    request = ProbeArguments(Device("gpu") if device.is_gpu else device, steps)
    with tempfile.TemporaryDirectory(prefix="tfrig-probe-") as folder:
        log = Path(folder, "probe.log")
        log.touch()
        deadline = time.monotonic() + limit_seconds
        process = _start(request, log, environment, limit_seconds)
        for position, step in enumerate(steps):
            if (error := _await_step(process, log, deadline, limit_seconds)) is not None:
                error = " ".join(error.split())[:_MAX_ERROR_CHARACTERS]
                return Probe(device.option, steps[:position], step, error)
            deadline = time.monotonic() + limit_seconds
        process.wait()
    return Probe(device.option, steps)


def _start(
    request: ProbeArguments, log: Path, environment: dict[str, str], limit_seconds: float
) -> JobProcess:
    # Starting waits for the fork server's import of TensorFlow, which may itself be what hangs.
    watchdog = threading.Timer(limit_seconds, _kill_fork_server)
    watchdog.start()
    try:
        return JobProcess(PROBE.target, request, log, environment)
    finally:
        watchdog.cancel()


def _kill_fork_server() -> None:
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if "multiprocessing.forkserver" in " ".join(child.cmdline()):
                child.kill()


def _await_step(
    process: JobProcess, log: Path, deadline: float, limit_seconds: float
) -> str | None:
    """None if the step passed. Otherwise the process is over, and this says why."""
    try:
        if (error := process.receive(max(0, deadline - time.monotonic()))) is None:
            return None
        process.wait()
    except TimeoutError:
        process.kill()
        process.wait()
        error = f"{NO_ANSWER} {limit_seconds:g} seconds"
    except KeyboardInterrupt:
        process.kill()  # it ignores Ctrl-C, and Python would wait for it before exiting
        raise
    except EOFError:
        error = _cause_of_death(process.wait(), log.read_text("utf-8", "replace"))
    native = _NATIVE_ERROR.search(log.read_text("utf-8", "replace"))
    return f"{native[0]} ({error})" if native else str(error)


def _cause_of_death(exit_code: int, output: str) -> str:
    if exit_code < 0:
        return f"the process was killed by {signal_name(-exit_code)}"
    raised = _PYTHON_ERROR.findall(output)
    return raised[-1] if raised else f"the process exited with code {exit_code}"
