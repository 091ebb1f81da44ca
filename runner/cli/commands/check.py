"""`tfrig check OVERRIDES`: everything that is wrong with a run or a sweep, without training."""

from dataclasses import asdict

from ...console.terminal import say, show_error, show_json, warn
from ...errors import RequestError, RequestErrors, TfrigError
from ...launch.check import JobCheck, check_job
from ...launch.request import read_request
from ...phrases import counted

_USAGE = """\
usage: tfrig check [-m] [--json] [--config-dir DIR] [OVERRIDES ...]

Validate a run or a sweep without training: its keys and values, its data, its graph, and whether
each op has a kernel for the requested device, even one that this machine lacks.
Exits 2 if a job would be refused; what would only fall back or move is a warning."""


def main(arguments: list[str]) -> int:
    if {"-h", "--help"} & set(arguments):
        print(_USAGE)
        return 0
    as_json = "--json" in arguments
    try:
        jobs, mistakes = read_request(arguments).checked_jobs()
    except RequestError as error:
        jobs, mistakes = [], error.errors
    if not as_json:
        show_error(RequestErrors(mistakes))
    checks = []
    for overrides, config in jobs:
        checks.append(check_job(overrides, config))
        if not as_json:
            _show(checks[-1])
    problems = len(mistakes) + sum(len(each.errors) for each in checks)
    if as_json:
        errors = [str(each) for each in mistakes]
        show_json({"ok": not problems, "errors": errors, "jobs": [asdict(each) for each in checks]})
    elif problems:
        say(f"{counted(problems, 'problem')} would stop this.", "bold red")
    else:
        say("Nothing would stop this.", "bold green")
    return RequestError.exit_code if problems else 0


def _show(check: JobCheck) -> None:
    say(" ".join(check.overrides) or "the default job", "bold")
    for note in check.notes:
        say(f"  {note}")
    for warning in check.warnings:
        warn(warning)
    for error in check.errors:
        show_error(TfrigError(error))
