"""Where TensorFlow 1's names live on: in `tf.compat.v1`, tf-keras and tf_slim."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf
import wrapt

from ....tensorflow_internals import import_compat_once, restore_moved_names
from ..wrapping import around
from .aliases import Alias, redirect_imports

_KERAS_1, KERAS_2 = "tf_keras.api._v1.keras", "tf_keras.api._v2.keras"
_CELLS = f"{_KERAS_1}.__internal__.legacy.rnn_cell"


def mend_compat_v1() -> None:
    """For any script. With Keras 3, these parts of `tf.compat.v1` would only raise an error."""
    import_compat_once()
    for v1 in (tf.compat.v1, tf.compat.v1.compat.v1, tf.compat.v2.compat.v1):
        v1.layers = Alias("tensorflow.layers", f"{_KERAS_1}.__internal__.legacy.layers")
        v1.nn.rnn_cell = Alias("tensorflow.nn.rnn_cell", _CELLS)
    restore_moved_names()
    wrapt.register_post_import_hook(_show_legacy_layers, "tf_keras")


def use_tensorflow_1() -> None:
    v1 = tf.compat.v1
    with mock.patch.object(tf.get_logger(), "disabled", True):  # that it is deprecated
        v1.disable_v2_behavior()
    v1.keras = Alias("tensorflow.keras", _KERAS_1)
    v1.contrib = _contrib()
    v1.python, v1.core = (sys.modules[f"tensorflow.{name}"] for name in ("python", "core"))
    for kind in (float, int, object, str, complex):  # NumPy 1.24 removed these
        setattr(np, kind.__name__, kind)
    redirect_imports({"tensorflow": v1, "keras": v1.keras})


def use_keras_2() -> None:
    """Both as `tf.keras` and as `keras`, which were one library then."""
    use_legacy_keras()
    redirect_imports({"keras": tf.keras})


def use_legacy_keras() -> None:
    """What TF_USE_LEGACY_KERAS=1 does, if it is set before TensorFlow is imported."""
    tf.keras = Alias("tensorflow.keras", KERAS_2)
    for name in ("losses", "metrics", "optimizers", "initializers"):
        setattr(tf, name, Alias(f"tensorflow.{name}", f"{KERAS_2}.{name}"))
    tf.compat.v1.keras = Alias("tensorflow.keras", _KERAS_1)
    tf.python, tf.core = (sys.modules[f"tensorflow.{name}"] for name in ("python", "core"))
    redirect_imports({"tensorflow": tf})


def accept_lr(keras: ModuleType, say: Callable[[str], None]) -> None:
    """Keras 3 refuses an optimizer's `lr=`, and tf-keras would train at the default rate."""

    def renamed(initialize: Callable[..., None], /, *arguments: Any, **keywords: Any) -> None:
        if "lr" in keywords:
            say("Taking the script's lr= for learning_rate=, as Keras did until 2.10.")
            keywords["learning_rate"] = keywords.pop("lr")
        initialize(*arguments, **keywords)

    for name in ("SGD", "RMSprop", "Adam", "Adamax", "Nadam", "Adagrad", "Adadelta", "Ftrl"):
        around(getattr(keras.optimizers, name), "__init__", renamed)


def _contrib() -> Alias:
    def part(name: str, *sources: str, **members: object) -> Alias:
        return Alias(f"tensorflow.contrib.{name}", *sources, **members)

    nn = tf.compat.v1.nn
    static = ("static_rnn", "static_bidirectional_rnn", "static_state_saving_rnn")
    framework = ("tf_slim.ops.arg_scope", "tf_slim.ops.variables", "tf_slim.ops.framework_ops")
    checkpoints = ("list_variables", "load_checkpoint", "load_variable", "init_from_checkpoint")
    slim = part("slim", "tf_slim")
    # Scripts also import from the folders in which contrib kept its source.
    vars(slim)["python"] = part("slim.python", slim=slim)
    return Alias(
        "tensorflow.contrib",
        slim=slim,
        layers=part(
            "layers",
            "tf_slim.layers",
            python=part("layers.python", layers=part("layers.python.layers", "tf_slim.layers")),
        ),
        framework=part(
            "framework",
            *framework,
            python=part(
                "framework.python", ops=part("framework.python.ops", *framework, "tf_slim.ops")
            ),
            nest=tf.nest,
            **{name: getattr(tf.compat.v1.train, name) for name in checkpoints},
        ),
        rnn=part("rnn", _CELLS, **{name: getattr(nn, name) for name in static}),
    )


def _show_legacy_layers(_: ModuleType) -> None:
    """TensorFlow looks for them outside tf_keras's `src`."""
    for name in ("legacy_tf_layers", "legacy_tf_layers.normalization"):
        sys.modules[f"tf_keras.{name}"] = importlib.import_module(f"tf_keras.src.{name}")
