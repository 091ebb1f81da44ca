"""Small models, written as a user would write them, for what only a GPU shows."""

import keras
import tensorflow as tf

from tests.own.models import Line, Tiny


class Spotty(Tiny):
    """Its dropout is on images, as in many tutorials."""

    def build(self, spec):
        layers = keras.layers
        images = keras.Input(spec.input_shape)
        features = layers.Dropout(0.25)(layers.Conv2D(8, 3, activation="relu", name="a")(images))
        features = layers.GlobalAveragePooling2D()(layers.Conv2D(8, 3, name="b")(features))
        logits = layers.Dense(len(spec.class_names), dtype="float32", name="head")(features)
        return keras.Model(images, {"logits": logits}, name="spotty")


class PinnedLayer(keras.layers.Layer):
    def __init__(self, where):
        super().__init__(name="pinned")
        self.where = where

    def call(self, inputs):
        with tf.device(self.where):
            return tf.tanh(inputs, name="squash")


class Pinned(Line):
    def __init__(self, fault, where):
        self.fault, self.where = fault, where

    def build(self, spec):
        layers = [keras.layers.Dense(1, name="line"), PinnedLayer(self.where)]
        return keras.Sequential(layers, name="model")


class Half(Line):
    """In float16 on any device. Unscaled, a gradient of `size` 1e-9 rounds to zero."""

    def __init__(self, fault, size):
        self.fault, self.size = fault, size

    def build(self, spec):
        line = keras.layers.Dense(1, kernel_initializer="zeros", dtype="mixed_float16", name="line")
        return keras.Sequential([line], name="model")

    def loss(self, outputs, targets):
        return self.size * tf.cast(outputs[:, 0], tf.float32)
