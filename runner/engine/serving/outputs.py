"""The graph from a model's inputs to its answers, which `predict` and every export share."""

import tensorflow as tf

from ...contract import DataSpec, Model, Network, Tensor
from ...devices.names import HOST
from ..model.load import checked_predictions


def serving_outputs(
    model: Model, network: Network, spec: DataSpec, inputs: Tensor
) -> dict[str, Tensor]:
    """What the model's `predict` gives, with `label` as the class's name."""
    if tf.as_dtype(spec.input_dtype).is_integer and inputs.dtype.is_floating:
        inputs = tf.round(inputs)
    outputs = network(tf.cast(inputs, spec.input_dtype), training=False)
    predictions = checked_predictions(model, outputs, spec)
    if spec.class_names:
        with tf.device(HOST.tensorflow_name):  # only a CPU has kernels for strings
            predictions["label"] = tf.gather(tf.constant(spec.class_names), predictions["label"])
    return predictions
