"""What training does to an image, and evaluation does not."""

import numpy as np
import pytest
import tensorflow as tf

from tfrig.contract import DataSpec
from tfrig.data.images.prepare import preparing

SIZE = 16
BRIGHT_TOP_LEFT = np.zeros((SIZE, SIZE, 3), np.uint8)
BRIGHT_TOP_LEFT[: SIZE // 2, : SIZE // 2] = 255


def prepared(augment, seed):
    prepare = preparing(lambda row: BRIGHT_TOP_LEFT, DataSpec((SIZE, SIZE, 3)), augment=augment)
    return prepare(tf.constant(0), seed and tf.constant(seed, tf.int64)).numpy()


@pytest.mark.parametrize(
    ("augment", "corners"), [(False, {0}), (True, {0, 1}), ("rotate", {0, 1, 2, 3})]
)
def test_where_a_corner_can_end_up(augment, corners):
    images = [prepared(augment, [0, position]) for position in range(30)]
    assert {image[:: SIZE - 1, :: SIZE - 1, 0].argmax() for image in images} == corners
    np.testing.assert_equal(prepared(augment, [0, 7]), images[7])


def test_evaluation_leaves_an_image_of_the_right_size_as_it_is():
    np.testing.assert_equal(prepared("rotate", None), BRIGHT_TOP_LEFT)
