"""Reads weights from a run, from a TF-Slim checkpoint, or as a model's publisher gives them."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import tensorflow as tf

from ...config.weights import IMAGENET
from ...contract import Array, DataSpec, Model
from ...errors import RequestError
from ...jobs.messages import Activity, Notice, Send
from ...runs.checkpoints import read_checkpoint
from ...runs.trained import reported_checkpoint
from ...runs.weights import PUBLISHED_SUFFIXES, RUN_SUFFIX, locate_weights
from ...slim.checkpoints import slim_prefix


@dataclass(frozen=True)
class Source:
    name: str  # for people
    values: Mapping[str, Array]  # by variable path
    trained_on: DataSpec | None = None  # only a run knows
    is_published: bool = False


def read_source(name: str, model: Model, send: Send) -> Source:
    if name == IMAGENET:
        called = f"the {model.pretrained_on} weights"
        send(Activity(f"fetching {called}"))
        return Source(called, model.published_weights(None), is_published=True)
    send(Activity("reading the weights"))
    path = locate_weights(name, Path.cwd())
    if path.is_dir():
        checkpoint = reported_checkpoint(
            path, lambda text: send(Notice(text, is_warning=True)), weights_only=True
        )
        return Source(f"step {checkpoint.step:,} of {path}", checkpoint.weights, checkpoint.spec)
    if path.suffix == RUN_SUFFIX:
        checkpoint = read_checkpoint(path, weights_only=True)
        return Source(str(path), checkpoint.weights, checkpoint.spec)
    if path.suffix in PUBLISHED_SUFFIXES:
        return Source(str(path), model.published_weights(path), is_published=True)
    try:
        # TensorFlow takes a path for a pattern, and would miss a folder with brackets in its name.
        with slim_prefix(path) as prefix, contextlib.chdir(prefix.parent):
            return Source(str(path), _read_slim(f"./{prefix.name}"))
    except (tf.errors.OpError, IndexError, RuntimeError, ValueError) as error:
        reason = " ".join(str(getattr(error, "message", error)).split())
        raise RequestError(f"{path} is damaged: {reason}", "Copy or download it again.") from None


def _read_slim(prefix: str) -> dict[str, Array]:
    """Leaves out the state of training: counters, and slots, which are named VARIABLE/SLOT."""
    reader = tf.train.load_checkpoint(prefix)
    shapes = reader.get_variable_to_shape_map()
    return {
        name: reader.get_tensor(name)
        for name, shape in shapes.items()
        if shape and name.rpartition("/")[0] not in shapes
    }
