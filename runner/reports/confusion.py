"""A classifier's confusion matrix, as a table and as a picture."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..contract import Array
from ..runs.files import write_csv
from .figures import drawing, font_warning, save_png

_MOST_LABELLED_CLASSES = 40
_LONGEST_LABEL, _START, _CONTEXT = 24, 7, 4


def confusion_matrix(targets: Array, predicted: Array, classes: int) -> Array:
    """A row for each true class, a column for each predicted one."""
    # scikit-learn's would add a second of importing to every job.
    cells = np.bincount(targets * classes + predicted, minlength=classes * classes)
    return cells.reshape(classes, classes)


def distinct_labels(names: Sequence[str]) -> list[str]:
    """A long name keeps its start, and the place where it parts from the name most like it."""

    def shortened(name: str) -> str:
        if len(name) <= _LONGEST_LABEL:
            return name
        starts = (os.path.commonprefix([name, x]) for x in names if x != name)  # noqa: RUF071
        shared = max(map(len, starts), default=0)
        if shared < _LONGEST_LABEL - _CONTEXT:
            return f"{name[: _LONGEST_LABEL - 1]}…"
        room = _LONGEST_LABEL - _START - 1
        start = max(_START, min(shared - _CONTEXT, len(name) - room))
        rest = name[start:] if len(name) - start <= room else f"{name[start : start + room - 1]}…"
        return f"{name[:_START]}…{rest}"

    labels = [shortened(name) for name in names]
    return [x if labels.count(x) == 1 else f"{x} ({n + 1})" for n, x in enumerate(labels)]


def write_confusion(folder: Path, matrix: Array, class_names: Sequence[str]) -> str | None:
    """Returns a warning, if there is cause for one."""
    rows = [[name, *counts] for name, counts in zip(class_names, matrix.tolist(), strict=True)]
    write_csv(folder / "confusion_matrix.csv", [["true \\ predicted", *class_names], *rows])
    labelled = len(class_names) <= _MOST_LABELLED_CLASSES
    labels = distinct_labels(class_names) if labelled else []
    shares = matrix / np.maximum(1, matrix.sum(axis=1, keepdims=True))
    side = 4 + 0.25 * min(len(class_names), _MOST_LABELLED_CLASSES)
    with drawing(labels, side, side) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        accuracy = np.trace(matrix) / matrix.sum()
        axes.set(
            xlabel="predicted", ylabel="true", title=f"{accuracy:.1%} of {matrix.sum():,} right"
        )
        if labelled:
            axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
            axes.set_yticks(range(len(labels)), labels)
            for row, column in np.argwhere(matrix):
                color = "white" if shares[row, column] > 0.5 else "black"
                axes.text(column, row, matrix[row, column], ha="center", va="center", color=color)
        save_png(figure, folder / "confusion_matrix.png")
    return font_warning(labels)
