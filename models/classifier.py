"""What the image classifiers share: their loss, metrics and predictions."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import tensorflow as tf

from tfrig.contract import DataSpec, Model, Network, Tensor
from tfrig.errors import RequestError


class ImageClassifier(Model):
    """A model whose network returns a mapping with float32 `logits`.

    A network that `has_halves` runs only its "body" or its "head" when called with `half=`.
    """

    def __init__(
        self, weight_decay: float, label_smoothing: float, batch_norm_momentum: float
    ) -> None:
        self.weight_decay = weight_decay
        self.label_smoothing = label_smoothing
        self.batch_norm_momentum = batch_norm_momentum

    def loss(self, outputs: Mapping[str, Tensor], targets: Tensor) -> Tensor:
        return self.cross_entropy(outputs["logits"], targets)

    def metrics(self, outputs: Mapping[str, Tensor], targets: Tensor) -> Mapping[str, Tensor]:
        is_right = tf.equal(self.predict(outputs)["label"], targets)
        return {"accuracy": tf.cast(is_right, tf.float32)}

    def predict(self, outputs: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        logits = outputs["logits"]
        return {
            "logits": logits,
            "probabilities": tf.nn.softmax(logits),
            "label": tf.argmax(logits, axis=-1),
        }

    def split_at_head(self, network: Network) -> tuple[Callable[..., Any], Network] | None:
        if not getattr(network, "has_halves", False):
            return None
        return partial(network, half="body"), partial(network, half="head")

    def cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        classes = logits.shape[-1]
        wanted = tf.one_hot(targets, classes) * (1 - self.label_smoothing)
        wanted += self.label_smoothing / classes
        return -tf.reduce_sum(wanted * tf.nn.log_softmax(logits), axis=-1)

    def require_images(self, spec: DataSpec, smallest: int) -> None:
        name = type(self).__name__
        if not (len(spec.input_shape) == 3 and spec.class_names):
            raise RequestError(
                f"{name} classifies images, and this data holds none.",
                "Use data=digits or data=image_folder; for a table, use model=regression.",
            )
        if min(spec.input_shape[:2]) < smallest:
            raise RequestError(
                f"{name} needs images of at least {smallest} pixels a side.",
                f"Set data.image_size={smallest} or more.",
            )
