"""A run's name in MLflow."""

import pytest

from tfrig.jobs.provenance import run_name
from tfrig.runs.records import DeviceUse, Record

ON_GPU = DeviceUse(requested=["gpu:0"], actual=["gpu:0"])
FELL_BACK = DeviceUse(requested=["gpu:0"], actual=["cpu:0"], fell_back=True)
RATE = "optimizer.learning_rate=0.0123456789"


@pytest.mark.parametrize(
    ("typed", "fields", "use", "name"),
    [
        ("device=gpu0 tracking.experiment=x", {}, FELL_BACK, "resnet18 gpu0→cpu0"),
        ("data.path='/a/照片' seed=1", {}, ON_GPU, "resnet18 gpu0 path=照片 seed=1"),
        ("seed=1", {"given_name": "base"}, ON_GPU, "base"),
        ("seed=1", {"given_name": "base"}, FELL_BACK, "base gpu0→cpu0"),
        ("device=gpu0 seed=1", {"label": "#3 device=gpu0"}, ON_GPU, "#3 gpu0 resnet18"),
        (RATE, {"label": f"#0 {RATE}"}, ON_GPU, "#0 learning_rate=0.0123 resnet18 gpu0"),
        ("seed=1", {"label": "#1 seed=1"}, FELL_BACK, "#1 gpu0→cpu0 seed=1 resnet18"),
    ],
)
def test_what_differs_comes_first_and_a_fallback_always_shows(typed, fields, use, name):
    known = {"name": "", "store": "", "experiment": "", "choices": {"model": "resnet18"}}
    assert run_name(Record(overrides=typed.split(), **known, **fields), use) == name
