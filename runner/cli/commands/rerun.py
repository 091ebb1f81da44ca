"""`tfrig rerun RUN [OVERRIDES]`: a new run from a saved configuration."""

import argparse
from pathlib import Path

from ...launch.rerun import Rerun
from ...launch.slurm import refuse_login_node
from ...runs.index import find_run
from ..help import HERE_HELP, RUN_HELP, SAVED_CODE_HELP


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tfrig rerun", description="Start a run or a sweep anew, with its saved settings."
    )
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("overrides", nargs="*", help="such as device=cpu1 or seed=1")
    parser.add_argument("--config-dir", metavar="DIR", help="a folder with options of your own")
    parser.add_argument("--saved-code", action="store_true", help=SAVED_CODE_HELP)
    parser.add_argument("--here", action="store_true", help=HERE_HELP)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options = parser.parse_intermixed_args(arguments)
    folder = find_run(options.run, Path.cwd())
    if not options.here:
        refuse_login_node(folder, ["rerun", *arguments])
    rerun = Rerun(options.overrides, options.config_dir, options.saved_code, options.json)
    return rerun.start(folder)
