"""What a finished model has to show: its fit or its confusion matrix, and any quiet failure."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...contract import Array
from ...jobs.messages import Notice, Send
from ...reports.confusion import confusion_matrix, write_confusion
from ...reports.fit import write_fit
from ..model.evaluator import Evaluation
from .batch_norm_gap import batch_norm_warning
from .trainer import Trainer


def write_diagnostics(folder: Path, trainer: Trainer, evaluation: Evaluation, send: Send) -> None:
    spec, targets = trainer.data.spec, evaluation.targets
    if targets is None:
        return
    if spec.class_names:
        labels = evaluation.predictions["label"]
        matrix = confusion_matrix(targets, labels, len(spec.class_names))
        warnings = [
            write_confusion(folder, matrix, spec.class_names),
            one_class_warning(matrix, spec.class_names),
            batch_norm_warning(trainer, labels),
        ]
    else:
        plotted = evaluation.examples_of(trainer.data.validation)
        warnings = [write_fit(folder, spec, plotted, evaluation.predictions["value"])]
    for warning in filter(None, warnings):
        send(Notice(warning, is_warning=True))


def one_class_warning(matrix: Array, class_names: Sequence[str]) -> str | None:
    true, predicted = np.flatnonzero(matrix.sum(axis=1)), np.flatnonzero(matrix.sum(axis=0))
    if len(predicted) > 1 or len(true) == 1:
        return None
    return (
        f"The model predicts one class, {class_names[predicted[0]]}, for all {matrix.sum():,} "
        "validation examples, so its accuracy is only that class's share.\n"
        "Train for longer, lower optimizer.learning_rate, or start from trained weights."
    )
