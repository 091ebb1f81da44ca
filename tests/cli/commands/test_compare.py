"""The end of a real sweep, and `tfrig compare` on copies of it."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import MISSING_GPU, Workplace
from tfrig.console.comparison import conclude_sweep
from tfrig.runs.records import Record


@pytest.fixture(scope="module")
def swept(make_workplace):
    tfrig = make_workplace()
    finished = tfrig("-m", f"device=cpu,cpu1,{MISSING_GPU}", "train.steps=2000", "--json")
    return tfrig, finished


@pytest.fixture
def copy(swept, tmp_path):
    shutil.copytree(swept[0].folder / "outputs", tmp_path / "outputs")
    return Workplace(tmp_path)


def findings(answer):
    return [each["finding"] for each in answer["verdict"]]


def test_a_sweep_ends_with_a_table_a_verdict_and_a_link(swept):
    tfrig, finished = swept
    answer, shown = finished.json, finished.stderr
    assert findings(answer) == ["within_noise", "losses_agree", "fell_back", "no_gpu_result"]
    assert [(row["requested"], row["actual"]) for row in answer["rows"]] == [
        ("cpu:0", "cpu:0"),
        ("cpu:1", "cpu:1"),
        ("gpu:97", "cpu:0"),
    ]
    for row, job in zip(answer["rows"], tfrig.latest.jobs, strict=True):
        assert row["final"] == job.result["metrics"]["eval/loss"]
        assert row["examples_per_second"] == job.result["metrics"]["perf/examples_per_second"]
    assert "2  gpu97→cpu0  finished" in shown
    assert "There is no GPU result here." in shown
    assert tfrig.latest.run_id in answer["link"]
    assert answer["link"] in shown


def test_the_files_reach_the_parent_run(swept):
    tfrig, finished = swept
    sweep = tfrig.latest
    artifacts = {each.path for each in tfrig.client.list_artifacts(sweep.run_id)}
    assert {"comparison.csv", "comparison.json", "comparison.html"} <= artifacts
    assert json.loads(sweep.text("comparison.json"))["rows"] == finished.json["rows"]
    rows = csv.DictReader(sweep.text("comparison.csv").splitlines())
    assert [row["varied"] for row in rows] == ["device=cpu0", "device=cpu1", "device=gpu97"]


def test_a_past_sweep_gives_the_same_answer_without_mlflow_or_tensorflow(swept, copy):
    program = (
        "import sys; from tfrig.cli.main import main; main(['compare', 'latest', '--json']);"
        "assert not {'mlflow', 'tensorflow'} & sys.modules.keys()"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=copy.folder, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["verdict"] == swept[1].json["verdict"]
    table_and_verdict = done.stderr.decode().partition("Report: ")[0]
    assert max(map(len, table_and_verdict.splitlines())) <= 80
    assert "\x1b" not in table_and_verdict


def test_a_selection_leaves_the_sweeps_report_alone(copy):
    sweep = copy.latest
    before, (first, _, last) = sweep.text("comparison.json"), sweep.jobs
    finished = copy("compare", last.run_id[:12], first.folder, first.folder, "--json")
    assert [run["number"] for run in finished.json["runs"]] == [0, 2]
    report = Path(finished.json["report"])
    assert report.exists()
    assert str(report.relative_to(copy.folder)) in finished.stderr
    assert report.is_relative_to(copy.folder / "outputs" / "comparisons")
    assert sweep.text("comparison.json") == before
    assert first.run_id in finished.json["link"]
    assert last.run_id in finished.json["link"]


def test_a_sweep_can_be_mixed_with_evaluations(copy):
    sweep, evaluation = copy.latest, copy.folder / "evaluation"
    shutil.copytree(sweep.jobs[0].folder, evaluation)
    changes = {"kind": "evaluation", "sweep": None, "label": "", "tags": {"source.folder": "a/b"}}
    changes["store"] = "http://127.0.0.1:1"
    Record.read(evaluation).model_copy(update=changes).write(evaluation)
    finished = copy("compare", evaluation, sweep.folder, "--json")
    assert [row["varied"] for row in finished.json["rows"]][:2] == [
        "kind=evaluation of=b device=cpu0",
        "kind=job device=cpu0",
    ]
    assert "#0 evaluation" in finished.stderr
    assert "in another store" in finished.stderr


def test_jobs_without_a_result_or_an_mlflow_id(copy, capsys):
    sweep = copy.latest.folder
    for name in ("mlflow.json", "0/mlflow.json", "1/mlflow.json", "2/mlflow.json", "1/result.json"):
        (sweep / name).unlink()
    waiting = Record.read(sweep / "1").model_copy(update={"status": "waiting", "started": None})
    waiting.write(sweep / "1")
    (sweep / "2" / "config.yaml").write_text("{")
    answer = conclude_sweep(sweep)
    assert [row["status"] for row in answer["rows"]] == ["finished", "not started", "unreadable"]
    assert answer["link"] is None
    assert "tfrig sync" in capsys.readouterr().out


def test_a_report_that_cannot_be_saved_is_still_shown(copy):
    (copy.folder / "outputs" / "comparisons").write_text("in the way")
    finished = copy("compare", *(job.folder for job in copy.latest.jobs))
    assert "within noise" in " ".join(finished.stdout.split())
    assert "Cannot write" in finished.stderr


def test_a_sweep_without_jobs(copy):
    for job in copy.latest.jobs:
        shutil.rmtree(job.folder)
    assert conclude_sweep(copy.latest.folder)["rows"] == []
    assert "has no jobs" in copy("compare", "latest", expect=2).stderr


def test_an_unknown_run_is_refused(copy):
    assert "There is no run nowhere" in copy("compare", "latest", "nowhere", expect=2).stderr
