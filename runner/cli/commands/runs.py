"""`tfrig runs [FILTER...]`: list the runs that were started from this folder."""

import argparse
from pathlib import Path

from ...console.listing import show_runs
from ...console.terminal import say, show_json
from ...runs.listing import filtered, list_runs, sorted_by


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tfrig runs", description="List the runs of this folder, newest first."
    )
    parser.add_argument(
        "filters",
        metavar="FILTER",
        nargs="*",
        help='part of a name, or like status=failed, "model=resnet*" or "accuracy>0.9"',
    )
    parser.add_argument("--sort", metavar="KEY", help="a metric, best first; a column; or a key")
    parser.add_argument("--reverse", action="store_true", help="the other way round")
    parser.add_argument("--json", action="store_true", help="print the list as JSON")
    options = parser.parse_intermixed_args(arguments)
    every = list_runs(Path.cwd())
    if options.sort or options.reverse:
        every = sorted_by(every, options.sort or "age", reverse=options.reverse)
    runs = filtered(every, options.filters)
    if options.json:
        show_json([run.as_json() for run in runs])
    elif runs:
        show_runs(runs, options.sort)
    else:
        say(f"None of the {len(every):,} runs matches." if every else "No run was started here.")
    return 0
