"""Which files of a folder are TFRecord shards, of which split, and whether any is missing."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import RequestError
from ...phrases import first_few
from ..images.decoding import readable_name

# In order of preference: a test set is held back when there is a validation set.
VALIDATION_SPLITS = ("validation", "val", "test")
_NAME = re.compile(
    r"(?P<stem>[^.].*?)(?P<early>\.tfrecords?)?"
    r"(?:[_.-](?P<number>[0-9]{1,6})(?:-of-(?P<total>[0-9]{1,6}))?)?"
    r"(?P<late>\.(?:tfrec|(?:tf)?records?))?(?:\.(?:gz|gzip|z|zz|zlib))?",
    re.IGNORECASE,
)
_MOST_NAMED = 20


@dataclass(frozen=True)
class ShardName:
    path: Path
    stem: str  # NAME_SPLIT
    number: int | None
    total: int | None


def list_shards(folder: Path) -> list[ShardName]:
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise RequestError(
            f"The folder {readable_name(folder)} cannot be read ({error.strerror}).",
            "Check data.path and its permissions.",
        ) from error
    shards = []
    for path in paths:
        name = _NAME.fullmatch(readable_name(path.name))
        if name and any(name.group("early", "late", "total")) and not path.is_dir():
            number, total = (int(n) if n else None for n in name.group("number", "total"))
            shards.append(ShardName(path, name["stem"], number, total))
    if not shards:
        raise RequestError(
            f"{readable_name(folder)} has no shards, such as NAME_train_00000-of-00002.tfrecord.",
            "Set data.path to the folder that holds them. For image files, use data=image_folder.",
        )
    return shards


def shards_of(shards: Sequence[ShardName], split: str) -> list[ShardName]:
    ending = re.compile(rf"(?:^|[ _.-]){re.escape(split)}$", re.IGNORECASE)
    return [shard for shard in shards if ending.search(shard.stem)]


def require_split(shards: Sequence[ShardName], split: str, key: str) -> list[Path]:
    """The files of one whole set. Two sets would mix data, or count it twice."""
    found = shards_of(shards, split)
    if not found:
        raise RequestError(
            f"{readable_name(shards[0].path.parent)} has no shards of the split {split}.",
            f"Set {key} to one of: {name_few(sorted({shard.stem for shard in shards}))}.",
        )
    if len(stems := sorted({shard.stem for shard in found})) > 1:
        raise RequestError(
            f"Several sets of shards have the split {split}: {name_few(stems)}.",
            f"Name one in full, such as {key}={stems[0]}.",
        )
    numbers = Counter(shard.number for shard in found)
    totals = {shard.total for shard in found}
    if twice := [s.path.name for s in found if numbers[s.number] > 1 or len(totals) > 1]:
        raise RequestError(
            f"The split {split} is there more than once: {name_few(twice)}.",
            "Move the copies, or the shards of an earlier conversion, out of the folder.",
        )
    _require_all(found)
    return [shard.path for shard in found]


def name_few(names: Sequence[str]) -> str:
    return first_few([readable_name(name) for name in names], _MOST_NAMED)


def _require_all(shards: Sequence[ShardName]) -> None:
    if not (total := shards[0].total):
        return
    numbers = {shard.number for shard in shards}
    first = int(total in numbers and 0 not in numbers)  # some converters count from 1
    before, digits, after = re.split(
        r"([0-9]+)(?=-of-)", shards[0].path.name, maxsplit=1, flags=re.I
    )
    absent = (number for number in range(first, first + total) if number not in numbers)
    if missing := [f"{before}{number:0{len(digits)}}{after}" for number in absent]:
        raise RequestError(
            f"Shards are missing, {len(missing):,} of {total:,}: {name_few(missing)}.",
            f"Copy them into {readable_name(shards[0].path.parent)}, or convert the images again.",
        )
