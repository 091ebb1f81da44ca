"""Finds runs by folder, by MLflow id, or as `latest`, without loading MLflow."""

import contextlib
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import RequestError
from ..uris import OUTPUTS
from .records import Record, Stored

LATEST = "latest"
# Lists the run folders started from here, since hydra.run.dir can put them anywhere.
_INDEX = "runs.jsonl"


class Mirrored(Stored):
    """How much of a run has reached MLflow."""

    file_name = "mlflow.json"

    run_id: str | None = None
    experiment_id: str | None = None
    journal_offset: int = 0  # in the metrics log, in bytes; format 1's key
    ended: float | None = None  # the record's, once all of an ended run has arrived


def add_to_index(folder: Path, cwd: Path) -> None:
    outputs = (cwd / OUTPUTS).resolve()
    folder = folder.resolve()
    entry = folder.relative_to(outputs) if folder.is_relative_to(outputs) else folder
    with contextlib.suppress(OSError):  # the run can still be named by its folder
        outputs.mkdir(exist_ok=True)
        with (outputs / _INDEX).open("a", encoding="utf-8") as file:
            file.write(json.dumps(os.fspath(entry)) + "\n")


def known_runs(cwd: Path) -> dict[Path, Record]:
    """Every readable run that was started from `cwd` or lies in its outputs, oldest first."""
    outputs = (cwd / OUTPUTS).resolve()
    patterns = (f"*/*/{Record.file_name}", f"*/*/*/{Record.file_name}")
    folders = {file.parent for pattern in patterns for file in outputs.glob(pattern)}
    with contextlib.suppress(OSError):
        for line in (outputs / _INDEX).read_bytes().splitlines():
            with contextlib.suppress(ValueError):
                folders.add(outputs / json.loads(line))
    runs = {}
    for folder in folders:
        with contextlib.suppress(RequestError):
            runs[folder] = Record.read(folder)
    return dict(sorted(runs.items(), key=lambda run: run[1].created))


def find_run(name: str, cwd: Path) -> Path:
    """The folder that RUN means: itself, an MLflow id or a unique prefix of one, or `latest`."""
    folder = Path(cwd, Path(name).expanduser())
    if (folder / Record.file_name).exists():
        return folder.resolve()
    if name == LATEST:
        return latest_run(cwd)
    runs = known_runs(cwd)
    matches = [folder for folder in runs if name and run_id_of(folder).startswith(name)]
    if len(matches) > 1:
        ids = ", ".join(run_id_of(folder) for folder in matches[:5])
        raise RequestError(f"Several runs' ids start with {name}.", f"Type more of one: {ids}")
    if not matches:
        raise RequestError(
            f"There is no run {name} here.",
            "Give a run's folder. An MLflow id is looked up among the runs "
            f"started from the current folder, which has {len(runs)}.",
        )
    return matches[0]


def latest_run(cwd: Path, before: float = math.inf) -> Path:
    """The training run or sweep that was created last, however it stands."""
    for folder, run in reversed(known_runs(cwd).items()):
        if run.sweep is None and run.kind != "evaluation" and run.created < before:
            return folder
    raise RequestError(
        f"There is no run {LATEST} here. No run was started from this folder.",
        "Go to the folder that you trained in, or give a run's folder.",
    )


def run_id_of(folder: Path) -> str:
    mirrored = Mirrored.read_if_present(folder)
    return (mirrored and mirrored.run_id) or ""


def jobs_of(sweep: Path) -> list[Path]:
    """A sweep's jobs, in its order."""
    records = {file.parent: Record.read(file.parent) for file in sweep.rglob(Record.file_name)}
    jobs = [folder for folder, record in records.items() if record.kind == "job"]
    return sorted(jobs, key=lambda folder: records[folder].created)


def runs_in(chosen: Sequence[Path]) -> list[Path]:
    """The runs themselves, with each sweep's jobs in its place."""
    each = [jobs_of(f) if Record.read(f).kind == "sweep" else [f] for f in chosen]
    return list(dict.fromkeys(folder for folders in each for folder in folders))
