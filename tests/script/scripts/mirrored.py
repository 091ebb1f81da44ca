"""Keras under a MirroredStrategy, over every GPU or else every logical CPU."""

import numpy as np
import tensorflow as tf

devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
strategy = tf.distribute.MirroredStrategy(devices, tf.distribute.ReductionToOneDevice())
with strategy.scope():
    model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
xs = np.random.RandomState(0).rand(16, 2).astype("float32")
model.fit(xs, xs.sum(1, keepdims=True), batch_size=8, epochs=2, verbose=0)
print("replicas", strategy.num_replicas_in_sync)
