"""A run's folder: creating it, holding it while the run is alive, and reading its config."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import yaml

from ..config.schema import Config, flatten
from ..errors import RequestError
from ..uris import SQLITE, choose_store, redact, sqlite_path
from .files import cannot_write, write_text
from .index import add_to_index
from .records import Record

CONFIG = "config.yaml"
LOG = "run.log"
_LOCK = ".lock"


class RunIsAliveError(RequestError):
    pass


def create_job(
    folder: Path,
    config: Config,
    *,
    overrides: Sequence[str],
    choices: Mapping[str, str],
    cwd: Path,
    sweep: Path | None = None,
    label: str = "",
) -> None:
    """Leaves in a folder all that is needed to run the job, now or after a crash."""
    values = save_config(folder, config)
    record = Record(
        name=choices.get("model", "model"),
        overrides=[redact(each) for each in overrides],
        choices=dict(choices),
        label=redact(label),
        sweep=None if sweep is None else os.path.relpath(sweep, folder),
        store=store_from(folder, choose_store(config.tracking.uri, cwd)),
        experiment=config.tracking.experiment,
        parameters={**choices, **{key: _as_typed(value) for key, value in flatten(values)}},
    )
    create_run(folder, record, cwd)


def create_run(folder: Path, record: Record, cwd: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(folder, error) from error
    record.write(folder)
    add_to_index(folder, cwd)


def require_unused(folder: Path) -> None:
    if (folder / Record.file_name).exists():
        raise RequestError(
            f"{folder} already holds a run.",
            f"Choose another folder, or continue that run: tfrig resume {folder}",
        )


def save_config(folder: Path, config: Config) -> dict[str, Any]:
    values = config.model_dump()
    if uri := config.tracking.uri:
        values["tracking"]["uri"] = redact(uri)
    write_text(folder / CONFIG, yaml.safe_dump(values, allow_unicode=True, sort_keys=False))
    return values


def saved_values(folder: Path) -> dict[str, Any]:
    try:
        return dict(yaml.safe_load((folder / CONFIG).read_bytes()))
    except (OSError, TypeError, ValueError, yaml.YAMLError) as error:
        raise RequestError(f"{folder / CONFIG} cannot be read: {error}", "Restore it.") from None


def hide_credentials(folder: Path) -> None:
    """Hydra saves its files before tfrig sees the configuration, with any credentials in it."""
    for path in [*folder.glob(".hydra/*.yaml"), *folder.glob("multirun.yaml")]:
        text = path.read_text(encoding="utf-8")
        if redact(text) != text:
            write_text(path, redact(text))


def store_from(folder: Path, uri: str) -> str:
    """A store that lies above the folder is named relative to it, so that both can move."""
    path = sqlite_path(uri)
    if path is not None and folder.is_relative_to(path.parent):
        return f"{SQLITE}{os.path.relpath(path, folder)}"
    return uri


def store_of(folder: Path, record: Record) -> str:
    path = sqlite_path(record.store)
    return record.store if path is None else f"{SQLITE}{(folder / path).resolve().as_posix()}"


@contextlib.contextmanager
def lock_run(folder: Path, patience_seconds: float = 2) -> Iterator[None]:
    """Marks the run as alive. The system lets go of the lock however the process ends."""
    lock = filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=patience_seconds)
    except filelock.Timeout:
        raise RunIsAliveError(
            f"{folder} is still running.", "Wait for it to end, or stop it with Ctrl-C."
        ) from None
    except OSError as error:
        raise cannot_write(folder, error) from error
    try:
        yield
    finally:
        lock.release()


def _as_typed(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
