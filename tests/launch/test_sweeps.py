"""Sweeps: isolation, the device pool, other launchers, and searching."""

import contextlib
import itertools
import json
import math
import time

import pytest

from tests.harness import MISSING_GPU, OWN, wait_until
from tfrig.jobs import pool, process
from tfrig.tracking.live import LiveMirror

SHORT = "train.steps=50"


def span_of(job):
    """From its first step to its last, in milliseconds."""
    lines = [json.loads(line) for line in job.text("metrics.jsonl").splitlines()]
    times = [line["time_ms"] for line in lines if "train/loss" in line["metrics"]]
    return times[0], times[-1]


def test_each_job_has_its_process_and_equals_a_run_alone(tfrig):
    sweep = tfrig.train("-m", f"device=cpu,cpu1,{MISSING_GPU}", SHORT)
    results = [job.result for job in sweep.jobs]
    assert [each["device"]["actual"] for each in results] == [["cpu:0"], ["cpu:1"], ["cpu:0"]]
    assert len({each["pid"] for each in results}) == 3
    alone = tfrig.train("device=cpu1", SHORT).result
    assert all(each["summary"] == alone["summary"] for each in results)
    for each in results:
        assert tfrig.client.get_run(each["run_id"]).data.tags["mlflow.parentRunId"] == sweep.run_id


def test_no_kind_of_failure_stops_the_other_jobs(tfrig):
    faults = "model.fault=segfault,kill,huge_tensor,none"
    error = tfrig(OWN, "-m", "model=line", faults, SHORT, expect=1).stderr
    jobs = tfrig.latest.jobs
    assert [job.result["status"] for job in jobs] == ["failed", "failed", "failed", "finished"]
    for job, cause in zip(jobs, ["SIGSEGV", "SIGKILL", "Out of memory"], strict=False):
        assert cause in job.result["error"]
        assert cause in error
        assert tfrig.client.get_run(job.run_id).info.status == "FAILED"


def test_failing_fast_starts_no_more_and_resuming_completes_the_rest(tfrig):
    devices = f"device=cpu,{MISSING_GPU},cpu1"
    tfrig("-m", devices, "session=strict", "sweep.fail_fast=true", SHORT, expect=1)
    sweep = tfrig.latest
    assert [job.result["status"] for job in sweep.jobs] == ["finished", "failed", "interrupted"]
    first = sweep.jobs[0].result
    assert "1 of 3 jobs have finished" in tfrig("resume", "latest", "session=default").stdout
    assert [job.result["status"] for job in sweep.jobs] == ["finished"] * 3
    assert sweep.jobs[0].result == first
    assert tfrig.client.get_run(sweep.run_id).info.status == "FINISHED"


def test_the_pool_shares_out_devices_and_refills_after_a_crash(tfrig):
    jobs = ("model=line", "model.fault=segfault,none", "seed=0,1,2", "train.steps=3000")
    # Slots are logical CPUs only where no card is to be seen.
    no_cards = "+hydra.job.env_set.CUDA_VISIBLE_DEVICES=-1"
    tfrig(OWN, "-m", *jobs, "sweep.parallel=2", no_cards, expect=1)
    finished = [job for job in tfrig.latest.jobs if job.result["status"] == "finished"]
    assert len(finished) == 3
    assert {job.result["device"]["actual"][0] for job in finished} == {"cpu:0", "cpu:1"}
    assert finished[0].result["shared_machine"]
    for first, second in itertools.combinations(finished, 2):
        if first.result["device"] == second.result["device"]:
            earlier, later = sorted([span_of(first), span_of(second)])
            assert earlier[1] <= later[0]
    cores = int(tfrig.client.get_run(finished[0].run_id).data.tags["hardware.cores"])
    threads = f"intra_op_parallelism_threads: {max(1, cores // 2)}\n"
    assert threads in finished[0].text("session.pbtxt")


def test_two_jobs_never_share_one_device_or_one_name(tfrig):
    jobs = tfrig.train("-m", "device=cpu1", "seed=0,1", "sweep.parallel=2", SHORT).jobs
    assert [job.result["shared_machine"] for job in jobs] == [False, False]
    names = [tfrig.client.get_run(job.run_id).info.run_name for job in jobs]
    assert names == ["#0 seed=0 regression cpu1", "#1 seed=1 regression cpu1"]


@pytest.mark.slow
def test_jobs_are_spawned_where_nothing_can_be_forked(tfrig, monkeypatch):
    monkeypatch.setattr(process, "fork_server_output", lambda: None)
    assert tfrig.train(SHORT).result["status"] == "finished"


@pytest.mark.slow
def test_a_launcher_that_reuses_its_workers_still_isolates_jobs(tfrig):
    launcher = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=1")
    results = [job.result for job in tfrig.train("-m", "device=cpu,cpu1", SHORT, *launcher).jobs]
    assert [each["device"]["actual"] for each in results] == [["cpu:0"], ["cpu:1"]]
    assert results[0]["pid"] != results[1]["pid"]


@pytest.mark.slow
def test_a_search_outlives_failed_trials_and_names_the_best(tfrig):
    search = ("experiment=tune_learning_rate", "hydra.sweeper.n_trials=4", "train.steps=300")
    finished = tfrig(*search, "optimizer.learning_rate=tag(log,interval(1e-6,1e4))")
    sweep = tfrig.latest
    losses = [job.result["metrics"].get("eval/loss", math.inf) for job in sweep.jobs]
    assert len(losses) == 4
    assert math.inf in losses[:-1]
    best = float(sweep.text("optimization_results.yaml").split("best_value:")[1])
    assert best == pytest.approx(min(losses))
    assert "best" in finished.stdout
    assert "Error executing job" not in finished.output


def test_an_objective_that_no_job_measures_is_told(tfrig):
    error = tfrig("-m", "seed=0,1", "objective=eval/rsme", SHORT, expect=1).stderr
    assert "Did you mean eval/rmse?" in error


@pytest.mark.slow
def test_a_job_gets_ready_early_but_takes_no_step_until_the_last_is_uploaded(tfrig, monkeypatch):
    close, uploaded, built_meanwhile = LiveMirror.close, {}, []

    def slow_close(mirror, *hurry):
        if mirror._folder.name == "0":
            session = mirror._folder.with_name("1") / "session.pbtxt"
            wait_until(session.exists)
            time.sleep(3)  # longer than the next job needs to reach its first step
            built_meanwhile.append(session.with_name("placement.csv").exists())
        problem = close(mirror, *hurry)
        uploaded[mirror._folder.name] = time.time() * 1000
        return problem

    monkeypatch.setattr(LiveMirror, "close", slow_close)
    output = tfrig("-m", "seed=0,1", "device=cpu", SHORT).stdout
    first, second = tfrig.latest.jobs
    assert built_meanwhile == [False]
    assert span_of(second)[0] > uploaded["0"]
    assert not any(job.result["shared_machine"] for job in (first, second))
    assert output.index("#0 seed=0 finished") < output.index("#1 seed=1 starting")


@pytest.mark.slow
def test_a_program_is_compiled_once_for_a_setting_and_gives_the_same_numbers(tfrig, monkeypatch):
    cache = tfrig.folder / "a cache"
    monkeypatch.setattr(pool, "_compile_cache", lambda jobs: contextlib.nullcontext(cache))
    jobs = tfrig.train("-m", "device=cpu,cpu1", "seed=0,1", SHORT).jobs
    assert [len(list(setting.iterdir())) for setting in cache.iterdir()] == [1, 1]
    assert jobs[1].result["summary"] == tfrig.train("seed=1", "device=cpu", SHORT).result["summary"]
