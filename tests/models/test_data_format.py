"""A keras.json with channels_first is for the user's own models only."""

import keras
import pytest
import tensorflow as tf

from tfrig.contract import DataSpec
from tfrig.models.inception_v3 import InceptionV3
from tfrig.models.resnet import ResNet18


@pytest.fixture
def _channels_first():
    before = keras.config.image_data_format()
    keras.config.set_image_data_format("channels_first")
    yield
    keras.config.set_image_data_format(before)


@pytest.mark.usefixtures("_channels_first")
@pytest.mark.parametrize("model", [ResNet18, pytest.param(InceptionV3, marks=pytest.mark.slow)])
def test_a_built_in_model_ignores_the_setting_and_leaves_it_in_force(model):
    with tf.Graph().as_default():
        network = model().build(DataSpec((107, 107, 3), class_names=("fox", "owl")))
        outputs = network(tf.zeros((5, 107, 107, 3)), training=True)
    assert {tuple(each.shape) for each in outputs.values()} == {(5, 2)}
    assert keras.layers.MaxPooling2D().data_format == "channels_first"
