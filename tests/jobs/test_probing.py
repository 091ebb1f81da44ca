import numpy as np
import pytest
import tensorflow as tf

from tests.devices.machines import card, machine
from tfrig.devices.doctor.diagnosis import diagnose
from tfrig.devices.machine.collect import collect_facts
from tfrig.devices.machine.visibility import visible_slots
from tfrig.devices.names import HOST, Device
from tfrig.engine.tasks.probe import compare_on_device
from tfrig.errors import JobError
from tfrig.jobs.probing import ALL_STEPS, STEP_LIMIT_SECONDS, probe_device, probe_devices

ONES = np.ones((2, 2), np.float32)


def test_a_logical_cpu_passes_every_step():
    assert probe_device(Device("cpu", 2), {}, ALL_STEPS, STEP_LIMIT_SECONDS).passed == ALL_STEPS


def test_a_card_that_tensorflow_does_not_find_is_not_said_to_work():
    facts = probe_devices(machine(card(0)), ALL_STEPS)
    assert facts.probe_of("gpu0").passed == ("import",)
    [finding] = diagnose(facts)
    assert finding.code == "device-not-found"
    assert "it lists only device:CPU:0" in finding.cause


def test_a_wrong_answer_fails():
    with pytest.raises(JobError, match="differs from NumPy's by up to 1"):
        compare_on_device(HOST, tf.matmul, [ONES, ONES], ONES)


def test_a_right_answer_that_the_device_did_not_compute_fails():
    with pytest.raises(JobError, match="ran on no device"):
        compare_on_device(HOST, lambda fed: tf.matmul(ONES, ONES), [ONES], ONES @ ONES)


@pytest.mark.gpu
def test_every_gpu_passes_every_step():
    facts = probe_devices(collect_facts(), ALL_STEPS)
    on_cards = [probe for probe in facts.probes if probe.device.startswith("gpu")]
    assert len(on_cards) == len(visible_slots(facts)) > 0
    assert [probe.error for probe in on_cards] == [None] * len(on_cards)
