"""Training from Python, for notebooks and scripts."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from .errors import JobError, RequestError
from .runs.records import Result


class RunResult(Result):
    """What `result.json` holds, and the `folder` that holds it.

    The fields most used are `status`, `steps`, `metrics` (by name, such as "eval/loss"),
    `summary`, `run_id` (MLflow's) and `device`, with its `requested`, `actual` and `fell_back`.
    """

    folder: Path


def train(*overrides: str, config_dir: str | os.PathLike[str] | None = None) -> RunResult:
    """Runs one job, as `tfrig OVERRIDES` does, and prints its progress to standard error.

    Takes `key=value` overrides, and a folder with options of your own. Returns the finished run's
    result. Raises RequestError for a wrong request, and JobError if the job fails. Interrupting
    it saves a checkpoint. The work is done in other processes, so the caller never loads
    TensorFlow.
    """
    if flags := [each for each in overrides if "=" not in each or each.startswith("-")]:
        raise RequestError(f"{flags[0]} is not a key=value override.", "For a sweep, use a loop.")
    arguments = ["--json", "hydra.mode=RUN", *overrides]
    if config_dir is not None:
        arguments.append(f"--config-dir={os.fspath(config_dir)}")
    exit_code, printed = _call(arguments)
    result = RunResult.model_validate_json(printed)
    if exit_code == 0:
        return result
    kind = RequestError if exit_code == RequestError.exit_code else JobError
    raise kind(result.error or f"The job was {result.status}.")


def _call(arguments: list[str]) -> tuple[int, bytes]:
    """The command's exit code and standard output. Raises the error that stopped it, if one did."""
    with tempfile.TemporaryDirectory(prefix="tfrig-") as scratch:
        answer, error = Path(scratch, "answer"), Path(scratch, "error")
        command = [sys.executable, "-P", "-m", "tfrig.cli.for_api", str(error), *arguments]
        with answer.open("wb") as stdout:
            exit_code = _relay(command, stdout.fileno())
        if error.exists():
            raise pickle.loads(error.read_bytes())
        if not (printed := answer.read_bytes()):
            raise JobError(f"tfrig ended with code {exit_code}.", "Its output above says why.")
    return exit_code, printed


def _relay(command: list[str], stdout: int) -> int:
    """Copies the command's standard error to `sys.stderr`, which is all that a notebook shows."""
    with subprocess.Popen(
        command,
        stdout=stdout,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        env={**os.environ, "PYTHONIOENCODING": "utf-8"},
        start_new_session=True,  # so that Ctrl-C reaches it once, from here
    ) as process:
        assert process.stderr is not None
        try:
            for line in process.stderr:
                sys.stderr.write(line)
        except KeyboardInterrupt:
            process.send_signal(signal.SIGTERM)
            sys.stderr.write(process.stderr.read())
            raise
    return process.returncode
