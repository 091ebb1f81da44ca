"""What the sources of encoded images share: their spec, and the way from a row to an input."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ...config.builtin_options import Augment
from ...contract import Array, DataSpec, LoadContext, Tensor
from .augment import for_training, resize, turned


def image_spec(size: int | None, class_names: Sequence[str], context: LoadContext) -> DataSpec:
    """Without a size of its own, the data takes the one that the model was trained on or for."""
    trained = context.trained_on
    size = size or (trained.input_shape[0] if trained and trained.is_image else context.image_size)
    return DataSpec((size, size, 3), class_names=tuple(class_names))


def preparing(
    decode_row: Callable[[Any], Array], spec: DataSpec, *, augment: Augment
) -> Callable[[Tensor, Tensor | None], Tensor]:
    """A `Data.prepare`. Several threads call `decode_row` at once."""
    size = spec.input_shape[0]

    def prepare(row: Tensor, seed: Tensor | None) -> Tensor:
        image = tf.numpy_function(decode_row, [row], tf.uint8, stateful=False)
        image.set_shape((None, None, 3))
        if seed is None or not augment:
            return resize(image, size, size)
        image = for_training(image, size, seed)
        return turned(image, seed) if augment == "rotate" else image

    return prepare
