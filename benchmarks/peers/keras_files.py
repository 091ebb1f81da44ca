"""`keras_files mlp|cnn`: saves a compiled model as NAME.keras, and its data as NAME.npz."""

import sys
from typing import Any

import keras
import numpy as np
from keras import layers

CLASSES = 10


def mlp() -> Any:
    """13,000 weights."""
    hidden = [layers.Dense(128, "relu"), layers.Dense(64, "relu")]
    return keras.Sequential([keras.Input((32,)), *hidden, layers.Dense(CLASSES, "softmax")])


def cnn() -> Any:
    """4.7 million weights, in the manner of VGG with batch norm."""
    model = keras.Sequential([keras.Input((64, 64, 3))])
    for width in (64, 128, 256, 512):
        for _ in range(2):
            model.add(layers.Conv2D(width, 3, padding="same", use_bias=False))
            model.add(layers.BatchNormalization(momentum=0.5))
            model.add(layers.ReLU())
        model.add(layers.MaxPooling2D())
    model.add(layers.GlobalAveragePooling2D())
    model.add(layers.Dense(CLASSES, "softmax"))
    return model


def main(name: str) -> None:
    keras.utils.set_random_seed(0)
    model, examples, held_out = (mlp(), 50_000, 2000) if name == "mlp" else (cnn(), 160, 16)
    model.compile(
        keras.optimizers.Adam(1e-4), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    model.save(f"{name}.keras")
    x = np.random.RandomState(0).normal(size=(examples + held_out, *model.input_shape[1:]))
    x, y = x.astype("float32"), x.reshape(len(x), -1)[:, :CLASSES].argmax(axis=1)
    splits = {"train": slice(examples), "val": slice(examples, None)}
    arrays = {
        f"{k}_{split}": v[rows] for k, v in (("x", x), ("y", y)) for split, rows in splits.items()
    }
    np.savez(f"{name}.npz", allow_pickle=False, **arrays)


if __name__ == "__main__":
    main(sys.argv[1])
