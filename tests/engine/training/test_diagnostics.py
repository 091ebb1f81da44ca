"""The warnings of failures that the loss does not show."""

import numpy as np
import pytest

from tests.harness import OWN, write_images
from tfrig.engine.training.diagnostics import one_class_warning


@pytest.mark.parametrize(
    ("matrix", "warns"),
    [([[0, 3], [0, 9]], True), ([[1, 2], [0, 9]], False), ([[0, 0], [0, 9]], False)],
)
def test_one_class_is_a_failure_only_where_the_data_has_more(matrix, warns):
    warning = one_class_warning(np.array(matrix), ["cat", "dog"])
    assert ("one class, dog, for all 12" in (warning or "")) == warns
    assert bool(warning) == warns


def test_statistics_that_never_warm_up_are_told(tfrig):
    photos = write_images(tfrig.folder / "photos")
    warnings = tfrig(
        OWN,
        "model=tiny",
        "model._target_=tests.own.models.Lagging",
        "optimizer.learning_rate=0.5",
        "data=image_folder",
        f"data.path={photos}",
        "data.validation_fraction=0",
        "train.steps=12",
        "train.batch_size=24",
        "train.eval_every=0",
    ).stderr
    assert "accuracy is 100% in training mode but 33% in inference mode" in warnings
    assert "predicts one class" in warnings


def test_a_model_that_is_merely_poor_has_no_gap(tfrig):
    finished = tfrig(OWN, "model=tiny", "data=digits", "data.image_size=16", "train.steps=100")
    assert tfrig.latest.result["metrics"]["eval/accuracy"] < 0.5
    assert "training mode" not in finished.output
