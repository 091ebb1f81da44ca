"""A job's own view of made-up GPUs."""

import pytest

from tests.devices.machines import card, forbidden_card, machine
from tfrig.devices.cluster import find_node_task
from tfrig.devices.layout import lay_out
from tfrig.devices.names import HOST, Device

GPU = [Device("gpu", index) for index in range(4)]


def test_a_job_sees_only_its_card_and_reports_the_users_number():
    layout = lay_out("gpu:1", {}, machine())
    assert layout.environment["CUDA_VISIBLE_DEVICES"] == card(1).uuid
    assert layout.tensorflow_name(GPU[1]) == "/device:GPU:0"
    assert layout.from_tensorflow_name("/job:localhost/replica:0/task:0/device:GPU:0") == GPU[1]


def test_a_pin_brings_its_card():
    layout = lay_out("gpu:1", {"head": "gpu:0"}, machine())
    assert layout.environment["CUDA_VISIBLE_DEVICES"] == f"{card(1).uuid},{card(0).uuid}"
    assert layout.tensorflow_name(layout.requested_for("model/head/MatMul")) == "/device:GPU:1"
    assert layout.requested_for("model/header/MatMul") == GPU[1]


def test_a_missing_card_never_takes_the_name_of_one_that_is_there():
    layout = lay_out("gpu:3", {"head": "gpu:0"}, machine())
    assert layout.from_tensorflow_name("/device:GPU:0") == GPU[0]
    assert layout.occupied == {HOST, GPU[0]}


def test_a_cpu_job_sees_no_card():
    assert lay_out("cpu:0", {}, machine()).environment["CUDA_VISIBLE_DEVICES"] == "-1"


def test_a_gpu_that_the_job_was_not_given_is_not_created_and_keeps_its_name():
    layout = lay_out("cpu:2", {}, machine())
    assert layout.device_count == {"CPU": 3, "GPU": 0}
    assert layout.from_tensorflow_name("/device:GPU:0") == GPU[0]
    assert lay_out("gpu:3", {"head": "gpu:0"}, machine()).device_count["GPU"] == 1


def test_all_gpus_are_those_that_may_be_opened():
    assert lay_out("gpus", {}, machine(card(0), forbidden_card(1), card(2))).replicas == GPU[:3:2]


def gpus_of_each_task(request, tasks, mask, **slurm):
    """On the second node of a step."""
    taken = []
    for task in range(tasks):
        variables = {"STEP_TASKS_PER_NODE": f"7,{tasks}(x2)", "NODEID": 1, "LOCALID": task, **slurm}
        environment = {f"SLURM_{name}": str(value) for name, value in variables.items()}
        node_task = find_node_task({**environment, "CUDA_VISIBLE_DEVICES": mask})
        facts = machine(*map(card, range(4)), mask=mask, node_task=node_task)
        taken.append([gpu.index for gpu in lay_out(request, {}, facts).replicas])
    return taken


@pytest.mark.parametrize(
    ("device", "tasks", "mask", "taken"),
    [
        ("auto", 2, "0,1", [[0], [1]]),
        ("auto", 2, "0,1,2,3", [[0], [2]]),
        ("gpus", 2, "0,1,2,3", [[0, 1], [2, 3]]),
        ("gpus", 2, "1,2,3", [[0], [1]]),
        ("gpus", 1, "0,1", [[0, 1]]),
        ("auto", 3, "0,1", [[0], [1], [0]]),
        ("gpu:1", 2, "0,1", [[1], [1]]),
    ],
)
def test_slurm_tasks_on_one_node_divide_its_gpus(device, tasks, mask, taken):
    assert gpus_of_each_task(device, tasks, mask) == taken


@pytest.mark.parametrize("sign", [{"GPUS_ON_NODE": 4}, {"GPUS_PER_TASK": "a100:2"}])
def test_gpus_that_slurm_has_bound_to_a_task_are_not_divided_again(sign):
    assert gpus_of_each_task("gpus", 2, "0,1", **sign) == [[0, 1], [0, 1]]
