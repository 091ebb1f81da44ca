"""Fine-tuning, and starting from a run, from the command line."""

import shutil
import tarfile

import pytest
import tensorflow as tf

from tests.harness import OWN, write_images
from tfrig.contract import DataSpec
from tfrig.models.inception_v3 import InceptionV3
from tfrig.models.resnet import ResNet18

TINY = (OWN, "model=tiny", "experiment=finetune", "tracking.log_model=false", "train.steps=3")


def weights_of(run):
    prefix = "weights/"
    return {
        name.removeprefix(prefix): x for name, x in run.arrays.items() if name.startswith(prefix)
    }


def changed(before, after):
    return {
        path
        for path in after
        if path not in before or before[path].tobytes() != after[path].tobytes()
    }


@pytest.mark.slow
def test_the_recipe_trains_a_new_head_on_imagenet_features_and_logs_the_model(tfrig):
    write_images(tfrig.folder / "photos", each=10)
    small = ("model=resnet18", "data.image_size=64", "train.batch_size=6", "train.eval_every=0")
    finished = tfrig("experiment=finetune", "data.path=photos", *small)
    assert "the source has 1,000 classes, and the data has 3" in finished.stdout
    assert "100 restored, 2 reset; 60 frozen, 2 trainable" in finished.stdout
    run = tfrig.latest
    assert run.result["metrics"]["eval/accuracy"] == 1
    assert changed(ResNet18().published_weights(None), weights_of(run)) == {
        "ResNet18/Logits/fc/weights",
        "ResNet18/Logits/fc/biases",
    }
    assert tfrig.client.get_run(run.run_id).outputs.model_outputs


@pytest.fixture(scope="module")
def trained(make_workplace):
    tfrig = make_workplace()
    photos = write_images(tfrig.folder / "photos")
    run = tfrig.train(*TINY, f"data.path={photos}", "model.weights=none", "train.trainable=all")
    return tfrig, run, (*TINY, f"data.path={photos}")


def test_a_slim_archive_stays_bit_identical_outside_the_trainable_scopes(trained):
    tfrig, source, arguments = trained
    slim, checkpoint = weights_of(source), tfrig.folder / "tiny.ckpt"
    tf.raw_ops.Save(filename=str(checkpoint), tensor_names=list(slim), data=list(slim.values()))
    with tarfile.open(tfrig.folder / "tiny.tar.gz", "w:gz") as archive:
        archive.add(checkpoint, checkpoint.name)
    scopes = ("train.exclude_scopes=[head]", "train.trainable=[head,norm]")
    after = weights_of(tfrig.train(*arguments, "train.init_from=tiny.tar.gz", *scopes))
    assert changed(slim, after) == {path for path in after if path.startswith(("head/", "norm/"))}


def test_unfreezing_trains_every_layer_and_keeps_the_statistics(trained):
    tfrig, source, arguments = trained
    arguments = (*arguments, f"train.init_from={source.run_id[:8]}")
    before = weights_of(source)
    assert changed(before, weights_of(tfrig.train(*arguments))) == {"head/kernel", "head/bias"}
    unfrozen = tfrig.train(*arguments, "train.unfreeze_epochs=2")
    statistics = {path for path in before if "/moving_" in path}
    assert statistics
    assert changed(before, weights_of(unfrozen)) == before.keys() - statistics


def test_a_head_for_other_classes_is_not_kept(trained):
    tfrig, source, _ = trained
    others = write_images(tfrig.folder / "others", classes=("blue", "green", "pink"))
    told = tfrig(*TINY, f"data.path={others}", f"train.init_from={source.folder}").stdout
    assert "Reset head: the source has the class red where the data has pink" in told
    assert "6 restored, 2 reset; 4 frozen, 2 trainable" in told


def test_mistakes_are_named_and_nothing_trains(trained):
    tfrig, source, arguments = trained
    assert "Tiny has no published weights" in tfrig(*arguments, expect=2).stderr
    assert "has no checkpoint" in tfrig(*arguments, "train.init_from=latest", expect=2).stderr
    misspelt = (f"train.init_from={source.folder}", "train.exclude_scopes=nrom")
    assert "Did you mean norm?" in tfrig(*arguments, *misspelt, expect=2).stderr


def test_layers_frozen_at_random_values_are_told(trained):
    tfrig, _, arguments = trained
    assert "untrained values" in tfrig(*arguments, "model.weights=none").stderr


def test_a_sweep_starts_from_the_latest_regression_which_may_then_go(tfrig):
    source = tfrig.train("train.steps=3000")
    jobs = tfrig.train("-m", "seed=1,2", "train.steps=1", "train.init_from=latest").jobs
    for job in jobs:
        wanted = pytest.approx(source.result["summary"]["coefficients"], abs=0.001)
        assert job.result["summary"]["coefficients"] == wanted
    assert "is a sweep" in tfrig("train.init_from=latest", expect=2).stderr
    shutil.rmtree(source.folder)
    tfrig("resume", jobs[0].folder, "train.steps=2")
    assert jobs[0].result["steps"] == 2


@pytest.mark.slow
def test_slims_inception_archive_stays_bit_identical_outside_the_trainable_scopes(tfrig):
    network = InceptionV3().build(DataSpec((299, 299, 3), class_names=("a",) * 1001))
    slim = {variable.path: variable.numpy() for variable in network.weights}
    checkpoint = tfrig.folder / "inception_v3.ckpt"
    tf.raw_ops.Save(filename=str(checkpoint), tensor_names=list(slim), data=list(slim.values()))
    with tarfile.open(tfrig.folder / "inception_v3.tar.gz", "w:gz", compresslevel=0) as archive:
        archive.add(checkpoint, checkpoint.name)
    write_images(tfrig.folder / "photos")
    run = tfrig.train(
        "experiment=finetune",
        "model=inception_v3",
        "data.path=photos",
        "data.image_size=75",
        "train.init_from=inception_v3.tar.gz",
        "train.exclude_scopes=[InceptionV3/Logits,InceptionV3/AuxLogits]",
        "train.trainable=[head,Mixed_7c/Branch_0]",
        "train.steps=2",
        "train.batch_size=4",
        "tracking.log_model=false",
    )
    trained = weights_of(run)
    scopes = ("InceptionV3/Logits/", "InceptionV3/Mixed_7c/Branch_0/")
    assert changed(slim, trained) == {path for path in trained if path.startswith(scopes)}
