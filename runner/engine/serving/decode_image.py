"""In the graph: from an image file's bytes to the pixels that evaluation would give the model."""

import tensorflow as tf

from ...contract import DataSpec, Tensor
from ...data.images.augment import resize

_PNG_COLOUR_TYPE_AT = 25
_PNG_TYPES_WITH_ALPHA = (b"\x04", b"\x06")


def decode(encoded: Tensor) -> Tensor:
    """RGB, as `decode_image` gives it to training, except that EXIF rotation is not applied."""
    start = tf.strings.substr(encoded, 0, 2)
    image = tf.case(
        [
            # TensorFlow's default method is a faster one, whose pixels differ from Pillow's.
            (
                tf.equal(start, b"\xff\xd8"),
                lambda: tf.io.decode_jpeg(encoded, 3, dct_method="INTEGER_ACCURATE"),
            ),
            (tf.equal(start, b"\x89P"), lambda: _decode_png(encoded)),
        ],
        default=lambda: tf.io.decode_image(encoded, 3, expand_animations=False),
    )
    return tf.ensure_shape(image, (None, None, 3))


def fit(image: Tensor, spec: DataSpec) -> Tensor:
    """An RGB image of any size, as float32 of the model's shape."""
    height, width, channels = spec.input_shape
    image = resize(image, height, width)
    return tf.image.rgb_to_grayscale(image) if channels == 1 else image


def _decode_png(encoded: Tensor) -> Tensor:
    # Asked for an alpha channel that a file of under 8 bits lacks, TensorFlow makes it transparent.
    has_alpha = tf.equal(tf.strings.substr(encoded, _PNG_COLOUR_TYPE_AT, 1), _PNG_TYPES_WITH_ALPHA)
    has_transparent_colours = tf.size(tf.strings.split(encoded, "tRNS", maxsplit=1)) > 1
    return tf.cond(
        tf.reduce_any(has_alpha) | has_transparent_colours,
        lambda: _on_white(tf.io.decode_png(encoded, 4)),
        lambda: tf.io.decode_png(encoded, 3),
    )


def _on_white(rgba: Tensor) -> Tensor:
    colours, alpha = tf.split(tf.cast(rgba, tf.int32), [3, 1], axis=-1)
    return tf.cast((colours * alpha + 255 * (255 - alpha) + 127) // 255, tf.uint8)
