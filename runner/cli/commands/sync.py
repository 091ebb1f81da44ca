"""`tfrig sync [RUN]`: send MLflow what it missed."""

import argparse
from pathlib import Path

from ...config.overrides import split_override
from ...console.terminal import keeping_stdout_for_json, say, show_error, show_json, warn
from ...errors import RequestError
from ...invocation import short_path
from ...launch.lifecycle import correct_abandoned_runs
from ...runs.folder import lock_run, store_from
from ...runs.index import Mirrored, find_run, jobs_of, known_runs, run_id_of
from ...runs.records import Record
from ...tracking.live import LiveMirror
from ...uris import choose_store

_KEYS = ("tracking.uri", "tracking.experiment")


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tfrig sync", description="Send MLflow what it missed. Nothing arrives twice."
    )
    parser.add_argument("run", metavar="RUN", nargs="?", help="default: every run that is behind")
    parser.add_argument("overrides", nargs="*", help=f"to send it elsewhere: {' or '.join(_KEYS)}")
    parser.add_argument("--json", action="store_true", help="print each folder's MLflow id as JSON")
    options = parser.parse_intermixed_args(arguments)
    sent = {}
    with keeping_stdout_for_json(options.json):
        correct_abandoned_runs()
        folders = (
            _behind() if options.run is None else _with_jobs(find_run(options.run, Path.cwd()))
        )
        if options.overrides:
            _redirect(folders, options.overrides)
        for folder in folders:
            if problem := LiveMirror.push_once(folder, warn):
                show_error(problem)
            else:
                sent[str(folder)] = run_id_of(folder)
                say(f"{short_path(folder)} is up to date in MLflow, as run {run_id_of(folder)}")
        if not folders:
            say("MLflow has all of every run.")
    if options.json:
        show_json(sent)
    return 0 if len(sent) == len(folders) else 1


def _behind() -> list[Path]:
    return [
        folder
        for folder, record in known_runs(Path.cwd()).items()
        if record.started and record.ended != (Mirrored.read_if_present(folder) or Mirrored()).ended
    ]


def _with_jobs(folder: Path) -> list[Path]:
    folders = dict.fromkeys([folder, *jobs_of(folder)])
    return [each for each in folders if Record.read(each).started]


def _redirect(folders: list[Path], overrides: list[str]) -> None:
    values = {key: value for _, key, value in map(split_override, overrides)}
    for key, value in values.items():
        if key not in _KEYS or not value:
            raise RequestError(
                f"sync cannot change {key}.", f"It takes {'=... and '.join(_KEYS)}=..."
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
