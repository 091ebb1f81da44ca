"""The records of one shard: all of them in order and checked, or any one by its place."""

import contextlib
import gzip
import os
import shutil
import struct
import tempfile
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path

import google_crc32c
import tensorflow as tf

from ...errors import RequestError
from ..images.decoding import readable_name

# A record is its length, the length's checksum, the content, and the content's checksum.
_HEADER = struct.Struct("<QI")
_FOOTER_BYTES = 4
_CHUNK_BYTES = 1 << 16
_DAMAGE_REMEDY = "Copy the shard again, or convert the images again."


class BadShardError(RequestError):
    """`reason` completes a sentence that starts with the shard's name."""

    def __init__(self, path: Path, reason: str, remedy: str = _DAMAGE_REMEDY) -> None:
        super().__init__(f"{readable_name(path.name)} {reason}.", remedy)
        self.args = (path, reason, remedy)  # what unpickling passes to __init__


class Spool:
    """Compressed shards, unpacked end to end, since a compressed stream cannot be entered midway.

    The file has no name, so the system frees it however the process ends.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="tfrig-")  # noqa: SIM115 - it lasts the job
        self._lock = threading.Lock()
        self._limit = shutil.disk_usage(tempfile.gettempdir()).free // 2
        self.size = 0

    def __del__(self) -> None:
        self._file.close()

    def append(self, chunk: bytes) -> None:
        if self.size + len(chunk) > self._limit:
            raise RequestError(
                f"Unpacked, the shards take over {self._limit / 1e6:,.0f} MB, which is half of "
                f"the free space in {tempfile.gettempdir()}.",
                "Set TMPDIR to a folder with more room, or decompress the shards.",
            )
        self._file.seek(self.size)
        self.size += self._file.write(chunk)

    def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)


class Shard:
    def __init__(self, path: Path, spool: Spool) -> None:
        self.path = path
        self._spool = spool
        self._start_in_spool: int | None = None

    def records(self) -> Iterator[tuple[int, bytes]]:
        """The offset and content of each. TensorFlow's reader verifies the checksums."""
        offset, count, size = 0, 0, self.unpack()
        try:
            for content in _contents(self.path):
                yield offset + _HEADER.size, content
                offset += _HEADER.size + len(content) + _FOOTER_BYTES
                count += 1
        except tf.errors.OpError as error:
            if "truncated" not in error.message:
                raise BadShardError(self.path, f"is damaged in record {count + 1:,}") from error
        if offset != size:
            raise BadShardError(self.path, f"is truncated in record {count + 1:,}")

    def status(self) -> os.stat_result:
        with _explained(self.path):
            return self.path.stat()

    def unpack(self) -> int:
        """Makes a compressed shard ready for `read`. Returns the size of the records."""
        if not (compression := _compression(self.path)):
            return self.status().st_size
        self._start_in_spool = self._spool.size
        with _explained(self.path):
            for chunk in (_gzip_chunks if compression == "GZIP" else _zlib_chunks)(self.path):
                self._spool.append(chunk)
        return self._spool.size - self._start_in_spool

    def read(self, offset: int, length: int) -> bytes:
        """Safe across threads."""
        if self._start_in_spool is not None:
            return self._spool.read(self._start_in_spool + offset, length)
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(length)


def first_record(path: Path) -> bytes | None:
    """None if there is none to be had; `Shard.records` says why."""
    try:
        return next(_contents(path), None)
    except (BadShardError, tf.errors.OpError):
        return None


def _contents(path: Path) -> Iterator[bytes]:
    yield from tf.compat.v1.io.tf_record_iterator(bytes(path), _compression(path))


def _compression(path: Path) -> str:
    with _explained(path), path.open("rb") as file:
        head = file.read(_HEADER.size)
    # The checksum comes first: a record's length can look like either signature.
    if not head or _is_record_header(head):
        return ""
    if head.startswith(b"\x1f\x8b"):
        return "GZIP"
    if head[0] & 0x0F == zlib.DEFLATED and int.from_bytes(head[:2]) % 31 == 0:
        return "ZLIB"
    raise BadShardError(
        path,
        "is not a TFRecord file: it starts neither with a record nor as GZIP or ZLIB data",
        "If it is in another format or compression, convert it. If not, copy it again.",
    )


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, zlib.error) as error:
        raise BadShardError(path, f"is damaged ({error})") from error
    except EOFError:
        raise BadShardError(path, "is truncated: its compressed data breaks off") from None
    except OSError as error:
        reason = f"cannot be read ({error.strerror})"
        raise BadShardError(path, reason, "Make it a readable file.") from error


def _gzip_chunks(path: Path) -> Iterator[bytes]:
    with gzip.open(path) as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def _zlib_chunks(path: Path) -> Iterator[bytes]:
    stream = zlib.decompressobj()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield stream.decompress(chunk)
            if stream.unused_data:
                raise zlib.error("something follows its compressed data")
    if not stream.eof:
        raise EOFError


def _is_record_header(head: bytes) -> bool:
    """Whether a length is followed by its CRC-32C, rotated and shifted as the format asks."""
    crc = google_crc32c.value(head[:8])
    masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
    return bool(head[8:] == masked.to_bytes(4, "little"))
