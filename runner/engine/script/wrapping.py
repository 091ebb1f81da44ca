"""Adds to a library's public function, for the rest of the process."""

import functools
from collections.abc import Callable
from typing import Any


def before(owner: object, name: str, act: Callable[..., object]) -> None:
    """`act` is given the call's arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        act(*arguments, **keywords)
        return original(*arguments, **keywords)

    setattr(owner, name, wrapper)


def around(owner: object, name: str, act: Callable[..., object]) -> None:
    """`act` is given the original, and then the call's arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        return act(original, *arguments, **keywords)

    setattr(owner, name, wrapper)
