"""Finds the weights that a name means: a run's, a TF-Slim checkpoint, or a published file."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from ..errors import RequestError, nearest
from ..runs.checkpoints import list_checkpoints
from ..runs.index import find_run, jobs_of, known_runs
from ..runs.records import Record
from ..slim.checkpoints import checkpoints_in, choose_from, index_of, locate_slim
from .section import Text, existing

NO_WEIGHTS = "none"
IMAGENET = "imagenet"
RUN_SUFFIX = ".npz"
PUBLISHED_SUFFIXES = (".h5", ".safetensors")


def locate_weights(name: str, cwd: Path) -> Path:
    """A run's folder, a Slim checkpoint's prefix, or a file: an archive, or one of weights."""
    path = Path(cwd, Path(name).expanduser()).resolve()
    try:
        if (path / Record.file_name).exists():
            return _with_checkpoint(path, cwd)
        if path.exists() or index_of(path).exists():
            return _locate_path(path)
        if name == "latest":
            return _with_checkpoint(_latest(cwd), cwd)
        if re.fullmatch("[0-9a-f]+", name):
            return _with_checkpoint(find_run(name, cwd), cwd)
        if beside := checkpoints_in(path.parent):
            raise RequestError(f"{path} does not exist.", choose_from(beside))
        return existing(path)
    except OSError as error:
        raise RequestError(f"{path} cannot be read: {error.strerror}.", "Check it.") from None


def _latest(cwd: Path) -> Path:
    """Passes over a sweep that has not ended: it is the one whose jobs are asking."""
    for folder, run in reversed(known_runs(cwd).items()):
        if run.sweep is None and (run.kind == "job" or (run.kind == "sweep" and run.ended)):
            return folder
    raise RequestError("No run was started from this folder.", "Give a run's folder.")


def _with_checkpoint(run: Path, cwd: Path) -> Path:
    if list_checkpoints(run):
        return run
    if jobs := [job for job in jobs_of(run) if job != run and list_checkpoints(job)]:
        raise RequestError(f"{run} is a sweep, not one run.", choose_from(jobs))
    others = [folder for folder in known_runs(cwd) if list_checkpoints(folder)]
    remedy = f"The newest that has one is {others[-1]}." if others else "Name a run that trained."
    raise RequestError(f"The run {run} has no checkpoint.", remedy)


def _locate_path(path: Path) -> Path:
    if path.name == "checkpoints" and list_checkpoints(path.parent):
        return path.parent
    if path.suffix in (RUN_SUFFIX, *PUBLISHED_SUFFIXES) and not path.is_dir():
        return path
    return locate_slim(path)


def _source(name: str, info: ValidationInfo) -> str:
    context = info.context or {}
    if context.get("saved"):  # the run has weights of its own by now, and the source may be gone
        return name
    cwd = context.get("cwd", Path.cwd())
    if name == IMAGENET and not Path(cwd, name).exists():
        raise RequestError(f"{name} is no run and no file.", f"Use model.weights={IMAGENET}.")
    return str(locate_weights(name, cwd))


def _word_or_source(name: str, info: ValidationInfo) -> str:
    if name in (NO_WEIGHTS, IMAGENET):
        return name
    try:
        return _source(name, info)
    except RequestError as error:
        if meant := nearest(name, (NO_WEIGHTS, IMAGENET)):
            raise RequestError(error.cause, f"Did you mean {meant}?") from None
        raise


WeightsSource = Annotated[Text, AfterValidator(_source)]
ModelWeights = Annotated[
    Text,
    BeforeValidator(lambda value: NO_WEIGHTS if value is None else value),
    AfterValidator(_word_or_source),
]
