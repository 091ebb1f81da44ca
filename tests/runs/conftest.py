import shutil

import pytest


@pytest.fixture(scope="session")
def trained_once(make_workplace):
    """A project with one small run, which stopped at its best step."""
    tfrig = make_workplace()
    patient = ("train.patience=1", "train.eval_every=10", "train.monitor_mode=max")
    tfrig("train.steps=40", *patient, "train.checkpoint_every=10")
    return tfrig.folder


@pytest.fixture
def run(trained_once, tfrig):
    """That run, in a project of the test's own."""
    shutil.copytree(trained_once / "outputs", tfrig.folder / "outputs", dirs_exist_ok=True)
    return tfrig.latest
