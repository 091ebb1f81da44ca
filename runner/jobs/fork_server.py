"""The process that imports TensorFlow once, and from which each job's is forked."""

import contextlib
import functools
import json
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

# The libraries are named too, for an interpreter that ignores PYTHONPATH.
_PRELOADED = ["tfrig_preload", "tensorflow", "keras"]


@functools.cache
def fork_server_output() -> IO[bytes] | None:
    """Starts the fork server and returns what it prints into; None where forking is unsafe."""
    # Read at import. TensorFlow's log goes to a file, where nothing needs to be hidden.
    os.environ.update(KERAS_BACKEND="tensorflow", TF_CPP_MIN_LOG_LEVEL="0")
    # Children adopt the default method, and would not know a launcher's own (joblib's "loky").
    multiprocessing.set_start_method("spawn", force=True)
    # macOS has fork, but its system libraries crash in a forked child.
    if sys.platform != "linux":
        return None
    from multiprocessing import forkserver

    output = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - it lives as long as the server
    forkserver.set_forkserver_preload(_PRELOADED)
    try:
        with _output_into(output), _environment_with(_way_to_this_copy() | _arenas()):
            forkserver.ensure_running()
    except OSError:
        return None
    return output


def _way_to_this_copy() -> dict[str, str]:
    folders = list(sys.modules["tfrig"].__path__)
    preload = str(Path(folders[0], "jobs", "preloading"))
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [preload, os.environ.get("PYTHONPATH")])),
        "TFRIG_PACKAGE_FOLDERS": json.dumps(folders),
    }


def _arenas() -> dict[str, str]:
    """glibc's default is eight heaps a core, and what one has freed is of no use to the others."""
    return {"MALLOC_ARENA_MAX": os.environ.get("MALLOC_ARENA_MAX", str(os.cpu_count() or 1))}


@contextlib.contextmanager
def _output_into(file: IO[bytes]) -> Iterator[None]:
    """Both streams, or whoever reads tfrig through a pipe would wait for the server's exit too."""
    terminal = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        for stream in terminal:
            os.dup2(file.fileno(), stream)
        yield
    finally:
        for stream, saved in terminal.items():
            os.dup2(saved, stream)
            os.close(saved)


@contextlib.contextmanager
def _environment_with(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)
