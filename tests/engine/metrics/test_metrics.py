"""Metrics by name, and classes of different sizes."""

import numpy as np
import pytest
from sklearn import metrics

from tests.harness import OWN, config_of, trainer_for
from tfrig.engine.metrics.balance import imbalance_warnings

RARE = (
    *(OWN, "model=keras", "model.source=keras_odd.plain", "data=python"),
    *("data.source=keras_odd.points", "data.arguments.rare=0.1", "train.steps=150"),
    *("optimizer.learning_rate=0.02", "train.batch_size=16"),
)


@pytest.fixture(scope="module")
def trained():
    """With class weights and without: the trainer, and its first and last evaluation."""
    found = []
    for weights in ("balanced", "null"):
        named = "train.metrics=[F1,IoU,accuracy]", "train.monitor=auc"
        trainer = trainer_for(config_of(*RARE, *named, f"train.class_weights={weights}"))
        with trainer.session:
            first = trainer.evaluate()
            trainer.advance(0, 150)
            found.append((trainer, first, trainer.evaluate()))
    return found


def test_metrics_are_of_the_whole_split(trained):
    _, _, last = trained[0]
    targets, labels = last.targets, last.predictions["label"]
    expected = {
        "accuracy": metrics.accuracy_score(targets, labels),
        "balanced_accuracy": metrics.balanced_accuracy_score(targets, labels),
        "f1": metrics.f1_score(targets, labels),
        "iou": metrics.jaccard_score(targets, labels, average="macro"),
    }
    assert {name: last.metrics[f"eval/{name}"] for name in expected} == pytest.approx(
        expected, abs=1e-5
    )
    exact = metrics.roc_auc_score(targets, last.predictions["probabilities"][:, 1])
    assert last.metrics["eval/auc"] == pytest.approx(exact, abs=0.01)  # Keras's has 200 thresholds


def test_class_weights_change_training_and_not_evaluation(trained):
    (_, first, weighted), (_, same, plain) = trained
    assert first.metrics == same.metrics
    assert np.mean(weighted.predictions["label"]) > 2 * np.mean(plain.predictions["label"])


def test_class_weights_multiply_sample_weights_that_are_a_column():
    weighted = *RARE[:4], "data.source=keras_odd.weighted", "train.class_weights=balanced"
    losses = []
    for shape in ("[-1]", "[-1,1]"):
        trainer = trainer_for(config_of(*weighted, f"data.arguments.shape={shape}"))
        with trainer.session:
            losses.append(trainer.advance(0, 1).loss_sum)
    assert losses[1] == pytest.approx(losses[0])


def test_imbalance_draws_a_warning_until_it_is_weighted(trained):
    data = trained[0][0].data
    (warning,) = imbalance_warnings(data, is_weighted=False)
    assert "288 training examples of 0, and 32 of 1. Always answering 0 is 90%" in warning
    assert not list(imbalance_warnings(data, is_weighted=True))


def test_padding_does_not_count():
    tagging = "model.source=keras_odd.tagger", "data.source=keras_odd.tags"
    trainer = trainer_for(config_of(*RARE[:2], "data=python", *tagging, "train.metrics=IoU"))
    with trainer.session:
        found, weights = trainer.evaluate().metrics, trainer.weight_values()
    embeddings, kernel, bias = weights.values()
    words, tags, _ = trainer.data.validation.parts
    labels = (embeddings[words] @ kernel + bias).argmax(axis=-1)
    wanted = metrics.jaccard_score(tags[words > 0], labels[words > 0], average="macro")
    assert found["eval/iou"] == pytest.approx(wanted)
