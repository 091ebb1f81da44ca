"""Which folders are classes, and which are the training and validation splits."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from .listing import Folder

# In order of preference: a test set is held back when there is a validation set.
_VALIDATION_WORDS = ("val", "valid", "validation", "test", "testing")
_TRAINING_WORDS = ("train", "training")
_SPLIT_NAME = re.compile(
    rf"(?:.*[ _-])?({'|'.join(_TRAINING_WORDS + _VALIDATION_WORDS)})(?:[ _-]?(?:set|data|images))?"
)


@dataclass
class FolderLayout:
    """The class folders of each split. Without a split of its own, the data is all `train`."""

    train: list[Folder] = field(default_factory=list)
    validation: list[Folder] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def find_layout(root: Folder, known_classes: Collection[str]) -> FolderLayout:
    """`known_classes` tells a lone class with nested folders from a wrapping folder."""
    top = _unwrap(root, known_classes)
    training = _named(top, _TRAINING_WORDS, known_classes)
    validation = _named(top, _VALIDATION_WORDS, known_classes)
    others = [f for f in top.folders if f.has_images and f not in training + validation]
    # "train" beside "car" and "boat" is a class.
    if not (training or validation) or (others and not (training and validation)):
        return FolderLayout(top.folders, warnings=_lookalike_warnings(top))

    layout = FolderLayout()
    if training:
        layout.train = _unwrap(training[0], known_classes).folders
    classes = {*known_classes, *(folder.name for folder in layout.train)}
    for candidate in validation:
        folders = _unwrap(candidate, classes).folders
        if any(folder.has_images for folder in folders):
            layout.validation = folders
            layout.notices.append(f"The validation split is the folder {candidate.name}.")
            break
    return layout


def _named(parent: Folder, words: tuple[str, ...], known_classes: Collection[str]) -> list[Folder]:
    return [
        folder
        for word in words
        for folder in parent.folders
        if _split_word(folder) == word and (folder.folders or folder.name not in known_classes)
    ]


def _split_word(folder: Folder) -> str | None:
    match = _SPLIT_NAME.fullmatch(folder.name.casefold())
    return match[1] if match else None


def _unwrap(folder: Folder, known_classes: Collection[str]) -> Folder:
    """Steps through folders that only wrap another, as unzipping leaves them."""
    while True:
        match [child for child in folder.folders if child.has_images]:
            case [only] if only.folders and only.name not in known_classes:
                if _split_word(only) in _VALIDATION_WORDS and known_classes:
                    return folder
                folder = only
            case _:
                return folder


def _lookalike_warnings(top: Folder) -> list[str]:
    """Splits under names of their own would otherwise pass for classes without a word."""
    filled = [folder for folder in top.folders if folder.has_images]
    contents = {tuple(child.name for child in folder.folders) for folder in filled}
    if len(filled) < 2 or len(contents) > 1 or len(shared := contents.pop()) < 2:
        return []
    return [
        f"The classes are {', '.join(folder.name for folder in filled)}, yet each holds the same "
        f"folders ({', '.join(shared)}). To keep a split, arrange it as train/CLASS and val/CLASS."
    ]
