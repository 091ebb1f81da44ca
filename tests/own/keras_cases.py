"""Keras models and their data, as people write them for `model.fit`. None knows of tfrig."""

import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

EXAMPLES, BATCH = 44, 8  # so that an epoch ends in a short batch
WORDS = ["good", "bad", "fine", "awful", "film", "plot", "很好", "不好"]


def _random():
    return np.random.RandomState(1)


def _batches(*arrays, evaluated=20):
    dataset = tf.data.Dataset.from_tensor_slices(arrays)
    return dataset.batch(BATCH), dataset.take(evaluated).batch(BATCH)


def _images():
    return _random().randint(0, 256, (EXAMPLES, 8, 8, 3)).astype("uint8")


def _body():
    return keras.Sequential(
        [
            keras.Input((8, 8, 3)),
            layers.Rescaling(1 / 255),
            layers.Conv2D(4, 3, use_bias=False),
            layers.BatchNormalization(momentum=0.5),
            layers.ReLU(),
            layers.GlobalAveragePooling2D(),
        ],
        name="body",
    )


def image_data():
    return _batches(_images(), (np.arange(EXAMPLES) % 3).astype("uint8")[:, None])


def cnn():
    """Already trained a little, so that its optimizer has a state."""
    model = keras.Sequential([_body(), layers.Dense(3, activation="softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.train_on_batch(*next(iter(image_data()[0])))
    return model


def frozen_body():
    with tempfile.TemporaryDirectory() as folder:
        published = _body()
        published.set_weights([x + 0.25 for x in published.get_weights()])
        published.save_weights(file := Path(folder, "body.weights.h5"))
        body = _body()
        body.load_weights(file)
    body.trainable = False
    images = keras.Input((8, 8, 3))
    logits = layers.Dense(3, kernel_regularizer="l2")(body(images, training=False))
    model = keras.Model(images, logits)
    model.compile(
        keras.optimizers.RMSprop(0.01),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["acc"],
    )
    return model


def lstm(use_cudnn="auto"):
    model = keras.Sequential(
        [
            layers.Embedding(12, 4, mask_zero=True),
            layers.LSTM(4, use_cudnn=use_cudnn),
            layers.Dense(1, "sigmoid"),
        ]
    )
    model.compile("adam", "binary_crossentropy", metrics=["accuracy", keras.metrics.AUC()])
    return model


def lstm_data():
    """Each batch is as long as its longest sequence."""
    random = _random()
    rows = [random.randint(1, 12, random.randint(2, 9)) for _ in range(EXAMPLES)]
    dataset = tf.data.Dataset.from_generator(
        lambda: ((row, float(row[0] % 2)) for row in rows),
        output_signature=(tf.TensorSpec([None], tf.int32), tf.TensorSpec([])),
    )
    return dataset.padded_batch(BATCH), dataset.take(20).padded_batch(BATCH)


def _numbers():
    return _random().normal(100, 20, (EXAMPLES, 3)).astype("float32")


def two_inputs():
    numbers, shop = keras.Input((3,), name="numbers"), keras.Input((), dtype="int32", name="shop")
    normalization = layers.Normalization()
    normalization.adapt(_numbers())
    both = layers.Concatenate()([normalization(numbers), layers.Embedding(4, 2)(shop)])
    outputs = [layers.Dense(1, name="price")(both), layers.Dense(2, "softmax", name="kind")(both)]
    model = keras.Model([numbers, shop], outputs)
    model.compile(
        keras.optimizers.SGD(0.05, momentum=0.9, clipnorm=1),
        {"price": "mse", "kind": "sparse_categorical_crossentropy"},
        loss_weights={"price": 0.5, "kind": 2.0},
        metrics={"price": ["mae"]},
        weighted_metrics={"kind": ["accuracy"]},
    )
    return model


def two_inputs_data():
    shop = np.arange(EXAMPLES) % 4
    targets = {"price": (0.75 * shop).astype("float32"), "kind": shop % 2}
    weights = _random().uniform(0.5, 2, EXAMPLES).astype("float32")
    # Whole batches, since Keras gives a short one the wrong weight in each output's own loss.
    return _batches({"shop": shop, "numbers": _numbers()}, targets, weights, evaluated=24)


def multi_label():
    limited = keras.constraints.MaxNorm(0.5)
    model = keras.Sequential([layers.Dense(4, "sigmoid", kernel_constraint=limited)])
    f1 = keras.metrics.F1Score("macro", threshold=0.5)
    model.compile(
        keras.optimizers.AdamW(0.01, weight_decay=0.1),
        "binary_crossentropy",
        metrics=[f1, keras.metrics.Precision()],
    )
    return model


def multi_label_data():
    inputs = _random().normal(size=(EXAMPLES, 6)).astype("float32")
    return _batches(inputs, (inputs[:, :4] > 0).astype("float32"))


def forecast():
    model = keras.Sequential(
        [keras.Input((6, 2)), layers.Conv1D(4, 3), layers.Flatten(), layers.Dense(3)]
    )
    rates = keras.optimizers.schedules.ExponentialDecay(0.05, 2, 0.5)
    model.compile(keras.optimizers.Nadam(rates), "huber", metrics=["mae"])
    return model


def forecast_data():
    windows = np.sin(np.arange(EXAMPLES)[:, None, None] + np.arange(18).reshape(9, 2) / 5)
    return _batches(windows[:, :6].astype("float32"), windows[:, 6:, 0].astype("float32"))


class Autoencoder(keras.Model):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.encoder = keras.Sequential([layers.Dense(2, "tanh", name="dense")])
        self.decoder = keras.Sequential([layers.Dense(6, name="dense")])

    def call(self, inputs):
        code = self.encoder(inputs)
        self.add_loss(0.1 * keras.ops.mean(keras.ops.square(code)))
        return self.decoder(code)


def autoencoder():
    model = Autoencoder()
    model.compile("adagrad", "mse")
    return model


def autoencoder_data():
    inputs = _random().normal(size=(EXAMPLES, 6)).astype("float32")
    return _batches(inputs, inputs)


def segmentation():
    images = keras.Input((8, 8, 3))
    masks = layers.Conv2D(3, 3, padding="same", activation="softmax")(images / 255)
    model = keras.Model(images, masks)
    iou = keras.metrics.MeanIoU(3, sparse_y_pred=False, name="iou")
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=[iou])
    return model


def segmentation_data():
    return _batches(_images(), _images().argmax(axis=-1).astype("uint8"))


def _texts():
    return np.array(
        [" ".join(_random().permutation(WORDS)[n % 5 :][: 2 + n % 3]) for n in range(EXAMPLES)]
    )


def strings():
    vectorize = layers.TextVectorization(output_sequence_length=4)
    vectorize.adapt(_texts())
    text = keras.Input((1,), dtype="string")
    words = layers.Embedding(vectorize.vocabulary_size(), 4)(vectorize(text))
    model = keras.Model(text, layers.Dense(2, "softmax")(layers.GlobalAveragePooling1D()(words)))
    model.compile(keras.optimizers.Adam(0.05), "categorical_crossentropy", metrics=["accuracy"])
    return model


def strings_data():
    return _batches(_texts(), np.eye(2, dtype="float32")[np.arange(EXAMPLES) % 5 % 2])


# The function that makes each model, and the one that makes its data.
CASES = {
    "cnn": "image_data",
    "frozen_body": "image_data",
    **{x: f"{x}_data" for x in ("lstm", "two_inputs", "multi_label", "forecast", "autoencoder")},
    **{x: f"{x}_data" for x in ("segmentation", "strings")},
}
