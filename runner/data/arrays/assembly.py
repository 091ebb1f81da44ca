"""From the user's splits to Data: a validation split, the spec, and class numbers."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from ...contract import STRING, Array, Data, DataSpec, LoadContext, Split, Stream, list_arrays
from ...errors import RequestError
from ..holdout import fingerprint_of, hold_out
from .classes import class_names_for, to_numbers
from .describing import looks_like_pixels
from .survey import Survey, agreed

Surveyed = tuple[Split, Survey]


def surveyed(split: Split, origin: str) -> Surveyed:
    if not len(split):
        raise RequestError(f"{origin} is empty.", "Give it at least one example.")
    survey = Survey()
    survey.add(split)
    return split, survey


def assemble(
    train: Surveyed | None,
    validation: Surveyed | None,
    fraction: float,
    context: LoadContext,
    columns: tuple[str, ...] = (),
) -> Data:
    """At least one is given. The `fraction` is held out of arrays that come alone.

    `columns` name the inputs' numbers. Those for a trained model are taken to be in its order.
    """
    given = [each for each in (train, validation) if each is not None]
    splits, surveys = zip(*given, strict=True)
    spec = _spec(splits[0], surveys, context.trained_on)
    columns = context.trained_on.feature_names if context.trained_on else columns
    if spec.input_shape == (len(columns),) and spec.input_dtype != STRING:
        spec = replace(spec, feature_names=columns)
    fingerprint = _fingerprint(splits)
    if spec.class_names:
        splits = tuple(split.with_targets(to_numbers(spec.class_names)) for split in splits)
    elif spec.target and spec.target.shape == (1,):
        spec = replace(spec, target=replace(spec.target, shape=()))
        splits = tuple(split.with_targets(np.ravel) for split in splits)
    warnings = []
    if len(splits) == 1:
        is_for_evaluation = train is None and context.trained_on is not None
        splits = _divided(splits[0], 0 if is_for_evaluation else fraction, bool(spec.class_names))
        if isinstance(splits[0], Stream) and fraction and not context.trained_on:
            warnings.append(
                "There is no validation data, and none can be held out of a stream, so eval/ "
                "measures the training data.\nReturn (train, validation)."
            )
    if isinstance(splits[1], Stream) and splits[1].is_endless:
        raise RequestError(
            "The validation data has no end, or none in sight.", "End it with .take(N)."
        )
    return Data(spec, splits[0], splits[1], fingerprint=fingerprint, warnings=warnings)


def _spec(first: Split, surveys: tuple[Survey, ...], trained: DataSpec | None) -> DataSpec:
    inputs, targets = agreed(surveys[0].specs, surveys[-1].specs)
    if isinstance(inputs, dict):
        spec = DataSpec((), named_inputs=inputs)
    else:
        is_other = len(inputs.shape) == 3 and not looks_like_pixels(
            first.inputs, may_be_resized=isinstance(first, Stream)
        )
        spec = DataSpec(inputs.shape, inputs.dtype, has_pixels=not is_other)
    if isinstance(targets, dict):
        return replace(spec, named_targets=targets)
    names: tuple[str, ...] = ()
    may_be_classes = None not in targets.shape and (trained is None or trained.class_names)
    if may_be_classes and all(survey.labels for survey in surveys):
        names = class_names_for({x for each in surveys for x in each.labels or ()}, first.targets)
    if not names:
        return replace(spec, target=targets)
    return replace(spec, class_names=names, was_one_hot=targets.shape not in ((), (1,)))


def _divided(split: Split, fraction: float, has_classes: bool) -> tuple[Split, Split]:
    if isinstance(split, Stream):
        return split, Split(*split.parts) if split.is_endless else split
    if not fraction:
        return split, split
    strata = split.targets if has_classes else np.zeros(len(split))
    kept, held = hold_out(np.arange(len(split)), strata, fraction)
    return split.take(kept.inputs), split.take(held.inputs)


def _fingerprint(splits: tuple[Split, ...]) -> str:
    """Of a stream only its length, since it may draw its examples at random."""
    arrays: list[Any] = []
    for split in splits:
        if isinstance(split, Stream):
            arrays.append(np.array([0 if split.is_endless else len(split)]))
        else:
            arrays += [_hashable(x) for part in split.parts for x in list_arrays(part)]
    return fingerprint_of(*arrays)


def _hashable(array: Array) -> Array:
    if array.dtype != object:
        return array
    digest = hashlib.sha256()
    for text in array.flat:
        digest.update((text if isinstance(text, bytes) else text.encode(errors="replace")) + b"\0")
    return np.frombuffer(digest.digest(), np.uint8)
