"""One pass over the shards, which checks them and notes each image's place, label and digest."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from ...contract import Array
from ...errors import RequestError, RequestErrors
from ..images.decoding import BadImageError, decode_image, readable_name
from .files import BadShardError, Shard, Spool

# `place` is the row that the input pipeline gets: shard, record number, offset and length.
_ENTRY = np.dtype([("place", np.int64, 4), ("label", np.int64), ("digest", np.uint64)])
_IMAGE, _LABEL, _CLASS_TEXT = "image/encoded", "image/class/label", "image/class/text"


class ShardIndex:
    """Reports everything that is wrong with the shards at once. It keeps no image."""

    def __init__(self, paths: Sequence[Path], on_progress: Callable[[int, int], None]) -> None:
        spool = Spool()
        self._shards = [Shard(path, spool) for path in paths]
        self.entries: dict[Path, Array] = {}
        self.class_texts: dict[int, str] = {}  # by label, from converters that write them
        errors = []
        for number, path in enumerate(paths):
            on_progress(number, len(paths))
            try:
                self.entries[path] = np.fromiter(self._scan(number), _ENTRY)
            except BadShardError as error:
                errors.append(error)
        on_progress(len(paths), len(paths))
        if errors:
            raise RequestErrors(errors)

    def entries_of(self, paths: Sequence[Path]) -> Array:
        return np.concatenate([np.empty(0, _ENTRY), *(self.entries[path] for path in paths)])

    def describe(self, place: Array) -> str:
        return f"record {place[1]:,} of {readable_name(self._shards[place[0]].path.name)}"

    def decode(self, place: Array) -> Array:
        number, record, offset, length = place.tolist()
        shard = self._shards[number]
        try:
            image, _, _ = _parse(shard, record, shard.read(offset, length))
        except (OSError, BadShardError):
            raise RequestError(
                f"{readable_name(shard.path)} has changed or gone since the run began.",
                "Put it back, then continue with `tfrig resume`.",
            ) from None
        return _decode(shard, record, image)

    def _scan(self, number: int) -> Iterator[tuple[tuple[int, ...], int, int]]:
        shard = self._shards[number]
        for record, (offset, content) in enumerate(shard.records(), 1):
            image, label, text = _parse(shard, record, content)
            if record == 1:  # shows at once whether the converter wrote image files at all
                _decode(shard, record, image)
            if text:
                self.class_texts.setdefault(label, readable_name(text.decode(errors="replace")))
            digest = int.from_bytes(hashlib.sha256(image).digest()[:8])
            yield (number, record, offset, len(content)), label, digest


def _parse(shard: Shard, record: int, content: bytes) -> tuple[bytes, int, bytes]:
    """The image, the label, and the class's name if the record has one."""
    try:
        features = tf.train.Example.FromString(content).features.feature
    except DecodeError:
        raise BadShardError(shard.path, f"has no tf.train.Example in record {record:,}") from None
    keys = sorted(features)  # looking a key up adds it
    images, labels = features[_IMAGE].bytes_list.value, features[_LABEL].int64_list.value
    if len(images) != 1 or len(labels) != 1:
        raise BadShardError(
            shard.path,
            f"needs one {_IMAGE} and one integer {_LABEL} in record {record:,}, "
            f"which has {', '.join(keys) or 'no features'}",
        )
    return images[0], labels[0], b"".join(features[_CLASS_TEXT].bytes_list.value)


def _decode(shard: Shard, record: int, image: bytes) -> Array:
    try:
        return decode_image(image)
    except BadImageError as error:
        reason = f"has an image in record {record:,} that {error.reason}"
        # Of a chain of errors in the input pipeline, only the first would be shown.
        raise BadShardError(shard.path, reason) from None
