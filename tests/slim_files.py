"""Writes files as TF-Slim and its converters do."""

import io
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

COLOURS = ("red", "green", "blue")
_VARIABLES = Path(__file__).parent / "models" / "slim_inception_v3.json"


def picture(colour, serial):
    """A noisy PNG whose strongest channel is `colour`. Each serial number gives another."""
    pixels = np.random.RandomState(serial).randint(0, 100, (20, 24, 3), dtype=np.uint8)
    pixels[..., colour % 3] += 150
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def record(image, label, text=None):
    example = tf.train.Example()
    features = example.features.feature
    features["image/encoded"].bytes_list.value.append(image)
    features["image/format"].bytes_list.value.append(b"png")
    features["image/class/label"].int64_list.value.append(label)
    if text:
        features["image/class/text"].bytes_list.value.append(text.encode())
    return example.SerializeToString()


def write_shard(path, records, compression=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for each in records:
            writer.write(each)
    return path


def write_split(folder, split, colours=(0, 1, 2), *, each=4, base=0, named=False, compression=""):
    """Two shards, with `each` images of every colour between them."""
    serial = sum(split.encode()) * 1000
    records = [
        record(picture(colour, serial + n), colour + base, named and COLOURS[colour])
        for n, colour in enumerate(colours * each)
    ]
    return [
        write_shard(folder / f"tiles_{split}_{n:05}-of-00002.tfrecord", records[n::2], compression)
        for n in range(2)
    ]


def write_tfrecords(folder, **options):
    for split in ("train", "validation"):
        write_split(folder, split, **options)
    (folder / "label.txt").write_text("\n".join(COLOURS) + "\n")
    return folder


def write_inception_checkpoint(prefix, classes=1001):
    """Random weights under the published checkpoint's names. Returns them."""
    random, values = np.random.default_rng(0), {}
    for name, shape in json.loads(_VARIABLES.read_text())["variables"].items():
        if "Logits/Conv2d_1c_1x1" in name or "AuxLogits/Conv2d_2b_1x1" in name:
            shape = [*shape[:-1], classes]
        noise = random.random(shape, np.float32) * 2 - 1
        scale = (6 / np.prod(shape[:-1])) ** 0.5 if name.endswith("weights") else 0.1
        values[name] = noise * np.float32(scale) + name.endswith("moving_variance")
    values["global_step"] = np.int64(0)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    names, tensors = list(values), list(values.values())
    whole = [""] * len(names)
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=names, shape_and_slices=whole, tensors=tensors
    )
    return values
