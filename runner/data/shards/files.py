"""The records of one shard: all of them in order and checked, or any one by its place."""

import gzip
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


class BadShardError(RequestError):
    """`reason` completes a sentence that starts with the shard's name."""

    def __init__(self, path: Path, reason: str) -> None:
        name = readable_name(path.name)
        super().__init__(f"{name} {reason}.", "Copy the shard again, or convert the images again.")
        self.args = (path, reason)  # what unpickling passes to __init__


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
        offset, count = 0, 0
        try:
            compression = self._compression()
            size = self._unpack(compression) if compression else self.path.stat().st_size
            for content in tf.compat.v1.io.tf_record_iterator(bytes(self.path), compression):
                yield offset + _HEADER.size, content
                offset += _HEADER.size + len(content) + _FOOTER_BYTES
                count += 1
        except (gzip.BadGzipFile, zlib.error) as error:
            raise BadShardError(self.path, f"is damaged ({error})") from error
        except EOFError:
            raise BadShardError(self.path, "is truncated: its compressed data breaks off") from None
        except OSError as error:
            raise BadShardError(self.path, f"cannot be read ({error.strerror})") from error
        except tf.errors.OpError as error:
            if "truncated" not in error.message:
                raise BadShardError(self.path, f"is damaged in record {count + 1:,}") from error
        if offset != size:
            raise BadShardError(self.path, f"is truncated in record {count + 1:,}")

    def read(self, offset: int, length: int) -> bytes:
        """Safe across threads."""
        if self._start_in_spool is not None:
            return self._spool.read(self._start_in_spool + offset, length)
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def _compression(self) -> str:
        with self.path.open("rb") as file:
            head = file.read(_HEADER.size)
        # The checksum comes first: a record's length can look like either signature.
        if not head or _is_record_header(head):
            return ""
        if head.startswith(b"\x1f\x8b"):
            return "GZIP"
        if head[0] & 0x0F == zlib.DEFLATED and int.from_bytes(head[:2]) % 31 == 0:
            return "ZLIB"
        raise BadShardError(self.path, "is not a TFRecord file, or is damaged at its start")

    def _unpack(self, compression: str) -> int:
        self._start_in_spool = self._spool.size
        for chunk in (_gzip_chunks if compression == "GZIP" else _zlib_chunks)(self.path):
            self._spool.append(chunk)
        return self._spool.size - self._start_in_spool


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
