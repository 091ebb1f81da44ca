"""`tfrig compare RUN...`, and the end of every sweep."""

import argparse
import hashlib
import os
import textwrap
from collections.abc import Sequence
from pathlib import Path

from ...console.table import table_lines
from ...console.terminal import keeping_stdout_for_json, out, say, show_json, warn
from ...errors import JobError, RequestError
from ...invocation import command_line, short_path
from ...phrases import counted
from ...reports.comparison.report import CSV, HTML, JSON, Comparison
from ...reports.comparison.runs import read_compared_runs
from ...reports.comparison.table import columns_of, footnotes
from ...runs.files import cannot_write
from ...runs.index import find_run, jobs_of
from ...runs.records import Record
from ...tracking.links import DEFAULT_PORT, local_address, server_address, view_of
from ...uris import OUTPUTS
from ..help import RUN_HELP

_WIDEST_PROSE = 100


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tfrig compare", description="Compare runs, or the jobs of past sweeps."
    )
    parser.add_argument("runs", metavar="RUN", nargs="+", help=RUN_HELP)
    parser.add_argument("--json", action="store_true", help="print the comparison as JSON")
    options = parser.parse_intermixed_args(arguments)
    chosen = list(dict.fromkeys(find_run(name, Path.cwd()) for name in options.runs))
    if not _runs_in(chosen):
        raise RequestError(
            f"The sweep {short_path(chosen[0])} has no jobs.", "Name other runs to compare."
        )
    with keeping_stdout_for_json(options.json):
        answer = _conclude(chosen)
    if options.json:
        show_json(answer)
    return 0


def conclude_sweep(folder: Path) -> object:
    """Shows and saves the sweep's comparison, and returns it for --json."""
    if not jobs_of(folder):
        say("The sweep ended before its first job.")
        return {"format": 1, "verdict": [], "rows": [], "runs": [], "report": None, "link": None}
    say("")
    return _conclude([folder])


def _conclude(chosen: Sequence[Path]) -> object:
    folders, record = _runs_in(chosen), Record.read(chosen[0])
    runs = read_compared_runs(folders)
    if len(chosen) == 1 and record.kind == "sweep":
        comparison = Comparison(record.name, runs, is_search=record.planned_jobs is None)
        _show(comparison, legend=[])
        report = _save(comparison, chosen[0])
    else:
        comparison = Comparison(counted(len(folders), "run"), runs)
        _show(comparison, legend=[f"#{run.number} {short_path(run.folder)}" for run in runs])
        report = _save(comparison, _folder_for(folders))
    return comparison.as_json() | {"report": report, "link": _show_link(chosen)}


def _runs_in(chosen: Sequence[Path]) -> list[Path]:
    each = [jobs_of(f) if Record.read(f).kind == "sweep" else [f] for f in chosen]
    return list(dict.fromkeys(folder for folders in each for folder in folders))


def _folder_for(selection: Sequence[Path]) -> Path:
    """The same runs always get the same folder, and other runs another."""
    digest = hashlib.sha256(b"\0".join(map(os.fsencode, selection))).hexdigest()
    return Path.cwd() / OUTPUTS / "comparisons" / digest[:8]


def _show(comparison: Comparison, legend: Sequence[str]) -> None:
    above, below, *rows = table_lines(columns_of(comparison.rows), out.width)
    say(f"{above}\n{below}", "bold")
    say("\n".join(rows))
    for note in [*footnotes(comparison.rows), *legend]:
        say(note, "dim")
    say("")
    width = min(out.width, _WIDEST_PROSE)
    for statement in comparison.verdict:
        text = textwrap.fill(
            statement.text,
            width,
            subsequent_indent="  ",
            break_long_words=False,
            break_on_hyphens=False,
        )
        say(text, "yellow" if statement.is_warning else "bold")
    say("")


def _save(comparison: Comparison, folder: Path) -> str | None:
    """The answer is on the screen by now, so a full disk is only worth a warning."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        comparison.write(folder)
    except (OSError, JobError) as error:
        warn(str(cannot_write(folder, error) if isinstance(error, OSError) else error))
        return None
    say(f"Report: {short_path(folder / HTML)}\n  with {CSV} and {JSON} beside it")
    return str(folder / HTML)


def _show_link(chosen: Sequence[Path]) -> str | None:
    view = view_of(chosen)
    if view.caveat:
        say(view.caveat)
    if view.page is None:
        return None
    if address := server_address(view.store):
        say(f"Curves in MLflow:\n  {address}{view.page}")
    elif view.can_be_served:
        address = local_address(DEFAULT_PORT)
        say(f"Curves in MLflow: {command_line('ui', *chosen)}\n  serves {address}{view.page}")
    return address and address + view.page
