"""`python -m benchmarks.linear_probe FOLDER`: DINOv2's head, cross-validated over all the tiles.

The 300 validation tiles alone are too few to tell heads apart. The frozen features are computed
once. Each fold then trains the head of `experiment=finetune`, and scikit-learn's probe.
"""

import statistics
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from tfrig.config.schema import Config
from tfrig.contract import Array, DataSpec
from tfrig.data.images.augment import resize
from tfrig.data.images.decoding import decode_image
from tfrig.engine.model.load import create_model
from tfrig.launch.request import read_request

SIZE, FOLDS = 224, 5


def features_of(config: Config, files: list[Path]) -> Array:
    model = create_model(config)
    network = model.build(DataSpec((SIZE, SIZE, 3), class_names=("a", "b")))
    published = model.published_weights(None)
    for variable in network.weights:
        variable.assign(published.get(variable.path, variable))
    body = tf.function(lambda images: network(images, half="body"))
    batches = (files[start : start + 30] for start in range(0, len(files), 30))
    images = (tf.stack([resize(decode_image(x), SIZE, SIZE) for x in batch]) for batch in batches)
    return np.concatenate([body(each) for each in images])


def recipes_head(config: Config, features: Array, labels: Array) -> Any:
    classes, size, epochs = labels.max() + 1, config.train.batch_size, config.train.epochs
    assert isinstance(size, int)
    assert epochs
    penalty = keras.regularizers.L2(config.model["weight_decay"] / 2)
    head = keras.Sequential(
        [keras.layers.Dense(int(classes), None, True, "zeros", "zeros", penalty)]
    )
    steps = epochs * len(labels) / size
    rate = keras.optimizers.schedules.CosineDecay(config.optimizer.learning_rate, int(steps))
    smoothing = config.model["label_smoothing"]
    loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=smoothing)
    head.compile(keras.optimizers.Adam(rate), loss, steps_per_execution=45)
    head.fit(features, np.eye(classes)[labels], size, int(epochs), verbose=0)
    return lambda rows: np.argmax(head(rows), axis=-1)


def cross_validate(config: Config, features: Array, labels: Array) -> dict[str, list[float]]:
    keras.utils.set_random_seed(config.seed)
    accuracies: dict[str, list[float]] = {}
    for train, test in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(labels, labels):
        seen = features[train], labels[train]
        heads = {
            "the recipe's head": recipes_head(config, *seen),
            "logistic regression": LogisticRegression(C=0.01, max_iter=1000).fit(*seen).predict,
        }
        for name, predict in heads.items():
            accuracies.setdefault(name, []).append(np.mean(predict(features[test]) == labels[test]))
    return accuracies


def main(folder: Path, overrides: list[str]) -> None:
    recipe = ["experiment=finetune", "model=dinov2_small", f"data.path={folder}", *overrides]
    ((_, config),), _ = read_request(recipe).checked_jobs()
    files = sorted(folder.glob("*/*/*.jpg"))
    labels = np.unique([file.parent.name for file in files], return_inverse=True)[1]
    for name, folds in cross_validate(config, features_of(config, files), labels).items():
        print(f"{name}: {statistics.mean(folds):.1%}, folds {min(folds):.1%} to {max(folds):.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
