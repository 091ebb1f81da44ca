"""Which files of a run's folder are its own. hydra.run.dir may name a folder that holds others."""

import contextlib
import shutil
from collections.abc import Iterable
from pathlib import Path

from ..errors import JobError, RequestError
from ..invocation import short_path
from ..uris import OUTPUTS
from .checkpoints import CHECKPOINTS, checkpoint_name, list_checkpoints
from .code import SAVED_CODE
from .files import PARTIAL, OutwardLinkError, inside
from .folder import CONFIG, LOG, MODEL, TENSORBOARD
from .metrics import METRICS_FILE
from .records import Record
from .results import result_of
from .trained import reported_checkpoint

# Patterns, by the folder within the run's. The record comes last: until then, it is still a run.
_OWN = {
    CHECKPOINTS: ("step-*.npz", f".*{PARTIAL}"),
    TENSORBOARD: ("events.out.tfevents.*.tfrig",),
    ".hydra": ("config.yaml", "hydra.yaml", "overrides.yaml"),
    ".": (
        *(SAVED_CODE, CONFIG, LOG, METRICS_FILE, "session.pbtxt", "timeline.json", f".*{PARTIAL}"),
        *("placement.csv", "placement.html", "fit.png", "per_class.csv"),
        *("confusion_matrix.csv", "confusion_matrix.png", "mistakes.csv", "mistakes.html"),
        *("comparison.csv", "comparison.html", "comparison.json", "tuning.json"),
        *("multirun.yaml", "optimization_results.yaml", ".submitit"),
        *("result.json", "result.json.damaged", "mlflow.json", ".mlflow.lock", Record.file_name),
    ),
}


def own_files(folder: Path, record: Record) -> list[Path]:
    """Files, links and whole folders."""
    has_model = record.parameters.get("tracking.log_model") == "true"
    paths = [folder / MODEL] if has_model and (folder / MODEL / "MLmodel").exists() else []
    for part, patterns in _OWN.items():
        if part != "." and (folder / part).is_symlink():
            paths.append(folder / part)
        else:
            paths += [path for each in patterns for path in sorted((folder / part).glob(each))]
    return paths


def spare_checkpoints(folder: Path) -> list[Path]:
    """All but the one that the run reports or, if it has not finished, goes on from."""
    with contextlib.suppress(OutwardLinkError):
        if len(saved := list_checkpoints(inside(folder, CHECKPOINTS).parent)) > 1:
            kept = folder / checkpoint_name(reported_checkpoint(folder, _refuse_damaged).step)
            return [path for path in saved if path != kept]
    return []


def remove(paths: Iterable[Path]) -> None:
    for path in paths:
        try:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        except OSError as error:
            raise JobError(
                f"Cannot delete {short_path(path)}: {error.strerror}.", "Check its permissions."
            ) from error


def forget_best_checkpoint(folder: Path) -> None:
    """If it is gone."""
    result = result_of(folder)
    if result and result.best_checkpoint and not (folder / result.best_checkpoint).exists():
        result.model_copy(update={"best_checkpoint": None}).write(folder)


def remove_emptied(folder: Path) -> None:
    """The run's folders and its day's, where nothing of anyone else's is left in them."""
    day = [folder.parent] if folder.parent.parent.name == OUTPUTS else []
    for each in [*(folder / part for part in _OWN), *day]:
        if each != Path.cwd():
            with contextlib.suppress(OSError):
                each.rmdir()


def _refuse_damaged(text: str) -> None:
    raise RequestError(text, "So no other checkpoint is deleted.")
