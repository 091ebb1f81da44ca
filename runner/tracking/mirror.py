"""Brings MLflow up to date with a run's folder.

The folder is the truth, and every step here can be repeated. So after an outage or a kill, the
same call sends what is missing, and nothing arrives twice.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import filelock
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, LifecycleStage, Metric, Param, RunTag
from mlflow.exceptions import MlflowException

from ..runs.folder import store_of
from ..runs.index import Mirrored
from ..runs.metrics import read_points
from ..runs.records import Record, Result
from .store import experiment_id, open_store

_STATUS = {"finished": "FINISHED", "failed": "FAILED", "interrupted": "KILLED"}
_KEY_TAG = "tfrig.key"
_MOST_METRICS_A_BATCH = 1000
_LONGEST_VALUE = 6000
# Of the files at the top of the folder. Checkpoints stay out: they are large, and come and go.
_ARTIFACT_SUFFIXES = {".csv", ".html", ".json", ".jsonl", ".log", ".pbtxt", ".png", ".yaml"}


class Mirror:
    def __init__(self, folder: Path, notify: Callable[[str], None] = lambda text: None) -> None:
        self._folder, self._notify = folder, notify
        self._uri = store_of(folder, Record.read(folder))
        self.client: MlflowClient = open_store(self._uri)
        self._lock = filelock.FileLock(folder / ".mlflow.lock")
        self._run_is_checked = False
        self._sent: Record | None = None

    def push(self) -> None:
        with self._lock:
            # Before the metrics log is read: a record that has ended then vouches for all of it.
            record = Record.read(self._folder)
            state = self._ensure_run(record)
            assert state.run_id is not None
            if record != self._sent:
                self._describe(state.run_id, record)
                self._sent = record
            self._send_metrics(state)
            if record.ended is not None and state.ended != record.ended:
                self._conclude(state, record)

    def run_id(self) -> str | None:
        with self._lock:
            return self._ensure_run(Record.read(self._folder)).run_id

    def _ensure_run(self, record: Record) -> Mirrored:
        state = Mirrored.read_if_present(self._folder) or Mirrored()
        if not self._run_is_checked:
            if state.run_id is None or not self._revive(state.run_id):
                state = self._create_run(record)
                state.write(self._folder)
            self._run_is_checked = True
        return state

    def _revive(self, run_id: str) -> bool:
        """False if the store has no such run, or none that can be written to."""
        try:
            run = self.client.get_run(run_id)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return False
        experiment = self.client.get_experiment(run.info.experiment_id)
        if experiment.lifecycle_stage == LifecycleStage.DELETED:
            return False
        if run.info.lifecycle_stage == LifecycleStage.DELETED:
            self.client.restore_run(run_id)
        return True

    def _create_run(self, record: Record) -> Mirrored:
        experiment, name = experiment_id(self.client, self._uri, record.experiment)
        if name != record.experiment:
            self._notify(f"The experiment {record.experiment} is deleted; this run is in {name}.")
        # An earlier call may have created the run and lost the answer. The key is hexadecimal.
        if found := self.client.search_runs([experiment], f"tags.`{_KEY_TAG}` = '{record.key}'"):
            return Mirrored(run_id=found[0].info.run_id, experiment_id=experiment)
        tags = {_KEY_TAG: record.key, **self._parent_tag(record)}
        started = _milliseconds(record.started or record.created)
        run = self.client.create_run(experiment, started, tags, record.name)
        return Mirrored(run_id=run.info.run_id, experiment_id=experiment)

    def _parent_tag(self, record: Record) -> dict[str, str]:
        sweep = (self._folder / (record.sweep or ".")).resolve()
        parent = Record.read_if_present(sweep) if record.sweep else None
        if parent is None or store_of(sweep, parent) != self._uri:
            return {}
        return {"mlflow.parentRunId": str(Mirror(sweep).run_id())}

    def _describe(self, run_id: str, record: Record) -> None:
        tags = {**record.tags, "tfrig.folder": str(self._folder), "tfrig.kind": record.kind}
        parameters = record.parameters if self._sent is None else {}
        self.client.log_batch(
            run_id,
            params=[Param(_key(key), _value(value)) for key, value in parameters.items()],
            tags=[RunTag(_key(key), _value(value)) for key, value in tags.items()],
            synchronous=True,
        )
        if record.dataset and (self._sent is None or self._sent.dataset != record.dataset):
            self.client.log_inputs(run_id, [DatasetInput(_dataset(record.dataset))])
        self.client.update_run(run_id, "RUNNING" if record.ended is None else None, record.name)

    def _send_metrics(self, state: Mirrored) -> None:
        points, offset = read_points(self._folder, state.journal_offset)
        # A point sent again has the same time, and MLflow keeps only one of identical points.
        metrics = [Metric(_key(p.key), p.value, p.time_ms, p.step) for p in points]
        for start in range(0, len(metrics), _MOST_METRICS_A_BATCH):
            batch = metrics[start : start + _MOST_METRICS_A_BATCH]
            self.client.log_batch(str(state.run_id), metrics=batch, synchronous=True)
        if offset != state.journal_offset:
            state.journal_offset = offset
            state.write(self._folder)

    def _conclude(self, state: Mirrored, record: Record) -> None:
        run_id = str(state.run_id)
        if (result := Result.read_if_present(self._folder)) and result.run_id != run_id:
            result.model_copy(update={"run_id": run_id}).write(self._folder)
        for file in sorted(self._folder.iterdir()):
            is_bookkeeping = file.name in (Record.file_name, Mirrored.file_name)
            if file.is_file() and file.suffix in _ARTIFACT_SUFFIXES and not is_bookkeeping:
                self.client.log_artifact(run_id, str(file))
        if (self._folder / "model").is_dir():
            from .models import log_model

            log_model(self.client, state, self._folder / "model")
        self.client.set_terminated(run_id, _STATUS[record.status], _milliseconds(record.ended or 0))
        state.ended = record.ended
        state.write(self._folder)


def _dataset(described: dict[str, Any]) -> Dataset:
    source = described["source"]
    return Dataset(
        name=Path(source).name.removeprefix("tfrig.data.")[:200] or source,
        digest=described["fingerprint"][:32] or "unknown",
        source_type="local",
        source=json.dumps({"uri": source}),
        profile=json.dumps(described["profile"], ensure_ascii=False),
    )


def _key(name: str) -> str:
    """One character that MLflow refuses would fail the whole batch."""
    parts = re.sub(r"[^\w.\- /]", "_", name).split("/")
    return "/".join(part if part.strip(".") else "_" for part in parts)[:250]


def _value(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()[:_LONGEST_VALUE]


def _milliseconds(seconds: float) -> int:
    return int(seconds * 1000)
