"""What an old script uses that no longer exists, and what has taken its place."""

import re
import warnings

import tensorflow as tf

_ESTIMATOR = "Keras's Model.fit replaces Estimator, which TensorFlow 2.16 removed."
_MNIST = "tf.keras.datasets.mnist.load_data() replaces the tutorials' MNIST loader."
# By how the name begins, after `tf.`. The first that fits counts.
_REPLACEMENTS = {
    "estimator": _ESTIMATOR,
    "python.estimator": _ESTIMATOR,
    "examples": _MNIST,
    "contrib.learn.python.learn.datasets": _MNIST,
    "contrib.learn.datasets": _MNIST,
    "contrib.learn": _ESTIMATOR,
    "contrib.estimator": _ESTIMATOR,
    "contrib.eager": "Eager execution is TensorFlow 2's default; tf.GradientTape takes gradients.",
    "contrib.data": "tf.data and tf.data.experimental replace it.",
    "contrib.keras": "tf.keras replaces it.",
    "contrib.distribute": "tf.distribute replaces it.",
    "contrib.distributions": "TensorFlow Probability replaces it.",
    "contrib.lite": "tf.lite replaces it.",
    "contrib.lookup": "tf.lookup replaces it.",
    "contrib.summary": "tf.summary replaces it.",
    "contrib.metrics": "tf.metrics and tf.contrib.slim.metrics replace it.",
    "contrib.losses": "tf.losses replaces it.",
    "contrib.opt": "tf.train and keras.optimizers have the usual optimizers.",
    "contrib.tensorboard": "The package tensorboard replaces it.",
    "contrib.tensor_forest": "Yggdrasil Decision Forests (ydf) replaces it.",
    "contrib.factorization": "scikit-learn's clustering replaces it.",
    "contrib.quantize": "The TensorFlow Model Optimization Toolkit replaces it.",
    "contrib.cudnn_rnn": "keras.layers.LSTM and GRU replace it, and use cuDNN by themselves.",
    "contrib.rnn": "tf.nn.rnn_cell has the cells that remain, and keras.layers.RNN the rest.",
    "contrib.seq2seq": "Keras's recurrent and attention layers, and its losses, replace it.",
    "contrib.legacy_seq2seq": "Keras's recurrent layers and its losses replace it.",
    "contrib": "Of tf.contrib, only slim, layers, framework and rnn live on. "
    "Look for its like in tf or Keras, or run the script with TensorFlow 1.15.",
}
_PYTHON_2_NAMES = {
    "xrange": "range",
    "raw_input": "input",
    "unicode": "str",
    "basestring": "str",
    "long": "int",
    "unichr": "chr",
    "reduce": "functools.reduce",
    "cPickle": "pickle",
    "urllib2": "urllib.request",
    "Queue": "queue",
    "StringIO": "io",
    "cStringIO": "io",
    "iteritems": "items",
    "itervalues": "values",
    "iterkeys": "keys",
    "has_key": "`in`",
}
# What even tf-keras has dropped, by a part of the name.
_KERAS_NAMES = {
    "np_utils": "keras.utils.to_categorical and keras.utils.normalize replace it.",
    "predict_classes": "model.predict(x).argmax(-1) replaces it; for one output, compare with 0.5.",
    "predict_proba": "model.predict replaces it.",
}
_PYTHON_2_SYNTAX = re.compile("Missing parentheses in call|must be parenthesized|leading zeros")


def explain_absence(error: BaseException, *, is_v1: bool) -> tuple[str, str] | None:
    """What the script used, and the remedy."""
    name = getattr(error, "name", None) or ""
    if isinstance(error, SyntaxError) and _PYTHON_2_SYNTAX.search(error.msg):
        return "Python 2's syntax", "Python 3 replaces it: `2to3` or `fissix` converts a file."
    if isinstance(error, NameError | ImportError | AttributeError) and name in _PYTHON_2_NAMES:
        return f"Python 2's {name}", f"In Python 3, {_PYTHON_2_NAMES[name]} replaces it."
    if isinstance(error, ModuleNotFoundError) and name in ("tf_keras", "tf_slim"):
        return f"a part of TensorFlow 1 that is now in {name}", 'Install it: pip install ".[tf1]"'
    if dropped := _keras_name(error, name):
        return f"Keras's {dropped}, which is gone", _KERAS_NAMES[dropped]
    if (missing := _tensorflow_name(error, name)) is None:
        return None
    for start, replacement in _REPLACEMENTS.items():
        if f"{missing}.".startswith(f"{start}.") and (is_v1 or missing != "contrib"):
            return f"tf.{missing}, which is gone", replacement
    with warnings.catch_warnings(action="ignore"):
        if not is_v1 and (missing == "contrib" or hasattr(tf.compat.v1, missing)):
            return f"tf.{missing}, which is TensorFlow 1's", "Add script.api=v1."
    return None


def _keras_name(error: BaseException, name: str) -> str | None:
    if isinstance(error, AttributeError):
        return name if name in ("predict_classes", "predict_proba") else None
    is_kerass = isinstance(error, ImportError) and "keras" in name.split(".")
    return next((x for x in _KERAS_NAMES if is_kerass and x in re.split(r"\W", str(error))), None)


def _tensorflow_name(error: BaseException, name: str) -> str | None:
    if isinstance(error, AttributeError):
        name = f"{getattr(error.obj, '__name__', '')}.{name}"
    elif not isinstance(error, ImportError):
        return None
    found = re.fullmatch(r"tensorflow(?:\._api\.v2)?(?:\.compat\.v1)?\.(.+)", name)
    return found[1] if found else None
