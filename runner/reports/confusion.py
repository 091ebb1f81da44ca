"""A classifier's confusion matrix, as a table and as a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..contract import Array
from ..runs.files import write_csv
from .figures import drawing, font_warning, save_png

_MOST_LABELLED_CLASSES = 40
_LONGEST_LABEL = 24


def confusion_matrix(targets: Array, predicted: Array, classes: int) -> Array:
    """A row for each true class, a column for each predicted one."""
    # scikit-learn's would add a second of importing to every job.
    cells = np.bincount(targets * classes + predicted, minlength=classes * classes)
    return cells.reshape(classes, classes)


def write_confusion(folder: Path, matrix: Array, class_names: Sequence[str]) -> str | None:
    """Returns a warning, if there is cause for one."""
    rows = [[name, *counts] for name, counts in zip(class_names, matrix.tolist(), strict=True)]
    write_csv(folder / "confusion_matrix.csv", [["true \\ predicted", *class_names], *rows])
    labelled = len(class_names) <= _MOST_LABELLED_CLASSES
    labels = [name[:_LONGEST_LABEL] for name in class_names] if labelled else []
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
