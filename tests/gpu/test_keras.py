"""Keras models as people write them, on a GPU."""

import pytest

from tests.harness import OWN
from tests.own.keras_cases import CASES

pytestmark = pytest.mark.gpu


@pytest.mark.usefixtures("large")
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, "{use_cudnn:false}" if name == "lstm" else "{}") for name in CASES),
        pytest.param("lstm", "{}", marks=pytest.mark.real_gpu, id="cudnn"),
    ],
)
def test_every_op_of_the_model_runs_on_the_gpu(tfrig, name, arguments):
    sources = f"model.source=keras_cases.{name}", f"data.source=keras_cases.{CASES[name]}"
    strict = "device=gpu0", "session=strict", "session.per_process_gpu_memory_fraction=0.1"
    work = "model=keras", f"model.arguments={arguments}", "data=python", "train.steps=2"
    run = tfrig.train(OWN, *work, *sources, *strict)
    assert run.result["device"]["actual"] == ["gpu:0"]
    assert run.result["metrics"]["placement/share_on_requested"] == 1


@pytest.mark.usefixtures("large")
def test_eager_work_in_the_users_functions_keeps_the_memory_cap(tfrig, simulation):
    """The function trains a step eagerly, and the Dataset is read eagerly."""
    sources = "model.source=keras_cases.cnn", "data.source=keras_cases.image_data"
    capped = "device=gpu0", "session.per_process_gpu_memory_fraction=0.1", "train.steps=1"
    run = tfrig.train(OWN, "model=keras", "data=python", *sources, *capped)
    calls = simulation.calls(run.result["pid"])
    taken = sum(x.size_bytes >> 20 for x in calls if x.event == "alloc" and x.gpu == 0)
    assert 0 < taken <= 1.05 * run.result["metrics"]["session/gpu_memory_limit_mb"] < 2048
