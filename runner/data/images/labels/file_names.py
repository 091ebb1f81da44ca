"""Classes from file names, such as cat.0.jpg and great_dane_12.jpg."""

import re
from collections.abc import Collection, Sequence
from pathlib import PurePath

from ....errors import RequestError
from ....phrases import counted, first_few
from ..decoding import readable_name
from ..folder_names import split_named

# The class, then a number, then perhaps the (2) of a copy; or else the number first.
_PATTERNS = (
    re.compile(r"(.+?)(?:[ ._-]+|(?<!\d))[(（]?\d+[)）]?(?: ?\(\d+\))?"),
    re.compile(r"\d+[ ._-]+(\D.*)"),
)


def labels_from_names(images: Sequence[str], known_classes: Collection[str]) -> dict[str, str]:
    """Each image's class, or nothing if these names do not sort the images into classes."""
    labels = {image: name for image in images if (name := _class_in(image))}
    classes = set(labels.values())
    if known_classes:
        has_classes = not classes.isdisjoint(known_classes)
    else:
        has_classes = 1 < len(classes) < len(labels) and not all(map(split_named, classes))
    if not has_classes or len(labels) <= len(images) / 2:
        return {}
    if rest := [readable_name(PurePath(image).name) for image in images if image not in labels]:
        raise RequestError(
            f"No class is in the name of {counted(len(rest), 'image')}: {first_few(rest, 5)}.",
            "Name them like the others, CLASS_1.jpg, or move them out of the folder.",
        )
    return labels


def _class_in(image: str) -> str | None:
    stem = readable_name(PurePath(image).stem).strip()
    return next((match[1] for each in _PATTERNS if (match := each.fullmatch(stem))), None)
