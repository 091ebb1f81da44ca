"""Trouble with the store or the disk never costs a training."""

import contextlib
import resource
import shutil
import sqlite3
import subprocess
import sys

import pytest
from omegaconf import OmegaConf

from tests.harness import Workplace, free_port, read_until, tracking_server, wait_until
from tfrig.config.composer import Composer
from tfrig.runs.checkpoints import list_checkpoints, read_checkpoint
from tfrig.tracking.store import open_store

SHORT = "train.steps=200"
OPEN_STORE = """
import sys
from tfrig.tracking.store import experiment_id, open_store
uri = sys.argv[1]
print(experiment_id(open_store(uri), uri, "together")[0])
"""


def steps_in(client, run):
    return sorted(point.step for point in client.get_metric_history(run.run_id, "train/loss"))


@pytest.mark.slow
def test_an_outage_loses_nothing_and_credentials_are_never_saved(tfrig, empty_store, monkeypatch):
    port = free_port()
    uri = f"http://ada:hunter2@127.0.0.1:{port}"
    down = tfrig(f"tracking.uri={uri}", SHORT)
    run = tfrig.latest
    assert "does not answer" in down.stderr
    assert "tfrig sync" in down.stderr
    assert (run.result["status"], run.result["run_id"]) == ("finished", None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with tracking_server(empty_store, tfrig.folder / "server", port) as client:
        synced = tfrig("sync")
        assert steps_in(client, run) == list(range(2, 201, 2))
        # As if the answers had been lost on their way back.
        (run.folder / "mlflow.json").unlink()
        tfrig("sync", "latest")
        assert steps_in(client, run) == list(range(2, 201, 2))
        (tracked,) = client.search_runs([client.get_experiment_by_name("tfrig").experiment_id])
        assert tracked.info.status == "FINISHED"
        assert "placement.html" in {each.path for each in client.list_artifacts(run.run_id)}
        assert client.get_run(tfrig.train(SHORT).run_id).data.metrics["eval/rmse"] > 0
    assert "hunter2" not in down.output + synced.output
    files = [file for file in tfrig.folder.rglob("*") if file.is_file()]
    assert [file for file in files if b"hunter2" in file.read_bytes()] == []


@pytest.mark.slow
def test_training_goes_on_while_the_database_is_locked(tfrig):
    launcher = tfrig.start("train.steps=1000000000", "train.log_every=20000", "train.eval_every=0")
    read_until(launcher, "loss")
    run = tfrig.latest
    wait_until((run.folder / "mlflow.json").exists)
    with contextlib.closing(sqlite3.connect(tfrig.folder / "outputs/mlflow.db", 60)) as database:
        database.execute("BEGIN EXCLUSIVE")
        lines = run.text("metrics.jsonl").count("\n")
        wait_until(lambda: run.text("metrics.jsonl").count("\n") > lines + 200)
        launcher.terminate()
        wait_until((run.folder / "result.json").exists)
    launcher.wait()
    assert steps_in(tfrig.client, run) == list(range(20000, run.result["steps"] + 1, 20000))


@pytest.mark.slow
def test_four_processes_create_a_store_together_after_a_kill_left_half_of_one(tmp_path):
    command = [sys.executable, "-c", OPEN_STORE, f"sqlite:///{tmp_path}/mlflow.db"]
    with subprocess.Popen(command) as killed:
        draft = tmp_path / ".mlflow.db.draft"
        wait_until(lambda: draft.exists() and draft.stat().st_size > 0)
        killed.kill()
    assert not (tmp_path / "mlflow.db").exists()
    four = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(4)]
    assert {each.communicate()[0].strip() for each in four} == {b"1"}


def test_runs_of_the_same_second_get_their_own_folders():
    composer = Composer()
    configs = [composer.compose([]) for _ in range(2)]
    for config in configs:
        OmegaConf.get_cache(config)["now"] = {("%Y-%m-%d",): "day", ("%H-%M-%S",): "second"}
    first, second = (config.hydra.run.dir for config in configs)
    assert first.startswith("outputs/day/second")
    assert first != second


def test_a_moved_folder_keeps_its_artifacts_and_a_deleted_experiment_gets_an_heir(tfrig, tmp_path):
    run_id = tfrig.train(SHORT).run_id
    shutil.move(tfrig.folder / "outputs", tmp_path)
    moved = Workplace(tmp_path)
    assert "fit.png" in {each.path for each in moved.client.list_artifacts(run_id)}
    moved.client.delete_experiment(moved.client.get_run(run_id).info.experiment_id)
    assert "this run is in tfrig (2)" in moved(SHORT).stderr
    assert moved.client.list_artifacts(moved.latest.run_id)
    assert not (tfrig.folder / "outputs").exists()


def test_an_older_store_gets_its_remedy_and_is_left_alone(tfrig):
    path = tfrig.folder / "outputs/mlflow.db"
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'acf3f17fdcc7'")
    before = path.read_bytes()
    assert "mlflow db upgrade" in tfrig(SHORT).stderr
    assert tfrig.latest.result["status"] == "finished"
    assert path.read_bytes() == before
    other = f"sqlite:///{tfrig.folder / 'other.db'}"
    tfrig("sync", "latest", f"tracking.uri={other}")
    assert len(steps_in(open_store(other), tfrig.latest)) == 100


@pytest.mark.slow
def test_a_disk_that_fills_up_leaves_the_last_checkpoint_whole(tfrig):
    run = tfrig.train("model.degree=150", "train.steps=2", "optimizer.learning_rate=1e-9")
    (saved,) = list_checkpoints(run.folder)
    room = saved.stat().st_size - 100  # the figures in its header vary in length
    launcher = tfrig.start(
        *("resume", "latest", "train.steps=4"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    output = launcher.stdout.read()
    assert launcher.wait() == 1
    assert "Cannot write" in output
    assert "Free some space" in output
    assert "Traceback" not in output
    assert list(saved.parent.iterdir()) == [saved]
    assert read_checkpoint(saved).step == 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs /sys")
def test_a_folder_that_cannot_be_written_fails_clearly(tfrig):
    # Not even root may create a folder there.
    error = tfrig("hydra.run.dir=/sys/tfrig", expect=1).stderr
    assert "Cannot write /sys/tfrig" in error
    assert "hydra.run.dir" in error


def test_a_failure_heads_the_runs_page_and_a_value_that_is_cut_says_so(tfrig):
    run = tfrig.train("optimizer.learning_rate=1e9", f"tracking.tags.long={'x' * 7000}", expect=1)
    tags = tfrig.client.get_run(run.run_id).data.tags
    assert tags["mlflow.note.content"].startswith("**Failed**")
    assert "The learning rate is probably too high" in tags["mlflow.note.content"]
    assert tags["long"].endswith("x [cut: the run's folder has the rest]")
    tfrig.client.set_tag(run.run_id, "mlflow.note.content", "my own words")
    tfrig("sync", "latest")
    assert tfrig.client.get_run(run.run_id).data.tags["mlflow.note.content"] == "my own words"
