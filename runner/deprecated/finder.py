"""An import hook that serves the table's names, so that no other module needs to know them."""

import functools
import importlib
import inspect
import pkgutil
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, TypeVar

from .table import ATTRIBUTES, MODULES, NAMES, PARAMETERS

Entry = TypeVar("Entry")
_PREFIX = "tfrig."
_AMENDED = {key.partition(":")[0] for key in (*NAMES, *ATTRIBUTES, *PARAMETERS)}


def install() -> None:
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


class _Finder:
    @staticmethod
    def find_spec(
        fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not fullname.startswith(_PREFIX):
            return None
        if (name := fullname.removeprefix(_PREFIX)) in MODULES:
            is_package = any(other.startswith(f"{name}.") for other in MODULES)
            return ModuleSpec(fullname, _MovedModule(), is_package=is_package)
        spec = PathFinder.find_spec(fullname, path) if name in _AMENDED else None
        if spec and spec.origin:
            spec.loader = _AmendedModule(fullname, spec.origin)
        return spec


class _MovedModule(Loader):
    """Makes a module that is empty, and looks each name up in its successor."""

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__.removeprefix(_PREFIX)
        _warn(module.__name__, _PREFIX + MODULES[name])
        successor = vars(importlib.import_module(_PREFIX + MODULES[name]))
        homes = {each: f"{MODULES[name]}:{each}" for each in successor if not each.startswith("__")}
        homes |= dict(_entries(NAMES, name))
        _forward(module, homes)
        vars(module)["__all__"] = [each for each in homes if not each.startswith("_")]


class _AmendedModule(SourceFileLoader):
    """Loads one of today's modules, and adds the released names that it has lost."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        name = module.__name__.removeprefix(_PREFIX)
        _forward(module, dict(_entries(NAMES, name)))
        for path, old in _entries(ATTRIBUTES, name):
            owner, new = _owner_of(module, path)
            setattr(owner, old, _forwarding_attribute(old, new))
        for path, renamed in _entries(PARAMETERS, name):
            owner, function = _owner_of(module, path)
            setattr(owner, function, _also_taking(getattr(owner, function), renamed))


def _entries(table: Mapping[str, Entry], module: str) -> Iterator[tuple[str, Entry]]:
    for key, entry in table.items():
        if key.startswith(f"{module}:"):
            yield key.partition(":")[2], entry


def _owner_of(module: ModuleType, path: str) -> tuple[object, str]:
    cls, _, name = path.rpartition(".")
    return getattr(module, cls) if cls else module, name


def _forward(module: ModuleType, homes: Mapping[str, str]) -> None:
    def look_up(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        home = _PREFIX + homes[name]
        is_wrapper = homes[name].startswith("deprecated.")
        _warn(f"{module.__name__}.{name}", None if is_wrapper else home.replace(":", "."))
        return pkgutil.resolve_name(home)

    vars(module)["__getattr__"] = look_up


def _forwarding_attribute(old: str, new: str) -> property:
    def get(instance: object) -> object:
        _warn(old, new)
        return getattr(instance, new)

    return property(get, lambda instance, value: setattr(instance, new, value))


def _also_taking(function: Callable[..., Any], renamed: Mapping[str, str]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: object, **keywords: object) -> Any:
        for old in renamed.keys() & keywords.keys():
            _warn(f"{old}=", f"{renamed[old]}=")
            keywords[renamed[old]] = keywords.pop(old)
        return function(*arguments, **keywords)

    signature, parameter = inspect.signature(function), inspect.Parameter
    aliases = [parameter(old, parameter.KEYWORD_ONLY, default=None) for old in renamed]
    vars(call)["__signature__"] = signature.replace(
        parameters=[*signature.parameters.values(), *aliases]
    )
    return call


def _warn(old: str, new: str | None) -> None:
    advice = f"use {new}" if new else "it has no successor"
    warnings.warn(f"{old} is deprecated; {advice}.", DeprecationWarning, stacklevel=3)
