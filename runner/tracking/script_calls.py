"""Makes a script's own calls of MLflow, and its autologging, land in the run that tfrig keeps."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mlflow
from mlflow.tracking import fluent

from ..runs.folder import store_of
from ..runs.records import Record
from ..uris import redact, with_credentials
from .mirror import Mirror
from .reachability import require_reachable


def share_run(folder: Path, say: Callable[[str], None], warn: Callable[[str], None]) -> None:
    """Called in the script's process, once it has imported MLflow."""
    uri = store_of(folder, Record.read(folder))
    try:
        require_reachable(uri)
        mirror = Mirror(folder)
        run_id = str(mirror.run_id())
        experiment = mirror.client.get_experiment(mirror.client.get_run(run_id).info.experiment_id)
    except Exception as error:  # MLflow lets its drivers' many kinds of error through
        warn(f"The script's own MLflow calls go where it sends them: {redact(str(error))}")
        return
    mlflow.set_tracking_uri(with_credentials(uri))
    mlflow.set_experiment(experiment_id=experiment.experiment_id)
    os.environ["MLFLOW_RUN_ID"] = run_id  # for its children
    start_run = fluent.start_run

    @functools.wraps(start_run)
    def start_ours(*arguments: Any, **keywords: Any) -> Any:
        os.environ.pop("MLFLOW_RUN_ID", None)
        is_child = keywords.get("parent_run_id") or mlflow.active_run() is not None
        if not (arguments or keywords.get("run_id") or is_child):
            keywords |= {"run_id": run_id, "run_name": None}
        return start_run(*arguments, **keywords)

    def ignored(name: str, key: str, result: object) -> Callable[..., object]:
        def call(*_: object, **__: object) -> object:
            say(f"The script's mlflow.{name} is ignored: {key} decides.")
            return result

        return call

    for module in (mlflow, fluent):
        vars(module)["start_run"] = start_ours
    vars(mlflow).update(
        set_tracking_uri=ignored("set_tracking_uri", "tracking.uri", None),
        set_experiment=ignored("set_experiment", "tracking.experiment", experiment),
    )
