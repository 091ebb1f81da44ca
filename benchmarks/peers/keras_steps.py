"""`keras_steps MODEL STEPS xla|plain`: some steps of Keras's `fit`, for their GPU calls."""

import sys

import keras
import numpy as np

from .keras_inception import build
from .regression import RATE, examples

IMAGE_SIZE, CLASSES, BATCH_SIZE = 75, 10, 2


def main(name: str, steps: int, xla: bool) -> None:
    if name == "regression":
        keras.config.set_floatx("float64")  # as tfrig's regression computes
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, dtype="float64")])
        model.compile(keras.optimizers.SGD(RATE), "mse", jit_compile=xla)
        inputs, targets = examples(seed=0, steps=steps)
    else:
        model = build(IMAGE_SIZE, CLASSES)
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(), loss, jit_compile=xla)
        inputs = np.ones((steps * BATCH_SIZE, IMAGE_SIZE, IMAGE_SIZE, 3), np.float32)
        targets = np.zeros(len(inputs), np.int64)
    model.fit(inputs, targets, batch_size=len(inputs) // steps, shuffle=False, verbose=0)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3] == "xla")
