"""`tfrig check OVERRIDES`: everything that is wrong with a run or a sweep, without training."""

from dataclasses import asdict, dataclass, field
from typing import Any

from ...config.schema import Config
from ...console.terminal import say, show_error, show_json, warn
from ...errors import RequestError, RequestErrors, TfrigError
from ...jobs.messages import Message, Notice
from ...jobs.untracked import run_untracked
from ...launch.request import read_request
from ...phrases import counted
from ...uris import redact

_USAGE = """\
usage: tfrig check [-m] [--json] [--config-dir DIR] [OVERRIDES ...]

Validate a run or a sweep without training: its keys and values, its data, its graph, and whether
each op has a kernel for the requested device, even one that this machine lacks.
Exits 2 if a job would be refused; what would only fall back or move is a warning."""


@dataclass
class JobCheck:
    overrides: list[str]
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    ops_checked: int = 0
    without_kernel: list[dict[str, Any]] = field(default_factory=list)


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
        checks.append(_check(overrides, config))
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


def _check(overrides: list[str], config: Config) -> JobCheck:
    check = JobCheck([redact(each) for each in overrides])

    def on_message(message: Message) -> None:
        if isinstance(message, Notice):
            (check.warnings if message.is_warning else check.notes).append(message.text)

    outcome = run_untracked("tfrig.engine.tasks.check:check", config, overrides, on_message)
    if outcome.error:
        check.errors.append(outcome.error)
        return check
    found = outcome.summary
    check.ops_checked, check.without_kernel = found["ops_checked"], found["without_kernel"]
    for device, cause in found["absent"].items():
        if config.needs_its_device:
            check.errors.append(f"{device} is not available, so the run would be refused.\n{cause}")
        else:
            check.warnings.append(
                f"{device} is not available, so the run would fall back.\n{cause}"
            )
    for op in check.without_kernel:
        text = "{op} has no kernel for {device}: {count} in the graph, such as {example}.".format(
            **op
        )
        if config.session.allow_soft_placement:
            check.warnings.append(f"{text}\nTensorFlow would move them to the CPU.")
        else:
            check.errors.append(f"{text}\nAllow soft placement, or pin them with device.pin.")
    if not check.ops_checked:
        check.warnings.append(
            "This build of TensorFlow has no GPU kernels to check the ops against."
        )
    elif not check.without_kernel:
        check.notes.append(
            f"All {check.ops_checked:,} ops have a kernel for their requested device."
        )
    return check


def _show(check: JobCheck) -> None:
    say(" ".join(check.overrides) or "the default job", "bold")
    for note in check.notes:
        say(f"  {note}")
    for warning in check.warnings:
        warn(warning)
    for error in check.errors:
        show_error(TfrigError(error))
