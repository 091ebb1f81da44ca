"""Classes and functions of the user's that a key names."""

import importlib
import inspect
from collections.abc import Mapping
from typing import Any

from ..errors import RequestError, suggest


def locate(key: str, target: str, form: str) -> object:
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
        f"{key}={target} cannot be found: {cause}.",
        f"Write it as {form}, with the module in this folder or beside --config-dir.",
    )


def call_source(section: str, source: str, arguments: Mapping[str, Any]) -> Any:
    """Calls the section's `source` with its `arguments`."""
    function = locate(f"{section}.source", source, "module.function")
    if not (inspect.isroutine(function) or inspect.isclass(function) or hasattr(function, "func")):
        raise RequestError(
            f"{section}.source={source} is a {type(function).__name__}, and no function.",
            "Name a function that makes it and returns it.",
        )
    assert callable(function)
    signature = inspect.signature(function)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        unknown = [key for key in arguments if key not in signature.parameters]
        raise RequestError(
            f"{section}.arguments do not fit {source}: {error}.",
            suggest(unknown[0], signature.parameters)
            if unknown
            else f"Give each as {section}.arguments.NAME=VALUE.",
        ) from None
    return function(**arguments)
