"""Keras's `fit`, with validation, then `evaluate`."""

import numpy as np
import tensorflow as tf

for gpu in tf.config.list_physical_devices("GPU"):
    tf.config.experimental.set_memory_growth(gpu, False)
tf.keras.utils.set_random_seed(0)
xs = np.random.rand(32, 2).astype("float32")
ys = xs.sum(1, keepdims=True)
model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1, name="top")])
model.compile("sgd", "mse")
history = model.fit(xs, ys, batch_size=8, epochs=3, validation_data=(xs, ys), verbose=0).history
print("losses", history["loss"], history["val_loss"])
print("tested", model.evaluate(xs[:8], ys[:8], verbose=0))
