"""InceptionV3 against what TF-Slim computed on TensorFlow 2.12."""

import json
import math
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tfrig.contract import DataSpec
from tfrig.models.inception_v3 import InceptionV3

REFERENCE = json.loads(Path(__file__).with_name("slim_inception_v3.json").read_text())
CLASSES = tuple("abcdef")


def uniform(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)


def reference_value(name, shape):
    if name.endswith("weights"):
        return uniform(name, shape) * math.sqrt(6 / math.prod(shape[:-1]))
    if name.endswith("moving_variance"):
        return 1 + 0.5 * uniform(name, shape)
    return 0.1 * uniform(name, shape)


@pytest.fixture(scope="module")
def network():
    return InceptionV3().build(DataSpec((299, 299, 3), class_names=CLASSES))


def test_the_variables_are_slims(network):
    assert {v.path: list(v.shape) for v in network.weights} == REFERENCE["variables"]


def test_the_outputs_are_slims_whole_and_in_halves(network):
    for variable in network.weights:
        variable.assign(reference_value(variable.path, tuple(variable.shape)).astype(np.float32))
    shape = (1, 299, 299, 3)
    ramp = np.linspace(-1, 1, math.prod(shape)).reshape(shape)
    pixels = (np.concatenate([uniform("images", shape), ramp]) + 1) * 127.5
    images = pixels.astype(np.float32)
    body, head = InceptionV3().split_at_head(network)
    for outputs in (network(images, auxiliary=True), head(body(images), auxiliary=True)):
        for name in ("logits", "aux_logits"):
            np.testing.assert_allclose(outputs[name], REFERENCE[name], atol=1e-3, rtol=0)


def test_weight_decay_is_slims_half_sum_of_squares(network):
    kernels = [v.numpy() for v in network.weights if v.path.endswith("/weights")]
    wanted = 4e-5 * sum(np.square(kernel, dtype=np.float64).sum() for kernel in kernels) / 2
    assert float(tf.add_n(network.losses)) == pytest.approx(wanted, rel=1e-3)


def test_the_loss_is_smoothed_and_counts_the_auxiliary_head():
    main, auxiliary = (tf.constant(REFERENCE[name]) for name in ("logits", "aux_logits"))
    targets = tf.constant([2, 4], tf.int64)

    def slims(logits):
        labels = tf.one_hot(targets, len(CLASSES))
        return tf.compat.v1.losses.softmax_cross_entropy(labels, logits, label_smoothing=0.1)

    losses = InceptionV3().loss({"logits": main, "aux_logits": auxiliary}, targets)
    assert np.mean(losses) == pytest.approx(float(slims(main) + 0.4 * slims(auxiliary)), rel=1e-5)


def test_a_small_image_has_no_auxiliary_head():
    network = InceptionV3().build(DataSpec((106, 106, 3), class_names=CLASSES))
    wanted = {path for path in REFERENCE["variables"] if "AuxLogits" not in path}
    assert {variable.path for variable in network.weights} == wanted
