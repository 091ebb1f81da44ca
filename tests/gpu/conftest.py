import re

import pytest

from tests.simulated_gpu import LARGE

GRAPPLER_FAILURE = re.compile(r"meta_optimizer\.cc:\d+\] \w+ failed.*")


@pytest.fixture
def tfrig(tfrig):
    """Fails a test in which a pass of Grappler did, which TensorFlow only logs."""
    yield tfrig
    logs = (path.read_text(errors="replace") for path in tfrig.folder.rglob("run.log"))
    assert [failure for log in logs for failure in GRAPPLER_FAILURE.findall(log)] == []


@pytest.fixture
def large(monkeypatch):
    """On the simulation, skips all but small kernels. The numbers then mean nothing."""
    for name, value in LARGE.items():
        monkeypatch.setenv(name, value)
