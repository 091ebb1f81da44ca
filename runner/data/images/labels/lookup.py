"""Finds the image that a table's cell means: by name or path, with or without its suffix."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ....errors import RequestError
from ..decoding import readable_name
from ..listing import IMAGE_SUFFIXES


class ImageLookup:
    def __init__(self, images: Iterable[str]) -> None:
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[str]] = defaultdict(list)
        for image in images:
            *_, folder, name = _parts(readable_name(image))
            self._by_name[_key(name)].append(image)
            self._by_folder[folder.casefold(), _key(name)].append(image)

    def count(self, cells: Iterable[str]) -> int:
        """How many different names of images are among the cells."""
        return len({_key(_parts(cell)[-1]) for cell in cells} & self._by_name.keys())

    def find(self, cells: Sequence[str]) -> list[str | None]:
        """The image of each cell in a column. Folders count, unless they are another machine's."""
        paths = [_parts(cell) for cell in cells]
        placed = [
            self._by_folder.get((parts[-2].casefold(), _key(parts[-1]))) if parts[:-1] else None
            for parts in paths
        ]
        folders_count = any(placed)
        return [
            _closest(parts, found if folders_count and parts[:-1] else self._named(parts[-1]))
            for parts, found in zip(paths, placed, strict=True)
        ]

    def _named(self, name: str) -> list[str] | None:
        return self._by_name.get(_key(name))


def _closest(parts: list[str], images: list[str] | None) -> str | None:
    if not images or len(images) == 1:
        return images[0] if images else None

    def likeness(image: str) -> tuple[int, bool, bool]:
        *folders, name = _parts(readable_name(image))
        shared = sum(a == b for a, b in zip(folders[::-1], parts[-2::-1], strict=False))
        return shared, name == parts[-1], _stem(name) == _stem(parts[-1])

    best, second, *_ = sorted(images, key=likeness, reverse=True)
    if likeness(best) == likeness(second):
        raise RequestError(
            f"{'/'.join(parts)} may be {readable_name(best)} or {readable_name(second)}.",
            "Set data.path to the one folder that the table is about, or write paths in the table.",
        )
    return best


def _parts(path: str) -> list[str]:
    return [x for x in re.split(r"[/\\]+", path.strip()) if x != "."] or [""]


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if name.casefold().endswith(IMAGE_SUFFIXES) else name


def _key(name: str) -> str:
    """Windows ignores case, and a spreadsheet drops the zeros that a number starts with."""
    stem = plain_text(_stem(name)).casefold()
    return (stem.lstrip("0") or "0") if stem.isdigit() else stem


def plain_text(cell: str) -> str:
    """Without what nobody sees or means: odd spaces, NULs, and the `.0` that pandas adds."""
    text = " ".join(re.sub("[\x00\u200b\ufeff]", "", cell).split())
    whole = re.fullmatch(r"(-?\d+)(?:\.0+)?", text)
    return unicodedata.normalize("NFKC", whole[1]) if whole else text
