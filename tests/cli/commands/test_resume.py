"""Checkpoints, resuming and early stopping."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.harness import OWN, Run, write_images
from tfrig.runs.checkpoints import list_checkpoints

FORMATS = sorted((Path(__file__).parents[2] / "formats").iterdir())


def steps_kept(run):
    return [int(path.stem.removeprefix("step-")) for path in list_checkpoints(run.folder)]


def test_a_resumed_run_ends_as_one_never_interrupted(tfrig):
    """With shuffling, augmentation, dropout, batch norm, an average and two stages."""
    whole = tfrig.train(
        *(OWN, "model=tiny", "data=image_folder", "optimizer=adam", "schedule=cosine"),
        f"data.path={write_images(tfrig.folder / 'photos')}",
        *("train.steps=6", "train.trainable=head", "train.unfreeze_epochs=2", "device=cpu"),
        *("train.batch_size=5", "train.moving_average_decay=0.9", "train.eval_every=0"),
        *("train.checkpoint_every=5", "train.keep_checkpoints=9"),
    )
    weights, result = whole.arrays, whole.result
    for step in (10, 5):
        whole.forget_after(step)
        assert f"step {step}." in tfrig("resume", whole.run_id[:8], "device=cpu1").stdout
        np.testing.assert_equal(whole.arrays, weights)
    assert whole.result["run_id"] == result["run_id"]
    assert whole.result["metrics"]["eval/loss"] == result["metrics"]["eval/loss"]
    curve = tfrig.client.get_metric_history(whole.run_id, "train/loss")
    assert sorted(point.step for point in curve) == list(range(1, result["steps"] + 1))
    history = tfrig.client.get_run(whole.run_id).data.tags["device.history"]
    assert history == "cpu0 from step 0, cpu1 from step 5"


@pytest.fixture(scope="module")
def finished(make_workplace):
    tfrig = make_workplace()
    every_ten = ("train.checkpoint_every=10", "train.keep_checkpoints=2", "train.eval_every=0")
    return tfrig, tfrig.train("train.steps=40", *every_ten)


@pytest.fixture
def run(finished, tfrig):
    shutil.copytree(finished[0].folder / "outputs", tfrig.folder / "outputs", dirs_exist_ok=True)
    return tfrig.latest


def test_only_the_newest_are_kept(run):
    assert steps_kept(run) == [30, 40]


def test_a_damaged_checkpoint_is_passed_over_and_the_run_goes_further(tfrig, run):
    newest = list_checkpoints(run.folder)[-1]
    newest.write_bytes(newest.read_bytes()[:-100])
    told = tfrig("resume", "latest", "train.steps=60")
    assert "step-000000040.npz is damaged" in told.stderr
    assert "checkpoint of step 30" in told.stdout
    assert run.result["summary"] == tfrig.train("train.steps=60").result["summary"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("model.degree=3", "Changing model.degree from 2 to 3 would make it another experiment"),
        ("seed=1", "another experiment"),
        ("optimizer=adam", "another experiment"),
        ("tracking.experiment=other", "stays the same MLflow run"),
        ("train.steps=20", "past the 20 asked"),
    ],
)
def test_a_refused_change_leaves_the_run_as_it_was(tfrig, run, change, reason):
    before = run.result, run.text("config.yaml")
    assert reason in tfrig("resume", "latest", change, expect=2).stderr
    assert (run.result, run.text("config.yaml")) == before


def test_a_finished_run_says_how_to_go_further(tfrig, run):
    assert "train.steps=80" in tfrig("resume", run.folder).stdout


def test_changed_data_is_refused_and_moved_data_is_not(tfrig):
    table = tfrig.folder / "table.csv"
    table.write_text("x,y\n" + "".join(f"{x},{2 * x}\n" for x in range(20)))
    tfrig("data=csv", "data.path=table.csv", "data.target=y", "train.steps=5")
    shutil.copy(table, tfrig.folder / "moved.csv")
    table.write_text(table.read_text() + "20,41\n")
    assert "The data has changed" in tfrig("resume", "latest", "train.steps=9", expect=2).stderr
    tfrig("resume", "latest", "train.steps=9", "data.path=moved.csv")
    assert tfrig.latest.result["steps"] == 9


def test_checkpoints_are_also_written_by_the_clock(tfrig):
    by_time = ("train.checkpoint_seconds=1e-9", "train.keep_checkpoints=9", "train.eval_every=0")
    assert steps_kept(tfrig.train("train.steps=4", *by_time)) == [1, 2, 3, 4]


def test_early_stopping_reports_and_keeps_the_best(tfrig):
    patient = ("train.patience=3", "train.eval_every=200", "train.keep_checkpoints=1")
    run = tfrig.train("train.monitor=r2", "optimizer.learning_rate=0.05", *patient)
    result, best = run.result, run.result["summary"]["best_step"]
    curve = {p.step: p.value for p in tfrig.client.get_metric_history(run.run_id, "eval/r2")}
    assert best == max(curve, key=curve.get)
    assert result["steps"] == best + 600
    assert result["metrics"]["eval/r2"] == curve[best]
    assert steps_kept(run) == [best, best + 600]
    assert result["checkpoint"] == result["best_checkpoint"]


@pytest.mark.parametrize("stored", FORMATS, ids=lambda folder: folder.name)
def test_a_run_in_each_released_format_still_opens(tfrig, stored):
    run = Run(shutil.copytree(stored, tfrig.folder / "outputs" / "day" / "run"))
    saved = run.result
    evaluated = tfrig("evaluate", run.folder, "--json").json["metrics"]
    assert evaluated["eval/loss"] == pytest.approx(saved["metrics"]["eval/loss"])
    assert tfrig("compare", run.folder, "--json").json["runs"]
    tfrig("resume", run.folder, "train.steps=8000")
    wanted = pytest.approx({"1": 10, "x": 2, "x^2": 1}, abs=0.01)
    assert run.result["summary"]["coefficients"] == wanted


def test_a_newer_format_asks_for_an_upgrade(tfrig, run):
    path = run.folder / "result.json"
    path.write_text(path.read_text().replace('"format": 1', '"format": 99'))
    assert "Upgrade tfrig" in tfrig("resume", "latest", expect=2).stderr
