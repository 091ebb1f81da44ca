"""DINOv2-small against the outputs of Hugging Face's own implementation."""

import json
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.harness import config_of, write_images
from tfrig.contract import DataSpec
from tfrig.errors import RequestError
from tfrig.models.dinov2 import WIDTH, DinoV2Small

REFERENCE = json.loads(Path(__file__).with_name("dinov2_small.json").read_text())
CLASSES = ("a", "b")


@pytest.mark.slow
def test_the_published_weights_give_the_published_features():
    model = DinoV2Small()
    network = model.build(DataSpec((224, 224, 3), class_names=CLASSES))
    values = model.published_weights(None)
    body = [each for each in network.weights if not each.path.startswith(model.head_scopes)]
    assert values.keys() == {variable.path for variable in body}
    for variable in body:
        variable.assign(values[variable.path])
    normalised = np.random.RandomState(zlib.crc32(b"images")).uniform(-1, 1, (1, 224, 224, 3))
    pixels = 255 * (normalised * [0.229, 0.224, 0.225] + [0.485, 0.456, 0.406])
    (features,) = network(pixels.astype(np.float32), half="body").numpy()
    np.testing.assert_allclose(features[:16], REFERENCE["class_token"], atol=1e-3)
    np.testing.assert_allclose(features[WIDTH:][:16], REFERENCE["mean_patch_token"], atol=1e-3)


def test_a_size_that_would_lose_the_edge_is_refused_with_the_nearest_that_fits():
    with pytest.raises(RequestError) as refusal:
        DinoV2Small().build(DataSpec((64, 64, 3), class_names=CLASSES))
    assert "data.image_size=70" in refusal.value.remedy


def test_it_unfreezes_more_gently_than_a_resnet(tmp_path):
    recipe = ("experiment=finetune", f"data.path={tmp_path}")
    ours, resnet = config_of(*recipe, "model=dinov2_small"), config_of(*recipe)
    assert ours.train.unfreeze_learning_rate < resnet.train.unfreeze_learning_rate / 10
    assert ours.optimizer == resnet.optimizer


@pytest.mark.slow
def test_the_recipe_trains_a_head_that_predicts(tfrig):
    write_images(tfrig.folder / "photos")
    finished = tfrig(
        "experiment=finetune", "model=dinov2_small", "data.path=photos", "data.image_size=28"
    )
    assert "Starting from the LVD-142M weights" in finished.output
    assert tfrig.latest.result["metrics"]["eval/accuracy"] == 1
    answers = tfrig("predict", "latest", "photos", "--json").stdout
    assert "photos" in answers
