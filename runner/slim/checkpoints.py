"""Finds a TF-Slim checkpoint in a folder or an archive, from file names and signatures alone."""

import contextlib
import functools
import os
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath, PureWindowsPath

from ..errors import RequestError
from ..phrases import first_few
from ..text import decode_text

_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar")
_STATE_FILE = "checkpoint"
_PART_OF_CHECKPOINT = re.compile(r"\.(index|meta|data-\d{5}-of-\d{5})$")
# The last bytes of a LevelDB table, which both an index and a checkpoint of the old format are.
_TABLE_SIGNATURE = bytes.fromhex("57fb808b247547db")
_MOST_LISTED = 8


def locate_slim(path: Path) -> Path:
    """The checkpoint's prefix, or its archive. `path` may be its folder, or any of its files."""
    if path.is_dir():
        try:
            return _only_checkpoint(sorted(path.iterdir()))
        except RequestError as error:
            raise RequestError(f"{path}: {error.cause}", error.remedy) from None
    if path.name == _STATE_FILE:
        return locate_slim(path.parent)
    if path.name.endswith(_ARCHIVE_SUFFIXES):
        _check_archive(path, path.stat().st_mtime_ns)
        return path
    return _whole(_prefix_of(path))


@contextlib.contextmanager
def slim_prefix(located: Path) -> Iterator[Path]:
    """The prefix of a Slim checkpoint. One in an archive is unpacked for the while."""
    if not located.name.endswith(_ARCHIVE_SUFFIXES):
        yield located
        return
    with tempfile.TemporaryDirectory(prefix="tfrig-") as folder:
        files = _unpack(located, Path(folder))
        try:
            prefix = _only_checkpoint(files)
        except RequestError as error:
            cause, remedy = (x.replace(f"{folder}{os.sep}", "") for x in error.args)
            raise RequestError(f"{located}: {cause}", f"{remedy} Unpack it to look.") from None
        yield prefix


def checkpoints_in(folder: Path) -> list[Path]:
    return _checkpoints_among(folder.glob("*"))


def index_of(prefix: Path) -> Path:
    return Path(f"{prefix}.index")


def choose_from(paths: Iterable[Path]) -> str:
    return f"Choose from: {_listing(map(str, paths))}."


@functools.cache  # a sweep asks once for every job
def _check_archive(path: Path, modified: int) -> None:
    with slim_prefix(path):
        pass


def _only_checkpoint(files: list[Path]) -> Path:
    """The one that a state file names, or else the only one that there is."""
    found = _checkpoints_among(files)
    states = [file for file in files if file.name == _STATE_FILE and file.is_file()]
    named = [prefix for state in states if (prefix := _named_by(state))]
    if not found:
        held = f"It holds {_listing(file.name for file in files)}." if files else "It is empty."
        raise RequestError("there is no run and no TF-Slim checkpoint in it.", held)
    if len(named) == 1 and named[0] not in found:
        cause = f"its state file names {named[0].name}, which is not there."
        raise RequestError(cause, choose_from(found))
    if len(named) != 1 and len(found) > 1:
        raise RequestError("there are several checkpoints in it.", choose_from(found))
    return _whole(named[0] if len(named) == 1 else found[0])


def _named_by(state: Path) -> Path | None:
    """Only the name counts: the path is from the machine that trained."""
    try:
        content = decode_text(state.read_bytes()).content.encode()
    except RequestError:  # some other file of that name
        return None
    line = re.search(rb'\bmodel_checkpoint_path\s*:\s*"([^"\r\n]+)"', content)
    if line is None:
        return None
    path = re.sub(rb"\\([0-3][0-7]{2}|\\)", _unescaped, line[1])
    return state.parent / PureWindowsPath(os.fsdecode(path)).name


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if escape[1].isdigit() else escape[1]


def _checkpoints_among(files: Iterable[Path]) -> list[Path]:
    return sorted({_prefix_of(file) for file in files if _is_table(file)})


def _whole(prefix: Path) -> Path:
    if _is_table(prefix):
        return prefix
    if not _is_table(index_of(prefix)):
        beside = checkpoints_in(prefix.parent)
        raise RequestError(
            f"{prefix} is no checkpoint, or it is cut short, or its .index file is missing.",
            choose_from(beside) if beside else "Give a run, a TF-Slim checkpoint or its .tar.gz.",
        )
    if not any(file.name.startswith(f"{prefix.name}.data-") for file in prefix.parent.iterdir()):
        raise RequestError(f"{prefix} lacks its .data file.", "Copy all the checkpoint's files.")
    return prefix


def _is_table(path: Path) -> bool:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                file.seek(-len(_TABLE_SIGNATURE), os.SEEK_END)
                return file.read() == _TABLE_SIGNATURE
    return False


def _prefix_of(file: Path) -> Path:
    return file.parent / _PART_OF_CHECKPOINT.sub("", file.name)


def _unpack(archive: Path, folder: Path) -> list[Path]:
    """Plain files only, and none outside the folder: no links, devices, owners or modes.

    tarfile's own filters came with Python 3.11.4, and Debian 12 has 3.11.2.
    """
    files = []
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                target = (folder / PurePosixPath(member.name)).resolve()
                if not target.is_relative_to(folder.resolve()):
                    raise tarfile.TarError(f"{member.name} points outside the archive")
                if member.isfile() and (content := tar.extractfile(member)):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    with target.open("wb") as file:
                        shutil.copyfileobj(content, file)
                    files.append(folder / target.relative_to(folder.resolve()))
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        reason = str(error).splitlines()[0].rstrip(":")
        raise RequestError(
            f"{archive} cannot be unpacked: {reason}.",
            f"Download it again, and check that {folder.parent} has room for its content.",
        ) from None
    return files


def _listing(names: Iterable[str]) -> str:
    return first_few(sorted(names, key=lambda name: (len(name), name)), _MOST_LISTED)
