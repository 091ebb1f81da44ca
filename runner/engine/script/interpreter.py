"""Does for a script what `python train.py` does, in a process that has TensorFlow loaded."""

import atexit
import builtins
import contextlib
import ctypes
import gc
import io
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType, TracebackType
from typing import TextIO

import numpy as np

from ...invocation import short_path
from ...jobs.script.process import Streams
from .user_code import is_tfrigs

_NEVER_SHADOWED = {"tensorflow", "keras", "tfrig", "__main__", *sys.builtin_module_names}


def take_over_process(streams: Streams) -> None:
    """Undoes what marks this as a job's process, forked from a server."""
    os.setsid()  # the launcher passes signals on to the group, and ends what is left of it
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number, stream in enumerate(streams):
        if stream is not None:
            os.dup2(stream.fileno(), number)
            stream.close()
    if streams.stdin is not None:
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout, sys.stderr = _reopened(sys.stdout), _reopened(sys.stderr)
    vars(sys).update(__stdout__=sys.stdout, __stderr__=sys.stderr)
    multiprocessing.set_start_method(None, force=True)
    multiprocessing.current_process().name = "MainProcess"
    np.random.seed()  # or every job of a sweep would draw the server's numbers


def run_as_main(
    script: Path, arguments: Sequence[str], loader: type[SourceFileLoader]
) -> BaseException | None:
    """Returns what ended the script early, which has been printed. `sys.exit(0)` is no error."""
    folder = script.resolve().parent
    sys.argv = [short_path(script), *arguments]
    sys.path[: 0 if sys.flags.safe_path else 1] = [str(folder)]
    _forget_modules_shadowed_by(folder)
    main = sys.modules["__main__"] = ModuleType("__main__")
    source = loader("__main__", str(script))
    vars(main).update(__file__=str(script), __loader__=source, __builtins__=builtins)
    try:
        exec(source.source_to_code(script.read_bytes(), str(script)), vars(main))
    except SystemExit as request:
        if request.code is not None and not isinstance(request.code, int):
            print(request.code, file=sys.stderr)
        return None if request.code in (None, 0) else request
    except BaseException as error:
        error.__traceback__ = _without_tfrig(error.__traceback__)
        sys.excepthook(type(error), error, error.__traceback__)
        return error
    return None


def shut_down() -> None:
    """Python's own steps at exit, which a job's process skips."""
    threading._shutdown()  # type: ignore[attr-defined]  # noqa: SLF001
    atexit._run_exitfuncs()  # noqa: SLF001
    # Unclosed files come first: the collector may close a file before the buffer above it.
    for each in gc.get_objects():
        if issubclass(type(each), io.IOBase):
            with contextlib.suppress(Exception):
                each.flush()
    # Writers and the like finish when they are freed. The rest stays, for daemon threads.
    namespace = vars(sys.modules["__main__"])
    for name in [name for name, value in namespace.items() if hasattr(type(value), "close")]:
        del namespace[name]
    gc.collect()


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(Exception):  # the script may have put anything there
            stream.flush()  # type: ignore[union-attr]
    ctypes.CDLL(None).fflush(None)


def _forget_modules_shadowed_by(folder: Path) -> None:
    """The script's `tree.py` must not lose to a library's, which Python would not have loaded."""
    own = {file.stem for file in folder.glob("*.py")}
    own |= {file.parent.name for file in folder.glob("*/__init__.py")}
    for name in list(sys.modules):
        if name.partition(".")[0] in own - _NEVER_SHADOWED:
            del sys.modules[name]


def _without_tfrig(traceback: TracebackType | None) -> TracebackType | None:
    kept = []
    while traceback is not None:
        filename = traceback.tb_frame.f_code.co_filename
        if not (is_tfrigs(filename) or filename.startswith("<frozen importlib")):
            kept.append(traceback)
        traceback = traceback.tb_next
    for each in reversed(kept):
        traceback = TracebackType(traceback, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return traceback


def _reopened(stream: TextIO) -> TextIO:
    """The server's was a file, and would still claim that it can seek."""
    return open(stream.fileno(), "w", 1, stream.encoding, stream.errors, closefd=False)
