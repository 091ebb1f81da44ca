"""Small models, written as a user would write them, that reach what the built-in ones cannot."""

import ctypes
import os

import keras
import tensorflow as tf

from tfrig.contract import Model
from tfrig.models.classifier import ImageClassifier


class Tiny(ImageClassifier):
    """An image classifier with batch norm and dropout that trains in a moment."""

    head_scopes = ("head",)
    image_size = 16

    def __init__(self, plain=False):
        """A plain one has neither, and so does not depend on how a batch is divided."""
        self.plain = plain
        super().__init__(weight_decay=0, label_smoothing=0, batch_norm_momentum=0.9)

    def build(self, spec):
        images = keras.Input(spec.input_shape)
        features = keras.layers.Rescaling(1 / 127.5, -1)(images)
        features = keras.layers.Conv2D(8, 3, name="conv")(features)
        if not self.plain:
            features = keras.layers.BatchNormalization(momentum=0.8, name="norm")(features)
        features = keras.layers.GlobalAveragePooling2D()(keras.layers.ReLU()(features))
        features = keras.layers.Dropout(0 if self.plain else 0.1)(features)
        logits = keras.layers.Dense(len(spec.class_names), dtype="float32", name="head")(features)
        return keras.Model(images, {"logits": logits}, name="tiny")


class Lagging(Tiny):
    """Its features are far from batch norm's first statistics, and those hardly move."""

    def build(self, spec):
        images = keras.Input(spec.input_shape)
        colours = keras.layers.GlobalAveragePooling2D()(keras.layers.Rescaling(1, 9000)(images))
        features = keras.layers.BatchNormalization(momentum=0.9997, name="norm")(colours)
        logits = keras.layers.Dense(len(spec.class_names), name="head")(features)
        return keras.Model(images, {"logits": logits}, name="lagging")


class Line(Model):
    """A straight line, with a fault of choice."""

    def __init__(self, fault="none"):
        self.fault = fault

    def build(self, spec):
        if self.fault == "segfault":
            ctypes.string_at(0)
        if self.fault == "kill":
            os.kill(os.getpid(), 9)
        if self.fault == "raise":
            raise KeyError("a slip in the user's code")
        if self.fault == "no_network":
            return None
        return keras.Sequential([keras.layers.Dense(1, name="line")], name="model")

    def loss(self, outputs, targets):
        loss = tf.square(outputs[:, 0] - tf.cast(targets, tf.float32))
        if self.fault == "scalar_loss":
            return tf.reduce_mean(loss)
        if self.fault == "string_op":
            return loss + 1e-9 * tf.cast(tf.strings.length(tf.as_string(loss)), tf.float32)
        if self.fault == "huge_tensor":
            size = 2**45 + tf.cast(loss[0] > 0, tf.int64)
            return loss + tf.reduce_max(tf.random.uniform([size]))
        if self.fault == "absent_device":
            with tf.device("/device:CPU:7"):
                return tf.square(loss, name="elsewhere")
        if self.fault == "colocation":
            with tf.device("/device:CPU:0"):
                first = tf.square(loss, name="first")
            second = tf.sqrt(first, name="second")
            same = tf.compat.v1.AttrValue(list={"s": [f"loc:@{first.op.name}".encode()]})
            second.op._set_attr("_class", same)
            return second
        return loss

    def predict(self, outputs):
        return {"value": outputs[:, 0]}
