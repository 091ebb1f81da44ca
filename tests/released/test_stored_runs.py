"""Runs that a release stored still open, and give the answers that the release gave."""

import contextlib
import json
import sqlite3
import tarfile
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("format1")
RUNS = json.loads((STORED / "answers.json").read_text(encoding="utf-8"))
MODELS = ["table", "images", "spirals"]
MADE_IN = b"/tmp/project"


@pytest.fixture(autouse=True)
def _stored_project(tfrig):
    """Unpacks it into the working folder, whose path takes the place of the one it was made in."""
    with tarfile.open(STORED / "project.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            file = tfrig.folder / member.name
            file.parent.mkdir(parents=True, exist_ok=True)
            content = archive.extractfile(member).read()
            file.write_bytes(content.replace(MADE_IN, bytes(tfrig.folder)))
    store = tfrig.folder / "outputs" / "mlflow.db"
    store.unlink()
    with contextlib.closing(sqlite3.connect(store)) as database:
        database.executescript(store.with_suffix(".sql").read_text(encoding="utf-8"))


def assert_same(found, recorded, where="answer", rel=1e-4):
    """An answer may gain keys, and another processor rounds float32 differently."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_same(found[key], value, f"{where}.{key}", rel)
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), where
        for index, value in enumerate(recorded):
            assert_same(found[index], value, f"{where}[{index}]", rel)
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=rel, abs=1e-6), where
    else:
        assert found == recorded, where


def curve_in_mlflow(tfrig, run):
    history = tfrig.client.get_metric_history(run["run_id"], "eval/loss")
    return sorted((point.step, point.value) for point in history)


def ids_in_mlflow(tfrig):
    client = tfrig.client
    experiments = [each.experiment_id for each in client.search_experiments()]
    return {run.info.run_id for run in client.search_runs(experiments)}


@pytest.mark.parametrize("name", MODELS)
def test_evaluate(tfrig, name):
    run = RUNS[name]
    assert_same(tfrig("evaluate", run["folder"], "device=cpu", "--json").json, run["evaluate"])


@pytest.mark.parametrize("name", MODELS)
def test_predict_by_the_start_of_the_mlflow_id(tfrig, name):
    run = RUNS[name]
    answer = tfrig("predict", run["run_id"][:8], run["inputs"], "device=cpu", "--json").json
    assert_same(answer["predictions"], run["predict"])


@pytest.mark.parametrize("name", MODELS)
def test_resume_continues_the_mlflow_run(tfrig, name):
    run, ids = RUNS[name], ids_in_mlflow(tfrig)
    # Training a convolution magnifies rounding: the release itself ends 3e-4 apart without AVX-512.
    rel = 2e-3 if name == "images" else 1e-4
    resumed = tfrig("resume", run["folder"], "train.steps=12", "--json").json
    assert_same(resumed, run["resume"], rel=rel)
    assert_same(curve_in_mlflow(tfrig, run), run["curve_after_resume"], rel=rel)
    assert ids_in_mlflow(tfrig) == ids


def test_resume_a_sweep(tfrig):
    sweep, ids = RUNS["sweep"], ids_in_mlflow(tfrig)
    tfrig("resume", sweep["folder"], "train.steps=12")
    assert_same([job.result for job in tfrig.latest.jobs], sweep["resume"])
    assert ids_in_mlflow(tfrig) == ids


def test_compare_by_mlflow_id(tfrig):
    for name, run in RUNS.items():
        assert_same(tfrig("compare", run["run_id"], "--json").json["rows"], run["compare"], name)


def test_sync_sends_only_what_mlflow_missed(tfrig):
    table, ids = RUNS["table"], ids_in_mlflow(tfrig)
    assert_same(curve_in_mlflow(tfrig, table), table["curve_before_sync"])
    assert tfrig("sync", "--json").json == {str(tfrig.folder / table["folder"]): table["run_id"]}
    for run in RUNS.values():
        assert run["run_id"] in tfrig("sync", run["folder"], "--json").json.values()
        assert tfrig.client.get_run(run["run_id"]).info.status == "FINISHED"
        artifacts = tfrig.client.list_artifacts(run["run_id"])
        assert sorted(each.path for each in artifacts) == run["artifacts"]
    assert_same(curve_in_mlflow(tfrig, table), table["curve_after_sync"])
    assert ids_in_mlflow(tfrig) == ids
