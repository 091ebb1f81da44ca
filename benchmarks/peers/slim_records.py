"""Writes records/ from a folder of JPEGs, as TF-Slim's data set `flowers`, which has 5 classes."""

import random
import sys
from pathlib import Path

import tensorflow as tf

_CLASSES, _EACH_CLASS = 5, {"train": 64, "validation": 2}

source, target = Path(sys.argv[1]), Path("records")
target.mkdir()
names = sorted(each.name for each in (source / "train").iterdir())[:_CLASSES]
(target / "labels.txt").write_text("".join(f"{n}:{name}\n" for n, name in enumerate(names)))
for split, count in _EACH_CLASS.items():
    images = [
        (image, label)
        for label, name in enumerate(names)
        for image in sorted((source / split / name).iterdir())[:count]
    ]
    random.Random(0).shuffle(images)
    with tf.io.TFRecordWriter(str(target / f"flowers_{split}_00000-of-00001.tfrecord")) as writer:
        for image, label in images:
            example = tf.train.Example()
            features = example.features.feature
            features["image/encoded"].bytes_list.value.append(image.read_bytes())
            features["image/format"].bytes_list.value.append(b"jpg")
            features["image/class/label"].int64_list.value.append(label)
            writer.write(example.SerializeToString())
