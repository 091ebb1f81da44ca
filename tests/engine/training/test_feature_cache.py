"""Training a head on cached features is the same training."""

import numpy as np
import pytest

from tests.harness import OWN, config_of, trainer_for, write_images


def small(photos, *settings):
    data = ("data=image_folder", f"data.path={photos}", "data.augment=false")
    head_only = ("train.trainable=head", "train.batch_size=4", "optimizer=sgd")
    return *data, *head_only, "optimizer.learning_rate=1e-4", *settings


@pytest.mark.parametrize(
    "model",
    [
        "model=resnet18 data.image_size=32",
        pytest.param("model=inception_v3 data.image_size=107", marks=pytest.mark.slow),
    ],
)
def test_the_head_learns_what_it_would_on_the_images(tmp_path, model):
    settings = small(write_images(tmp_path / "photos", each=4), *model.split())
    plain = trainer_for(config_of(*settings))
    cached = trainer_for(config_of(*settings, "train.cache_features=true"), tmp_path)
    cached.restore(plain.state(), 0)
    cached.cache_features(0, lambda done, total: None)
    assert cached.advance(0, 3).loss_sum == pytest.approx(plain.advance(0, 3).loss_sum, rel=1e-4)
    wanted = plain.state()
    for name, value in cached.state().items():
        np.testing.assert_allclose(value, wanted[name], atol=1e-5)
    assert cached.evaluate().metrics == pytest.approx(plain.evaluate().metrics, rel=1e-4)


def test_it_shows_the_body_in_the_placement_and_resumes_exactly(tfrig):
    settings = small(write_images(tfrig.folder / "photos"), "model=resnet18", "data.image_size=32")
    cached = ("train.cache_features=true", "train.steps=4", "train.checkpoint_every=2")
    run = tfrig.train(*settings, *cached, "device=cpu1", "train.eval_every=0")
    assert {row["actual"] for row in run.placement if "/layer4/" in row["op"]} == {"cpu:1"}
    assert run.result["metrics"]["perf/cache_seconds"] > 0
    wanted = run.arrays
    run.forget_after(2)
    tfrig("resume", "latest")
    np.testing.assert_equal(run.arrays, wanted)


def test_features_are_not_used_once_the_body_learns(tmp_path):
    settings = small(write_images(tmp_path / "photos"), "model=resnet18", "data.image_size=32")
    stages = ("train.steps=1", "train.unfreeze_epochs=1", "train.cache_features=true")
    trainer = trainer_for(config_of(*settings, *stages), tmp_path)
    trainer.cache_features(0, lambda done, total: None)
    trainer.advance(0, 1)
    trainer.advance(1, 2)
    through_the_body = trainer.evaluator.run(trainer.session, trainer.data.validation)
    assert trainer.evaluate().metrics == through_the_body.metrics


def test_a_model_that_cannot_be_split_says_so(tfrig):
    settings = small(write_images(tfrig.folder / "photos"), OWN, "model=tiny", "train.steps=1")
    assert "cache_features has no effect" in tfrig(*settings, "train.cache_features=true").stdout
