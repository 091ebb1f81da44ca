"""Which runs MLflow has not had in full, and sending a run to another store or experiment."""

from pathlib import Path

from ..config.overrides import split_override
from ..errors import RequestError
from ..runs.folder import lock_run, store_from
from ..runs.index import Mirrored, jobs_of, known_runs
from ..runs.records import Record
from ..uris import choose_store

REDIRECT_KEYS = ("tracking.uri", "tracking.experiment")


def runs_behind() -> list[Path]:
    return [
        folder
        for folder, record in known_runs(Path.cwd()).items()
        if record.started and record.ended != (Mirrored.read_if_present(folder) or Mirrored()).ended
    ]


def with_started_jobs(folder: Path) -> list[Path]:
    folders = dict.fromkeys([folder, *jobs_of(folder)])
    return [each for each in folders if Record.read(each).started]


def redirect(folders: list[Path], overrides: list[str]) -> None:
    values = {key: value for _, key, value in map(split_override, overrides)}
    for key, value in values.items():
        if key not in REDIRECT_KEYS or not value:
            raise RequestError(
                f"sync cannot change {key}.", f"It takes {'=... and '.join(REDIRECT_KEYS)}=..."
            )
    for folder in folders:
        with lock_run(folder):
            record = Record.read(folder)
            before = record.store, record.experiment
            if uri := values.get("tracking.uri"):
                record.store = store_from(folder, choose_store(uri, Path.cwd()))
            record.experiment = values.get("tracking.experiment") or record.experiment
            if (record.store, record.experiment) != before:
                record.write(folder)
                Mirrored().write(folder)
