"""`tfrig resume RUN [OVERRIDES]`: continue a run, or a sweep's unfinished jobs."""

import argparse
import contextlib
import os
from dataclasses import replace
from pathlib import Path

from ...config.overrides import split_override
from ...config.saved import apply_overrides
from ...console.progress import Display
from ...console.summary import show_result_json
from ...console.terminal import say, warn
from ...devices.cluster import find_cluster
from ...errors import RequestError
from ...invocation import command_line, short_path
from ...jobs.job import Job
from ...jobs.pool import Pool
from ...jobs.process import warm_up
from ...launch.lifecycle import cluster_for, refuse_missing_devices, run_alone, running_sweep
from ...launch.worker import follow_chief
from ...runs.folder import lock_run, saved_values
from ...runs.index import find_run, jobs_of
from ...runs.records import Record, Result
from ...runs.resuming import changed_keys, require_same_experiment
from ..help import RUN_HELP

_LENGTHENING = {"train.steps", "train.epochs", "train.unfreeze_epochs", "train.patience"}


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="tfrig resume", description="Continue a run, or a sweep's unfinished jobs."
    )
    parser.add_argument("run", metavar="RUN", help=RUN_HELP)
    parser.add_argument("overrides", nargs="*", help="such as device=cpu or train.steps=2000")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options = parser.parse_intermixed_args(arguments)
    folder = find_run(options.run, Path.cwd())
    cluster = find_cluster(os.environ)
    is_follower = cluster is not None and not cluster.is_chief
    with contextlib.nullcontext() if is_follower else lock_run(folder):
        record = Record.read(folder)
    if record.kind == "evaluation":
        raise RequestError("An evaluation cannot be resumed.", "Run `tfrig evaluate` again.")
    if record.kind == "sweep":
        return _resume_sweep(folder, record, options.overrides, as_json=options.json)
    if (job := _job_to_resume(folder, options.overrides)) is not None:
        refuse_missing_devices(job.config, job.command)
        if (cluster := cluster_for(job.config)) and is_follower:
            return follow_chief(job.config, job.command, cluster)
        return run_alone(replace(job, cluster=cluster), as_json=options.json).exit_code
    if options.json:
        show_result_json(folder, Result.read(folder))
    else:
        longer = command_line("resume", folder, f"train.steps={2 * Result.read(folder).steps}")
        say(f"{short_path(folder)} has finished. To train it for longer: {longer}")
    return 0


def _resume_sweep(folder: Path, record: Record, overrides: list[str], *, as_json: bool) -> int:
    folders = jobs_of(folder)
    jobs = [job for each in folders if (job := _job_to_resume(each, overrides))]
    if jobs:
        cluster_for(jobs[0].config, is_sweep=True)
        warm_up()
    with running_sweep(folder, as_json=as_json) as sweep:
        say(f"{len(folders) - len(jobs)} of {len(folders)} jobs have finished already.")
        if record.planned_jobs is None:
            say("This was a search. Its unfinished trials are completed; no new ones are proposed.")
        elif (unknown := record.planned_jobs - len(folders)) > 0:
            warn(f"{unknown} more jobs never got a folder. Only a new sweep can run those.")
        if jobs:
            options = jobs[0].config.sweep
            with Display(is_sweep=True) as display:
                Pool(display, options.parallel, options.fail_fast).run(jobs)
    return sweep.exit_code


def _job_to_resume(folder: Path, overrides: list[str]) -> Job | None:
    """None if the run has finished, and the overrides give it no more to do."""
    record, saved = Record.read(folder), saved_values(folder)
    config, _ = apply_overrides(saved, overrides)
    require_same_experiment(changed_keys(saved, config))
    # By what was typed: a chief may have saved its changes before another worker reads them.
    is_longer = _LENGTHENING & {split_override(each)[1] for each in overrides}
    if record.status == "finished" and not is_longer:
        return None
    command = ["resume", short_path(folder), *overrides]
    return Job(folder, config, command, record.label, changes=overrides)
