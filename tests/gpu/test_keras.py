"""Keras models as people write them, on a GPU."""

import pytest

from tests.harness import OWN
from tests.own.keras_cases import CASES

pytestmark = pytest.mark.gpu


@pytest.mark.usefixtures("large")
@pytest.mark.parametrize("name", CASES)
def test_every_op_of_the_model_runs_on_the_gpu(tfrig, name):
    sources = f"model.source=keras_cases.{name}", f"data.source=keras_cases.{CASES[name]}"
    strict = "device=gpu0", "session=strict", "session.per_process_gpu_memory_fraction=0.1"
    run = tfrig.train(OWN, "model=keras", "data=python", *sources, *strict, "train.steps=2")
    assert run.result["device"]["actual"] == ["gpu:0"]
    assert run.result["metrics"]["placement/share_on_requested"] == 1
