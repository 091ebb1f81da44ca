"""Finds a classifier that is right in training mode and wrong in inference mode.

Its loss falls as it should, and its predictions are useless: the running statistics of batch norm
are far from those of a batch.
"""

import numpy as np
import tensorflow as tf

from ...contract import Array, Stream, Tensor
from ..input.feeds import EvaluationFeed
from ..model import variables
from ..model.eager import as_in_fit
from .trainer import Trainer

_WIDE_GAP = 0.2
_MOST_EXAMPLES = 128


def batch_norm_warning(trainer: Trainer, inferred_labels: Array) -> str | None:
    """Compares both modes on the same validation examples, so overfitting plays no part."""
    if isinstance(trainer.data.validation, Stream) or trainer.data.spec.named_inputs:
        return None
    targets = trainer.data.validation.targets
    # Shuffled, since a batch of one class has statistics of its own.
    rows = np.random.default_rng(0).permutation(len(targets))[:_MOST_EXAMPLES]
    inferring = np.mean(inferred_labels[rows] == targets[rows])
    trainable = trainer.in_training_mode(trainer.plan.stages[-1])
    statistics = _learning_statistics(trainer, trainable)
    if not statistics or inferring > 1 - _WIDE_GAP:
        return None
    before = variables.read(trainer.session, statistics)
    training = np.mean(_labels_in_training_mode(trainer, trainable, rows) == targets[rows])
    variables.write(trainer.session, statistics, before)
    if training - inferring < _WIDE_GAP:
        return None
    return (
        f"On the same {len(rows)} validation examples, accuracy is {training:.0%} in training mode "
        f"but {inferring:.0%} in inference mode, which evaluation and exports use.\n"
        "Batch norm's running statistics lag behind the weights. Train for longer, or lower "
        "model.batch_norm_momentum (and train.moving_average_decay, if it is set)."
    )


def _learning_statistics(trainer: Trainer, trainable: set[str]) -> dict[str, variables.Variable]:
    """The variables that no optimizer updates, of the layers that are not frozen."""
    layers = set(map(variables.layer_of, trainable))
    statistics = variables.by_path(trainer.network.non_trainable_weights)
    return {path: v for path, v in statistics.items() if variables.layer_of(path) in layers}


def _labels_in_training_mode(trainer: Trainer, trainable: set[str], rows: Array) -> Array:
    session, layout, size = trainer.session, trainer.layout, trainer.plan.examples_at_once

    def label(inputs: Tensor) -> Tensor:
        outputs = trainer.model.call_network(trainer.network, inputs, True)
        return trainer.model.predict(outputs)["label"]

    with session.graph.as_default():
        feed = EvaluationFeed(trainer.data, min(size, len(rows)))
        with (
            tf.device(layout.tensorflow_name(layout.main)),
            as_in_fit(),
            variables.training_only(trainer.network, trainable),
        ):
            batch = tf.compat.v1.placeholder(feed.inputs.dtype, feed.inputs.shape)
            labels = tf.function(label, autograph=False)(batch)
    calls = feed.calls(session, trainer.data.validation.take(rows))
    inputs = np.concatenate([session.run(feed.inputs, values) for values in calls])
    # As large as in training, with no small one left over.
    batches = np.array_split(inputs, max(1, len(rows) // size))
    return np.concatenate([session.run(labels, {batch: each}) for each in batches])
