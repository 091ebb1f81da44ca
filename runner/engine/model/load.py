"""Loads the model and the data source that a config names, and holds them to their contract."""

import importlib
import inspect
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import keras
import numpy as np
import tensorflow as tf

from ...config.schema import Config
from ...config.user_code import is_built_in
from ...contract import Data, DataSource, DataSpec, LoadContext, Model, Network, Tensor
from ...errors import RequestError, suggest

Component = TypeVar("Component", Model, DataSource)


def create(
    section: str, values: Mapping[str, Any], kind: type[Component], code_folders: Sequence[str] = ()
) -> Component:
    arguments = dict(values)
    target = arguments.pop("_target_")
    if not is_built_in(target):
        # First, so that a user's package called `models` is not taken for the checkout's.
        sys.path[:0] = [*code_folders, str(Path.cwd())]
    cls = _locate(section, target)
    if not (isinstance(cls, type) and issubclass(cls, kind)):
        raise RequestError(
            f"{section}._target_={target} is not a subclass of tfrig.contract.{kind.__name__}.",
            "Derive it from that class.",
        )
    if inspect.isabstract(cls):
        lacking = ", ".join(sorted(cls.__abstractmethods__))
        raise RequestError(f"{target} lacks these methods: {lacking}.", "Define them.")
    signature = inspect.signature(cls)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        unknown = [key for key in arguments if key not in signature.parameters]
        remedy = (
            suggest(unknown[0], signature.parameters) if unknown else "Set it in its YAML file."
        )
        raise RequestError(f"The keys of {section} do not fit {target}: {error}.", remedy) from None
    return cls(**arguments)


def create_model(config: Config) -> Model:
    # `weights` is for the runner, which loads them.
    arguments = {key: value for key, value in config.model.items() if key != "weights"}
    return create("model", arguments, Model, config.code_folders)  # type: ignore[type-abstract]


def load_data(source: DataSource, context: LoadContext, model: Model | None = None) -> Data:
    """With a model that is to be trained, the data as that model has adapted to it."""
    data = source.load(context)
    if not isinstance(data, Data):
        raise _broken(source, "load", data, "a tfrig.contract.Data")
    for split in (data.train, data.validation):
        if not all(isinstance(each, np.ndarray) for each in (split.inputs, split.targets)):
            raise _broken(source, "load", "a Split of something else", "NumPy arrays in it")
        if len(split.inputs) != len(split.targets):
            found = f"{len(split.inputs)} inputs with {len(split.targets)} targets"
            raise _broken(source, "load", found, "a target for each input")
        if data.prepare is None and split.inputs.shape[1:] != tuple(data.spec.input_shape):
            found = f"inputs of shape {split.inputs.shape[1:]}"
            raise _broken(source, "load", found, f"its spec's {data.spec.input_shape}")
        classes = len(data.spec.class_names)
        if classes and not np.isin(split.targets, range(classes)).all():
            raise _broken(source, "load", "a target that is no class", f"0 to {classes - 1}")
    if not len(data.validation) or not (len(data.train) or context.trained_on):
        raise _broken(source, "load", "an empty split", "examples in both")
    return data if model is None or context.trained_on else model.adapt_to(data)


def build_network(model: Model, spec: DataSpec) -> Network:
    network = model.build(spec)
    if not isinstance(network, keras.layers.Layer):
        raise _broken(model, "build", network, "a Keras 3 model or layer")
    if not network.built:
        network(keras.Input(spec.input_shape, dtype=spec.input_dtype))
    return network


def per_example(value: Tensor, model: Model, method: str) -> Tensor:
    if not (tf.is_tensor(value) and value.shape.rank == 1):
        wanted = "a tensor of shape [batch], a value per example (in a graph, == needs tf.equal)"
        raise _broken(model, method, value, wanted)
    return value


def checked_metrics(model: Model, outputs: Any, targets: Tensor) -> dict[str, Tensor]:
    metrics = model.metrics(outputs, targets)
    if not isinstance(metrics, Mapping):
        raise _broken(model, "metrics", metrics, "a mapping from names to tensors")
    return {name: per_example(value, model, "metrics") for name, value in metrics.items()}


def checked_predictions(model: Model, outputs: Any, spec: DataSpec) -> dict[str, Tensor]:
    predictions = model.predict(outputs)
    key = "label" if spec.class_names else "value"
    if not (isinstance(predictions, Mapping) and key in predictions):
        raise _broken(model, "predict", predictions, f"a mapping with the key {key!r}")
    per_example(predictions[key], model, "predict")
    return dict(predictions)


def _locate(section: str, target: str) -> object:
    module, _, name = target.rpartition(".")
    try:
        return getattr(importlib.import_module(module or name), name)
    except ModuleNotFoundError as error:
        if not f"{target}.".startswith(f"{error.name}."):
            raise  # the module exists, and one of its own imports failed
        cause = f"there is no module {error.name}"
    except AttributeError as error:
        if error.name != name:
            raise
        cause = f"{module or name} has no {name}"
    raise RequestError(
        f"{section}._target_={target} cannot be found: {cause}.",
        "Write it as module.Class, with the module in this folder or beside --config-dir.",
    )


def _broken(component: object, method: str, returned: object, wanted: str) -> RequestError:
    return RequestError(
        f"{type(component).__name__}.{method} returned {_describe(returned)}.",
        f"It must return {wanted}.",
    )


def _describe(value: Any) -> str:
    if isinstance(value, str):
        return value
    if tf.is_tensor(value):
        return f"a tensor of shape {list(value.shape)}"
    if isinstance(value, Mapping):
        return f"a mapping with the keys {list(value)}"
    return "None" if value is None else f"a {type(value).__name__}"
