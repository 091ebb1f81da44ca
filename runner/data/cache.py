"""Keeps what a check of the data found. Losing it only costs time, so nothing here fails."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs


class CacheFile:
    """One file in the user's cache, unless that lies within `data`, which is never written to."""

    def __init__(self, kind: str, key: str, suffix: str, data: Path) -> None:
        self._path: Path | None = None
        with contextlib.suppress(OSError, RuntimeError):
            folder = platformdirs.user_cache_path("tfrig", appauthor=False).resolve() / kind
            if not folder.is_relative_to(data.resolve()):
                self._path = folder / f"{short_hash(key)}{suffix}"

    def read(self) -> bytes:
        """Nothing, if it was never written."""
        try:
            return self._path.read_bytes() if self._path else b""
        except OSError:
            return b""

    def write(self, content: bytes) -> None:
        if self._path is None:
            return
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._path.parent) as scratch:
                draft = Path(scratch, "draft")
                draft.write_bytes(content)
                draft.replace(self._path)


def file_state(status: os.stat_result) -> str:
    """The change time moves even when a copy keeps the size and the modification time."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
