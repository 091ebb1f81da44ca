"""From a decoded image of any size to a network's input: float32, square, still in 0 to 255."""

import tensorflow as tf

from ...contract import Tensor

_SMALLEST_AREA = 0.7
_LARGEST_STRETCH = 4 / 3
_BRIGHTNESS = 6.0
_SATURATION = 0.1


def resize(image: Tensor, height: int, width: int) -> Tensor:
    """Evaluation crops nothing, so an image of the model's size reaches it as it is."""
    return tf.image.resize(image, (height, width), antialias=True)


def for_training(image: Tensor, size: int, seed: Tensor) -> Tensor:
    """A random crop, flip, brightness and saturation, all decided by `seed` alone."""
    area, stretch, top, left, flip, brightness, saturation = tf.unstack(
        tf.random.stateless_uniform([7], seed)
    )
    sides = tf.cast(tf.shape(image)[:2], tf.float32)
    aspect = _LARGEST_STRETCH ** (stretch - 0.5)
    shares = tf.sqrt(_SMALLEST_AREA + area * (1 - _SMALLEST_AREA)) * tf.stack([aspect, 1 / aspect])
    crop = tf.clip_by_value(tf.round(sides * shares), 1, sides)
    corner = (sides - crop) * tf.stack([top, left])
    image = _crop_and_resize(image, tf.cast(corner, tf.int32), tf.cast(crop, tf.int32), size)
    image = tf.where(flip < 0.5, tf.reverse(image, [1]), image)
    grey = tf.reduce_mean(image, axis=-1, keepdims=True)
    image = grey + (image - grey) * (1 + _SATURATION * (2 * saturation - 1))
    return tf.clip_by_value(image + _BRIGHTNESS * (2 * brightness - 1), 0, 255)


def turned(square: Tensor, seed: Tensor) -> Tensor:
    """By a random number of quarter turns."""
    own_seed = tf.random.fold_in(seed, 1)
    return tf.image.rot90(square, tf.random.stateless_uniform((), own_seed, 0, 4, tf.int32))


def _crop_and_resize(image: Tensor, corner: Tensor, sides: Tensor, size: int) -> Tensor:
    crop = image[corner[0] : corner[0] + sides[0], corner[1] : corner[1] + sides[1]]
    return resize(crop, size, size)
