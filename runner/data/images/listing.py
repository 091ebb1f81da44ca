"""Which files under a folder are meant as images."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import RequestError
from .decoding import has_image_header, readable_name

# A file with such a name is meant as an image, so it is an error if it does not decode.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff"),
    *(".heic", ".heif", ".avif", ".jxl"),
)
_LITTER = {
    *("__macosx", "icon\r", "thumbs.db", "ehthumbs.db", "desktop.ini", "$recycle.bin"),
    *("system volume information", "lost+found", "__pycache__"),
    *("@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot"),
}


@dataclass
class Folder:
    """A folder's visible content. Paths are strings, a third of the size of Path objects."""

    path: Path
    folders: list["Folder"] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    other_files: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return readable_name(self.path.name).strip()

    @property
    def has_images(self) -> bool:
        return any(folder.images for folder in self.walk())

    def all_images(self) -> list[str]:
        return [image for folder in self.walk() for image in folder.images]

    def walk(self) -> Iterator["Folder"]:
        yield self
        for folder in self.folders:
            yield from folder.walk()


def list_folder(path: Path) -> Folder:
    """Everything visible under `path`, in name order. Links are followed unless they lead up."""
    return _list(path, frozenset(path.resolve().parents))


def _list(path: Path, above: frozenset[Path]) -> Folder:
    folder = Folder(path)
    above |= {path.resolve()}
    try:
        with os.scandir(path) as entries:
            names = sorted(entry.name for entry in entries)
    except OSError as error:
        raise RequestError(
            f"The folder {readable_name(path)} cannot be read ({error.strerror}).",
            "Make it readable, or move it out of the data.",
        ) from error
    for name in names:
        if name.startswith(".") or name.casefold() in _LITTER:
            continue
        # Unlike Path's, these tests of os.path answer False where access is denied.
        entry = os.path.join(path, name)  # noqa: PTH118
        is_file = os.path.isfile(entry)  # noqa: PTH113
        if not is_file and os.path.isdir(entry):  # noqa: PTH112
            if Path(entry).resolve() not in above:
                folder.folders.append(_list(Path(entry), above))
        elif name.casefold().endswith(IMAGE_SUFFIXES) or (is_file and has_image_header(entry)):
            folder.images.append(entry)
        else:
            folder.other_files.append(entry)
    return folder
