"""scikit-learn's copy of the UCI optical digits, by E. Alpaydin and C. Kaynak."""

from dataclasses import dataclass
from importlib import metadata

import numpy as np
import tensorflow as tf

from ..contract import Data, DataSource, DataSpec, LoadContext, Tensor
from .holdout import fingerprint_of, hold_out

# A row is 8 by 8 pixels and the digit. Importing scikit-learn to read it would take seconds.
_FILE = "sklearn/datasets/data/digits.csv.gz"
_DARKEST = 16


@dataclass(frozen=True)
class Digits(DataSource):
    image_size: int = 75
    validation_fraction: float = 0.2

    def load(self, context: LoadContext) -> Data:
        file = metadata.distribution("scikit-learn").locate_file(_FILE)
        rows = np.loadtxt(str(file), delimiter=",")
        images = (rows[:, :-1].reshape(-1, 8, 8, 1) * (255 / _DARKEST)).astype(np.float32)
        labels = rows[:, -1].astype(np.int64)
        return Data(
            DataSpec((self.image_size, self.image_size, 3), class_names=tuple("0123456789")),
            *hold_out(images, labels, self.validation_fraction),
            prepare=self._enlarge,
            fingerprint=fingerprint_of(images, labels),
        )

    def _enlarge(self, image: Tensor, seed: Tensor | None) -> Tensor:
        return tf.image.grayscale_to_rgb(tf.image.resize(image, (self.image_size,) * 2))
