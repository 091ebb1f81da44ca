"""Tells the script's own lines from those of libraries."""

import functools
import inspect
import os
import site
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

_TFRIG = Path(__file__).resolve().parents[2]
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib")).resolve()
_PACKAGES = [Path(x).resolve() for x in (*site.getsitepackages(), site.getusersitepackages())]

Line = tuple[str, int]  # a file's name, and the number of a line in it


@functools.cache
def is_tfrigs(filename: str) -> bool:
    return Path(filename).resolve().is_relative_to(_TFRIG)


@functools.cache
def is_a_librarys(filename: str) -> bool:
    path = Path(filename).resolve()
    return path.name.startswith("__autograph_generated") or any(map(path.is_relative_to, _PACKAGES))


@functools.cache
def is_the_users(filename: str) -> bool:
    path = Path(filename).resolve()
    is_others = is_tfrigs(filename) or is_a_librarys(filename)
    return path.is_file() and not (is_others or path.is_relative_to(_STANDARD_LIBRARY))


def callers() -> Iterator[Line]:
    """The calls that led here, innermost first."""
    frame = inspect.currentframe()
    while frame is not None:
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def users_line(lines: Iterable[Line]) -> str:
    """The first that is the user's, such as `nets/model.py:12`, or nothing."""
    return next((f"{_shown(file)}:{number}" for file, number in lines if is_the_users(file)), "")


@functools.cache
def _shown(filename: str) -> str:
    path = Path(os.path.normpath(filename))
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
