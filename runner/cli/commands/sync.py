"""`tfrig sync [RUN]`: send MLflow what it missed."""

import argparse
from pathlib import Path

from ...console.terminal import keeping_stdout_for_json, say, show_error, show_json, warn
from ...invocation import short_path
from ...launch.lifecycle import correct_abandoned_runs
from ...runs.index import find_run, run_id_of
from ...tracking.backlog import REDIRECT_KEYS, redirect, runs_behind, with_started_jobs
from ...tracking.live import LiveMirror


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tfrig sync", description="Send MLflow what it missed. Nothing arrives twice."
    )
    parser.add_argument("run", metavar="RUN", nargs="?", help="default: every run that is behind")
    parser.add_argument(
        "overrides", nargs="*", help=f"to send it elsewhere: {' or '.join(REDIRECT_KEYS)}"
    )
    parser.add_argument("--json", action="store_true", help="print each folder's MLflow id as JSON")
    options = parser.parse_intermixed_args(arguments)
    sent = {}
    with keeping_stdout_for_json(options.json):
        correct_abandoned_runs()
        folders = (
            runs_behind()
            if options.run is None
            else with_started_jobs(find_run(options.run, Path.cwd()))
        )
        if options.overrides:
            redirect(folders, options.overrides)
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
