"""The user's Keras model, from a function or from a file."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import keras

from ...config.builtin_options import KERAS_SUFFIXES
from ...config.functions import call_source
from ...contract import Network
from ...errors import RequestError
from ..keras_internals import inner_layers, rename
from ..model.load import require_standard_steps

# Keras writes these into an .h5 file, and then does not find them.
_SHORT_NAMES = {x: keras.losses.get(x) for x in ("mse", "mae", "mape", "msle", "bce", "kld")}


def load_source(source: str, arguments: Mapping[str, Any]) -> Network:
    if not source.lower().endswith(KERAS_SUFFIXES):
        network = call_source("model", source, arguments)
    elif arguments:
        raise RequestError("A saved model takes no model.arguments.", "Leave them out.")
    else:
        network = _load_file(source)
    if not isinstance(network, keras.Model):
        kind = f"a {type(network).__module__}.{type(network).__name__}"
        raise RequestError(
            f"{source} returned {'None' if network is None else kind}.",
            "It must return a Keras 3 model. For other code, run the script: `tfrig train.py`.",
        )
    require_standard_steps(network)
    return network


def name_by_layers(network: Network) -> None:
    """Gives each weight the path of the layers around it, such as body/conv/kernel.

    Keras's own paths depend on how the model was made, and are often the same for two weights.
    """
    named: set[int] = set()
    taken: Counter[str] = Counter()

    def visit(layer: Any, scope: str) -> None:
        for inner in inner_layers(layer):
            visit(inner, f"{scope}{inner.name}/")
        for variable in layer.weights:
            if id(variable) not in named:
                named.add(id(variable))
                path = f"{scope or network.name + '/'}{variable.name}"
                rename(variable, f"{path}_{taken[path]}" if taken[path] else path)
                taken[path] += 1

    visit(network, "")


def _load_file(path: str) -> Network:
    try:
        return keras.saving.load_model(path, _SHORT_NAMES, safe_mode=True)
    except Exception as error:  # each format and layer has its own
        text = " ".join(str(error).split())
        if "safe_mode" in text or "unsafe_deserialization" in text:
            cause = "it holds Python code, such as a Lambda layer, which safe mode does not run"
        else:
            cause = text.partition("Exception encountered: ")[2] or text
            cause = cause.partition(". ")[0][:300]
        raise RequestError(
            f"{path} cannot be loaded as a Keras model: {cause}.",
            "For custom layers or code that you trust, load it in a function, and give "
            "model.source=module.function. For a file of weights alone, add model.weights=FILE.",
        ) from error
