"""Images in TFRecord shards, as TF-Slim's converters and TFDS write them, read by position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..config.builtin_options import Augment
from ..contract import Array, Data, DataSource, LoadContext, Split
from ..errors import RequestError
from ..phrases import first_few
from .holdout import fingerprint_of
from .images.prepare import image_spec, preparing
from .images.splitting import Example, split_examples
from .questions import answering_with
from .shards.classes import as_trained, name_labels
from .shards.features import FeatureNames, choose_features, is_unlabelled
from .shards.index import ShardIndex
from .shards.label_file import LabelFile, find_label_file
from .shards.names import (
    ShardName,
    list_shards,
    name_few,
    require_split,
    shards_of,
    validation_splits,
)


@dataclass(frozen=True)
class TfRecord(DataSource):
    path: str
    image_size: int | None = None
    augment: Augment = True
    labels_offset: int | None = None
    train_split: str = "train"
    validation_split: str | None = None
    validation_fraction: float = 0.2
    image_feature: str | None = None
    label_feature: str | None = None
    encoding: str | None = None

    def load(self, context: LoadContext) -> Data:
        shards = list_shards(Path(self.path))
        with answering_with(context.command):
            sides, features = self._choose_shards(shards, is_trained=context.trained_on is not None)
        known = context.trained_on.class_names if context.trained_on else ()
        label_file = self._find_label_file([*sides[0], *sides[1]][0], features, known)
        index = ShardIndex(sorted({*sides[0], *sides[1]}), context.on_progress, features)
        train, validation = (_entries(index, paths) for paths in sides)
        names, notices = name_labels(index, label_file, self.labels_offset)
        if unused := [shard.path.name for shard in shards if shard.path not in index.entries]:
            notices.append(f"Ignored the shards of other or unlabelled splits: {name_few(unused)}.")
        warnings = [*(label_file.warnings if label_file else []), *_empty_shard_warnings(index)]

        if not len(validation) and self.validation_fraction > 0:
            train, validation = _hold_out(train, self.validation_fraction)
            notices.append(f"There are no validation shards: {len(validation):,} are held out.")
        if sides[0] != sides[1]:
            warnings += _copy_warnings(index, train, validation)
        if not len(validation):
            validation = train

        if context.trained_on:
            classes = context.trained_on.class_names
            names = as_trained(names, set(validation["label"].tolist()), classes)
            train = train[np.isin(train["label"], list(names))]
        else:
            classes = tuple(names.values())
            warnings += _check_training_classes(train, names)
        spec = image_spec(self.image_size, classes, context)
        splits = _as_split(train, names, classes), _as_split(validation, names, classes)
        return Data(
            spec,
            *splits,
            prepare=preparing(index.decode, spec, augment=self.augment),
            fingerprint=fingerprint_of(
                train["digest"], splits[0].targets, validation["digest"], splits[1].targets
            ),
            notices=notices,
            warnings=warnings,
        )

    def _choose_shards(
        self, shards: Sequence[ShardName], *, is_trained: bool
    ) -> tuple[tuple[list[Path], list[Path]], FeatureNames]:
        """For training and for validation. A trained model needs none of the first."""
        for_training = set(shards_of(shards, self.train_split))
        others = [shard for shard in shards if shard not in for_training]
        splits = [self.validation_split] if self.validation_split else validation_splits(others)
        named = self.image_feature, self.label_feature
        if is_trained and splits and not for_training:
            validation = require_split(shards, splits[0], "data.validation_split")
            return ([], validation), choose_features(validation, *named)
        training = require_split(shards, self.train_split, "data.train_split")
        features = choose_features(training, *named)
        for split in splits:
            validation = require_split(shards, split, "data.validation_split")
            if not is_unlabelled(validation, features):
                return (training, validation), features
            if self.validation_split:
                raise RequestError(
                    f"The records of the split {split} have no label in {features.label}.",
                    "Choose another data.validation_split, or leave it out.",
                )
        return (training, []), features

    def _find_label_file(
        self, shard: Path, features: FeatureNames, known: Sequence[str]
    ) -> LabelFile | None:
        """The nearest, from the shard's folder up to the data's."""
        for folder in shard.parents:
            found = find_label_file(
                folder, feature=features.label, encoding=self.encoding, trained_classes=known
            )
            if found or folder == Path(self.path):
                return found
        return None


def _entries(index: ShardIndex, paths: Sequence[Path]) -> Array:
    entries = index.entries_of(paths)
    if paths and not len(entries):
        raise RequestError(
            f"There are no records in {name_few([path.name for path in paths])}.",
            "Copy the shards again, or convert the images again.",
        )
    return entries


def _hold_out(entries: Array, fraction: float) -> tuple[Array, Array]:
    """By content, as for image folders: neither the seed nor the shards' order changes it."""
    pairs = zip(entries["digest"].tolist(), entries["label"].tolist(), strict=True)
    examples = (Example(f"{d:016x}", str(label), str(row)) for row, (d, label) in enumerate(pairs))
    train, validation = (
        entries[[int(example.path) for example in side]]
        for side in split_examples(examples, fraction)
    )
    return train, validation


def _as_split(entries: Array, names: Mapping[int, str], classes: Sequence[str]) -> Split:
    numbers = {name: number for number, name in enumerate(classes)}
    targets = [numbers[names[label]] for label in entries["label"].tolist()]
    return Split(entries["place"].copy(), np.array(targets, np.int64))


def _check_training_classes(train: Array, names: Mapping[int, str]) -> list[str]:
    if len(used := set(train["label"].tolist())) < 2:
        raise RequestError(
            f"The training shards have only the class {names[used.pop()]}.",
            "Training needs two classes: check the labels that the converter wrote.",
        )
    empty = [name for label, name in names.items() if label not in used]
    text = f"Classes that are empty in training cannot be learnt: {first_few(empty, 20)}."
    return [text] if empty else []


def _empty_shard_warnings(index: ShardIndex) -> list[str]:
    empty = [path.name for path, entries in index.entries.items() if not len(entries)]
    return [f"Some shards have no records: {name_few(empty)}."] if empty else []


def _copy_warnings(index: ShardIndex, train: Array, validation: Array) -> list[str]:
    copies = validation[np.isin(validation["digest"], train["digest"])]
    if not len(copies):
        return []
    return [
        "Identical images are in both training and validation, which flatters accuracy: "
        f"{len(copies):,}, such as {index.describe(copies[0]['place'])}."
    ]
