"""What only a real card can show. These skip without one."""

import pytest

from tfrig.devices.machine.collect import collect_facts
from tfrig.devices.machine.visibility import visible_slots

pytestmark = pytest.mark.gpu


def cards():
    return [slot.card for slot in visible_slots(collect_facts())]


def test_the_regression_runs_on_the_card_and_agrees_with_the_cpu(tfrig):
    cpu, gpu = tfrig.train("-m", "device=cpu,gpu0", "session=strict", "train.steps=5000").jobs
    assert gpu.result["device"]["actual"] == ["gpu:0"]
    assert gpu.result["device"]["uuids"] == {"gpu:0": cards()[0].uuid}
    wanted = pytest.approx(cpu.result["summary"]["coefficients"], abs=1e-6)
    assert gpu.result["summary"]["coefficients"] == wanted


@pytest.mark.parametrize("precision", ["float32", "mixed"])
def test_inception_learns_under_strict_placement(tfrig, precision):
    strict = ("device=gpu0", "session=strict", f"session.precision={precision}")
    run = tfrig.train("model=inception_v3", *strict)
    assert run.result["metrics"]["placement/share_on_requested"] == 1
    assert run.result["metrics"]["eval/accuracy"] >= 0.9
    assert "system/gpu_0_utilization_percentage" in tfrig.client.get_run(run.run_id).data.metrics


def test_a_memory_fraction_is_a_cap(tfrig):
    tiny_share = ("session.per_process_gpu_memory_fraction=0.02", "train.batch_size=512")
    large = ("model=resnet50", "data.image_size=448", "train.steps=1")
    assert "Out of memory" in tfrig("device=gpu0", *large, *tiny_share, expect=1).stderr


def test_a_checkpoint_moves_from_the_card_to_the_cpu(tfrig):
    run = tfrig.train("device=gpu0", "session=strict", "train.steps=10")
    tfrig("resume", "latest", "device=cpu", "train.steps=20")
    assert (run.result["steps"], run.result["device"]["actual"]) == (20, ["cpu:0"])


def test_the_second_card_alone_and_both_together(tfrig):
    if len(cards()) < 2:
        pytest.skip("needs two cards")
    work = ("session=strict", "train.batch_size=5", "train.steps=50")
    second, both = tfrig.train("-m", "device=gpu1,gpu0+gpu1", *work).jobs
    assert second.result["device"]["uuids"] == {"gpu:1": cards()[1].uuid}
    assert both.result["device"]["actual"] == ["gpu:0", "gpu:1"]
    wanted = pytest.approx(second.result["summary"]["coefficients"], abs=1e-4)
    assert both.result["summary"]["coefficients"] == wanted
