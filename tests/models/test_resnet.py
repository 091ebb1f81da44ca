"""The ResNets against timm, and InceptionV3's published weights against Keras."""

import json
import zlib
from pathlib import Path

import keras
import numpy as np
import pytest
import safetensors.numpy

from tests.harness import free_port
from tfrig.contract import DataSpec
from tfrig.errors import JobError, RequestError
from tfrig.models import keras_inception
from tfrig.models.inception_v3 import InceptionV3
from tfrig.models.resnet import ResNet18, ResNet50

pytestmark = pytest.mark.slow

TIMM_LOGITS = json.loads(Path(__file__).with_name("timm_resnet.json").read_text())
IMAGENET_CLASSES = tuple(map(str, range(1000)))


def with_published_weights(model, size, file=None):
    network = model.build(DataSpec((size, size, 3), class_names=IMAGENET_CLASSES))
    values = model.published_weights(file)
    assert values.keys() == {variable.path for variable in network.weights}
    for variable in network.weights:
        variable.assign(values[variable.path])
    return network


@pytest.mark.parametrize("model", [ResNet18(), ResNet50()], ids=lambda model: model.scope)
def test_a_resnet_gives_the_logits_of_timm(model):
    normalised = np.random.RandomState(zlib.crc32(b"images")).uniform(-1, 1, (1, 224, 224, 3))
    pixels = 255 * (normalised * [0.229, 0.224, 0.225] + [0.485, 0.456, 0.406])
    logits = with_published_weights(model, 224)(pixels.astype(np.float32))["logits"]
    np.testing.assert_allclose(logits[0, :16], TIMM_LOGITS[model.repository], atol=1e-3)


def test_a_file_of_another_format_is_named(tmp_path):
    safetensors.numpy.save_file({"x": np.zeros(100)}, whole := tmp_path / "whole.safetensors")
    (cut := tmp_path / "cut.safetensors").write_bytes(whole.read_bytes()[:-8])
    with pytest.raises(RequestError, match=r"cut\.safetensors cannot be read"):
        ResNet18().published_weights(cut)
    with pytest.raises(RequestError, match=r"does not hold the weights of keras\.applications"):
        keras_inception.read_keras_weights(whole, [])


def test_converted_weights_give_the_logits_of_keras(tmp_path):
    original = keras.applications.InceptionV3(weights=None, classifier_activation=None)
    random = np.random.default_rng(0)
    for variable in original.weights:
        noise = 2 * random.random(variable.shape, np.float32) - 1
        if variable.name == "kernel":
            variable.assign(noise * np.sqrt(6 / np.prod(variable.shape[:-1])))
        else:
            variable.assign(1 + noise / 2 if variable.name == "moving_variance" else noise / 10)
    original.save(file := tmp_path / "inception.h5")  # the format of the published file
    pixels = random.uniform(0, 255, (2, 299, 299, 3)).astype(np.float32)
    wanted = original(keras.applications.inception_v3.preprocess_input(pixels.copy())).numpy()
    logits = with_published_weights(InceptionV3(auxiliary_weight=0), 299, file)(pixels)["logits"]
    assert np.abs(wanted[0] - wanted[1]).max() > 0.1  # the images matter, not just the biases
    np.testing.assert_allclose(logits, wanted, atol=1e-3)


def test_the_download_is_the_one_that_keras_makes():
    from keras.src.applications import inception_v3

    assert keras_inception.URL == inception_v3.WEIGHTS_PATH
    assert keras_inception.MD5 in Path(inception_v3.__file__).read_text(encoding="utf-8")


def test_a_failed_download_says_how_to_do_without(tmp_path, monkeypatch):
    url = f"http://127.0.0.1:{free_port()}/inception.h5"
    monkeypatch.setattr(keras_inception, "URL", url)
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with pytest.raises(JobError, match=r"could not be downloaded: .*refused") as failure:
        keras_inception.read_keras_weights(None, [])
    assert url in failure.value.remedy
    assert "model.weights=PATH" in failure.value.remedy
