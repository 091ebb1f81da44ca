"""Real signals to real processes."""

import os
import signal

import psutil
import pytest

from tests.harness import is_gone, read_until, wait_until
from tfrig.jobs.interrupts import Interrupts
from tfrig.runs.checkpoints import list_checkpoints

ENDLESS = ("train.steps=1000000000", "train.eval_every=0", "train.log_every=100000")


def job_process(launcher):
    """The one grandchild: the fork server's child."""
    (job,) = [p for child in psutil.Process(launcher.pid).children() for p in child.children()]
    return job


def training(tfrig, *arguments):
    launcher = tfrig.start(*(arguments or ENDLESS))
    read_until(launcher, "loss")
    return launcher, tfrig.latest


def status_in_mlflow(tfrig, run):
    return tfrig.client.get_run(run.run_id).info.status


@pytest.mark.parametrize(
    ("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)]
)
def test_a_signal_saves_and_says_how_to_go_on(tfrig, number, send):
    launcher, run = training(tfrig)
    assert "is still running" in tfrig("resume", "latest", expect=2).stderr
    send(launcher.pid, number)
    output = launcher.stdout.read()
    assert launcher.wait() == 128 + number
    assert "Traceback" not in output
    steps = run.result["steps"]
    assert run.result["status"] == "interrupted"
    assert list_checkpoints(run.folder)[-1].stem == f"step-{steps:09d}"
    assert status_in_mlflow(tfrig, run) == "KILLED"
    arguments = output.split("To go on: ")[1].split()[-2:]
    tfrig(*arguments, f"train.steps={steps + 10}")
    assert run.result["steps"] == steps + 10
    assert status_in_mlflow(tfrig, run) == "FINISHED"


def test_a_second_ctrl_c_does_not_wait_for_the_job(tfrig):
    launcher, run = training(tfrig)
    job = job_process(launcher)
    job.suspend()
    os.kill(launcher.pid, signal.SIGINT)
    read_until(launcher, "Ctrl-C again")
    os.kill(launcher.pid, signal.SIGINT)
    assert launcher.wait() == 130
    assert is_gone(job.pid)
    assert run.result["status"] == "interrupted"


def test_only_ctrl_c_is_urgent_since_a_scheduler_sends_several_signals():
    interrupts = Interrupts(signal.SIGUSR2)
    for number in (signal.SIGTERM, signal.SIGTERM, signal.SIGHUP):
        interrupts.note(number)
    assert interrupts == Interrupts(signal.SIGUSR2, is_urgent=False)


def test_a_killed_launcher_leaves_no_job_and_the_next_command_corrects_the_run(tfrig):
    launcher, run = training(tfrig)
    wait_until(lambda: (run.folder / "mlflow.json").exists())
    family = psutil.Process(launcher.pid).children(recursive=True)
    launcher.kill()
    wait_until(lambda: all(is_gone(each.pid) for each in family))
    assert status_in_mlflow(tfrig, run) == "RUNNING"
    assert "its processes are gone" in tfrig("train.steps=1").stderr
    assert run.result["status"] == "failed"
    assert status_in_mlflow(tfrig, run) == "FAILED"


def test_an_interrupted_sweep_starts_no_more_jobs(tfrig):
    launcher, sweep = training(tfrig, "-m", "seed=0,1", *ENDLESS)
    os.killpg(launcher.pid, signal.SIGINT)
    assert "To run the unfinished jobs" in launcher.stdout.read()
    assert launcher.wait() == 130
    first, second = (job.result for job in sweep.jobs)
    assert (first["status"], second["status"]) == ("interrupted", "interrupted")
    assert first["steps"] > second["steps"] == 0
    assert status_in_mlflow(tfrig, sweep) == "KILLED"
