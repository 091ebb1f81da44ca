"""A multilayer perceptron beside a linear model, to classify or regress on a table.

The hidden layers' penalty is a prior, so it weighs less the more rows there are, and in regression
more the noisier the target is. A small, noisy table therefore gets nearly the linear fit.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrig.contract import Data, DataSpec, Model, Network, Tensor
from tfrig.errors import RequestError

from .columns import ColumnEncoder, encoder_moments

# Each times half the sum of the squared kernels, over the number of rows.
_LINEAR_PENALTY, _CLASSIFICATION_PENALTY, _REGRESSION_PENALTY = 1.0, 4.0, 48.0


class Mlp(Model):
    head_scopes = ("head",)

    def __init__(self, hidden: Sequence[int] = (64, 64), regularization: float = 1.0) -> None:
        self.hidden, self.regularization = hidden, regularization

    def adapt_to(self, data: Data) -> Data:
        spec, train = data.spec, data.train
        is_matrix = len(spec.input_shape) == 1 and spec.input_dtype.startswith(("float", "int"))
        has_one_target = not isinstance(spec.targets, dict) and not spec.targets.shape
        if not ((spec.columns or is_matrix) and has_one_target and data.prepare is None):
            raise RequestError(
                "model=mlp predicts one column of a table, and this data is not that.",
                "For images, use model=resnet18; for other shapes, model=keras.",
            )
        if spec.named_inputs:
            mean, variance = encoder_moments(spec.columns, train, cycles=True)
        else:
            mean, variance = train.inputs.mean(axis=0), train.inputs.var(axis=0)
            variance = np.where(np.ptp(train.inputs, axis=0) > 0, variance, 0)
        learnt = {"rows": len(train), "mean": mean.tolist(), "variance": variance.tolist()}
        if not spec.class_names:
            scale = float(train.targets.std()) if np.ptp(train.targets) else 1.0
            learnt |= {"target_mean": float(train.targets.mean()), "target_scale": scale}
        return replace(data, spec=replace(spec, learnt=learnt))

    def build(self, spec: DataSpec) -> Network:
        self.spec = spec
        inputs, features = _features(spec)
        share = self.regularization / spec.learnt["rows"] / 2
        penalty = _CLASSIFICATION_PENALTY if spec.class_names else _REGRESSION_PENALTY
        hidden = features
        for number, units in enumerate(self.hidden, 1):
            hidden = keras.layers.Dense(
                units,
                "relu",
                kernel_regularizer=keras.regularizers.L2(penalty * share),
                name=f"hidden_{number}",
            )(hidden)
        self.head = _Head(
            len(spec.class_names),
            [_LINEAR_PENALTY * share, penalty * share],
            [spec.learnt.get("target_mean", 0.0), spec.learnt.get("target_scale", 1.0)],
            name="head",
        )
        return keras.Model(inputs, self.head(features, hidden), name="Mlp")

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Cross-entropy; or the squared error, with the gradient of a Gaussian's likelihood."""
        if self.spec.class_names:
            wanted = tf.one_hot(targets, len(self.spec.class_names))
            return -tf.reduce_sum(wanted * tf.nn.log_softmax(outputs), axis=-1)
        squared_error = tf.square(outputs - tf.cast(targets, outputs.dtype))
        log_noise = tf.cast(self.head.log_noise.value, outputs.dtype)
        standardised = squared_error / self.spec.learnt["target_scale"] ** 2
        surprise = standardised * tf.exp(-log_noise) + log_noise
        return tf.stop_gradient(squared_error) + (surprise - tf.stop_gradient(surprise))

    def metrics(self, outputs: Tensor, targets: Tensor) -> Mapping[str, Tensor]:
        if self.spec.class_names:
            return {"accuracy": tf.cast(tf.equal(tf.argmax(outputs, axis=-1), targets), tf.float32)}
        return {"mae": tf.abs(outputs - tf.cast(targets, outputs.dtype))}

    def predict(self, outputs: Tensor) -> Mapping[str, Tensor]:
        if not self.spec.class_names:
            return {"value": outputs}
        probabilities, label = tf.nn.softmax(outputs), tf.argmax(outputs, axis=-1)
        return {"logits": outputs, "probabilities": probabilities, "label": label}


def _features(spec: DataSpec) -> tuple[Any, Any]:
    """The network's inputs, and their standardised numbers."""
    mean, variance = np.array(spec.learnt["mean"]), np.array(spec.learnt["variance"])
    is_scaled = variance > 0
    if spec.named_inputs:
        inputs: Any = {
            name: keras.Input((), dtype=each.dtype, name=f"column_{number}")
            for number, (name, each) in enumerate(spec.named_inputs.items())
        }
        encoder = ColumnEncoder(spec.columns, mean.tolist(), cycles=True)
        # Scaled, a rare level would weigh more than any number.
        is_scaled &= [output.group is None for output in encoder.outputs]
        numbers = encoder(inputs)
    else:
        numbers = inputs = keras.Input(spec.input_shape, dtype=spec.input_dtype)
    standardise = keras.layers.Normalization(
        mean=mean, variance=np.where(is_scaled, variance, 1), dtype="float64", name="standardise"
    )
    return inputs, standardise(numbers)


class _Head(keras.layers.Layer):
    """Adds a linear model of the features to one of the last hidden layer."""

    def __init__(
        self, classes: int, penalties: list[float], target: list[float], **options: Any
    ) -> None:
        super().__init__(**options)
        self.classes, (self.target_mean, self.target_scale) = classes, target
        of_features, of_hidden = map(keras.regularizers.L2, penalties)
        dense, units = keras.layers.Dense, classes or 1
        self.linear = dense(
            units, None, True, "zeros", kernel_regularizer=of_features, name="linear"
        )
        self.deep = dense(units, use_bias=False, kernel_regularizer=of_hidden, name="deep")

    def build(self, features_shape: Any, hidden_shape: Any) -> None:
        self.linear.build(features_shape)
        self.deep.build(hidden_shape)
        if not self.classes:  # the variance of the standardised target around the prediction
            self.log_noise = self.add_weight((), "zeros", name="log_noise")

    def call(self, features: Tensor, hidden: Tensor) -> Tensor:
        outputs = self.linear(features) + self.deep(hidden)
        if self.classes:
            return tf.cast(outputs, tf.float32)
        return tf.cast(outputs[:, 0], tf.float64) * self.target_scale + self.target_mean
