"""Which class each label in the records stands for."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ...errors import RequestError, RequestErrors, suggest
from ..class_names import matching_class
from .index import ShardIndex
from .label_file import LabelFile

# TF-Slim's ImageNet lists it as class 0, which no image has.
_UNUSED_CLASS = "background"


def name_labels(
    index: ShardIndex, file: LabelFile | None, offset: int | None
) -> tuple[dict[int, str], list[str]]:
    """Every class's name by its label, in order, and notices of how they were found."""
    labels = {n for entries in index.entries.values() for n in np.unique(entries["label"]).tolist()}
    if file is None:
        return _without_file(sorted(labels), index.class_texts, offset or 0)
    first = min(file.classes)
    has_spare = file.classes.get(0) == _UNUSED_CLASS and labels <= file.classes.keys() - {0}
    if has_spare and offset in (None, 1):  # Slim's --labels_offset=1 drops that class
        return {n: name for n, name in file.classes.items() if n >= (offset or 0)}, []

    readings = {
        start: {number - first + start: name for number, name in file.classes.items()}
        for start in (sorted({first, 0, 1}) if offset is None else [offset])
    }
    fitting = [start for start, names in readings.items() if labels <= names.keys()]
    if not fitting:
        closest = min(readings.values(), key=lambda names: len(labels - names.keys()))
        raise _out_of_range(index, file, closest)
    clashes = {start: _clash(readings[start], index.class_texts) for start in fitting}
    match [start for start in fitting if not clashes[start]]:
        case []:
            raise RequestError(
                f"The records and {file.name} disagree: {clashes[fitting[0]]}.",
                f"Check data.labels_offset, and the order of the lines in {file.name}.",
            )
        case [start]:
            notice = f"The records count from {start}: label {start} is {file.classes[first]}."
            return readings[start], [notice] if offset is None and start != first else []
        case starts:
            low = min(labels)
            choices = (f"data.labels_offset={n} if it is {readings[n][low]}" for n in starts)
            raise RequestError(
                f"The labels run from {low} to {max(labels)} and {file.name} has "
                f"{len(file.classes)} classes, which leaves open where the records start to count.",
                f"Say which class label {low} is: {', or '.join(choices)}.",
            )


def as_trained(
    names: Mapping[int, str], used: Collection[int], trained: Sequence[str]
) -> dict[int, str]:
    """The used labels' names as a trained model spells them."""
    matched, errors = {}, []
    for label in sorted(used):
        name = names[label]
        if (spelling := matching_class(name, trained)) is not None:
            matched[label] = spelling
        else:
            cause = f"{name} (label {label}) is not one of the training classes."
            remedy = f"Check the names in the label file. {suggest(name, trained)}"
            errors.append(RequestError(cause, remedy))
    if errors:
        raise RequestErrors(errors)
    return matched


def _without_file(
    labels: list[int], texts: Mapping[int, str], offset: int
) -> tuple[dict[int, str], list[str]]:
    lack = "There is no labels.txt or label.txt, so the classes"
    if len(set(texts.values())) == len(labels):
        return {n: texts[n] for n in labels}, [f"{lack} have the names that the records give."]
    return {n: str(n - offset) for n in labels}, [f"{lack} are named by their numbers."]


def _clash(names: Mapping[int, str], texts: Mapping[int, str]) -> str | None:
    """Only a text that is one of the names is evidence: converters also write descriptions."""
    known = set(names.values())
    for label, text in sorted(texts.items()):
        if text in known and names[label] != text:
            return f"label {label} is {text} in the records, and {names[label]} in the file"
    return None


def _out_of_range(index: ShardIndex, file: LabelFile, names: Mapping[int, str]) -> RequestError:
    lines = []
    for entries in index.entries.values():
        if len(strays := entries[~np.isin(entries["label"], list(names))]):
            more = f", and {len(strays) - 1:,} more there" if len(strays) > 1 else ""
            lines.append(f"  {strays[0]['label']} in {index.describe(strays[0]['place'])}{more}")
    heading = (
        f"Labels are out of range for the {len(names):,} classes of {file.name} "
        f"({min(names)} to {max(names)}):"
    )
    return RequestError(
        "\n".join([heading, *lines]),
        f"List every class in {file.name}, or set data.labels_offset to the first class's label.",
    )
