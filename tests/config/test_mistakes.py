"""A wrong request exits 2 with its remedy, and leaves nothing behind."""

import subprocess
import sys

import pytest

from tests.harness import ROOT

MISTAKES = [
    ("+session.log_device_placemnet=true", "Did you mean session.log_device_placement?"),
    ("session.log_device_placemnet=true", "Did you mean session.log_device_placement?"),
    ("++train.stpes=3", "Did you mean train.steps?"),
    ("+sed=1", "Did you mean seed?"),
    ("sesion.jit=true", "Did you mean session.jit?"),
    ("learning_rate=0.1", "Did you mean optimizer.learning_rate?"),
    ("+model.degre=3", "Did you mean model.degree?"),
    ("optimizer.beta1=0.5", "optimizer=adam"),
    ("data.path=photos", "data=image_folder"),
    ("session.per_process_gpu_memory_fraction=50", "less than or equal to 1"),
    ("session.jit=sometimes", "should be a valid boolean, or should be 'auto'"),
    ("optimizer.learning_rate=-1", "optimizer.learning_rate=-1 is not allowed"),
    ("optimizer.learning_rate=nan", "finite"),
    ("train.steps=0", "greater than 0"),
    ("train.steps=5 train.epochs=2", "not both"),
    ("seed=-1", "seed=-1 is not allowed"),
    ("model=inceptionv3", "Did you mean inception_v3?"),
    ("modle=inception_v3", "Did you mean model"),
    ("device=0", "Did you mean gpu0?"),
    ("device=cuda:1", "Did you mean gpu1?"),
    ("device=[gpu1,gpu2]", "-m device=gpu1,gpu2"),
    ("device=cpu,gpu0", "Add -m"),
    ("device=gpu0+gpu1 device.pin.head=cpu", "leave out device.pin"),
    ("device.pin.head=tpu", "'tpu' is not a device"),
    ("device＝cpu", "device=cpu"),
    ("docter", "tfrig doctor"),
    ("--device=gpu0", "device=gpu0"),
    ("data=csv", "data.path is not set"),
    ("data=image_folder data.path=outpts", "/outputs?"),
    ("data=csv data.path=outputs data.target=y", "is a folder"),
    ("tracking.uri=./mlruns", "sqlite:///"),
    ("train.steps=${nowhere}", "nowhere"),
    ("--config-dir=nowhere", "does not exist"),
    ("-m seed=0,1 train.batch_size=4,0", "train.batch_size=0 is not allowed"),
    ("-m seed=range(2000)", "more than 1,000 jobs"),
    ("-m optimizer.learning_rate=interval(0.1,1)", "Optuna"),
]


@pytest.mark.parametrize(("command", "remedy"), MISTAKES)
def test_a_mistake_gets_its_remedy(tfrig, command, remedy):
    error = tfrig(*command.split(), expect=2).stderr
    assert remedy in error
    assert len(error.splitlines()) <= 6
    assert [each.name for each in (tfrig.folder / "outputs").iterdir()] == ["mlflow.db"]


def test_all_mistakes_are_told_at_once(tfrig):
    error = tfrig("train.stpes=3", "session.jti=true", "seed=-1", expect=2).stderr
    assert error.count("Error: ") == 3


@pytest.mark.parametrize("argument", ["--help", "+session.log_device_placemnet=true"])
def test_nothing_heavy_is_loaded_to_answer(tmp_path, argument):
    command = [sys.executable, "-X", "importtime", ROOT / "run.py", argument]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "tfrig.cli.help" in imported
    assert not imported & {"tensorflow", "mlflow", "matplotlib", "multiprocessing.forkserver"}
    assert done.returncode == (0 if argument == "--help" else 2)


def test_the_help_is_about_tfrig(tfrig):
    text = tfrig("--help").stdout
    assert text.startswith("tfrig trains")
    assert "tfrig -m device=cpu,gpu0,gpu1" in text
    assert "inception_v3, keras, mlp, regression" in text
