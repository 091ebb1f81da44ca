"""Serves a script's `import tensorflow` with other modules. Libraries keep the real one."""

import builtins
import contextlib
import importlib
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from ..user_code import is_the_users
from ..wrapping import around


class Alias(ModuleType):
    """A module whose names are those of others, which are imported when one is first used."""

    def __init__(self, name: str, *sources: str, **members: object) -> None:
        super().__init__(name)
        self._sources = sources
        vars(self).update(members)

    def __getattr__(self, name: str) -> Any:
        for source in () if name.startswith("__") and name != "__version__" else self._sources:
            with contextlib.suppress(AttributeError):
                return _member(importlib.import_module(source), name)
        raise AttributeError(
            f"module {self.__name__!r} has no attribute {name!r}", name=name, obj=self
        )

    @property
    def __all__(self) -> list[str]:
        modules = map(importlib.import_module, self._sources)
        return [name for module in modules for name in dir(module) if not name.startswith("_")]


def redirect_imports(roots: Mapping[str, ModuleType]) -> None:
    """In the user's files, a dotted name under one of `roots` is looked up by its attributes."""

    def redirected(
        original: Any,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: object = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> Any:
        root, *parts = name.split(".")
        if level or root not in roots or not is_the_users((globals or {}).get("__file__") or ""):
            return original(name, globals, locals, fromlist, level)
        module = roots[root]
        try:
            for part in parts:
                module = _member(module, part)
            for member in set(fromlist or ()) - {"*"}:
                part = member
                _member(module, member)
        except AttributeError:
            missing = f"{name}.{part}" if part in (fromlist or ()) else name
            raise ModuleNotFoundError(f"No module named {missing!r}", name=missing) from None
        return module if fromlist else roots[root]

    around(builtins, "__import__", redirected)


def _member(module: Any, name: str) -> Any:
    """An attribute, or a submodule that nothing has imported yet."""
    if not hasattr(module, name) and isinstance(module, ModuleType) and "__path__" in vars(module):
        submodule = f"{module.__name__}.{name}"
        try:
            return importlib.import_module(submodule)
        except ModuleNotFoundError as error:
            if error.name != submodule:
                raise
    return getattr(module, name)
