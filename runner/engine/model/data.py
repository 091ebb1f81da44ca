"""Holds what a data source returns to the contract, and completes its spec."""

import json
from dataclasses import replace

import numpy as np

from ...contract import STRING, ArraySpec, Data, DataSpec, Split, Stream, list_arrays, map_arrays
from ...data.arrays.describing import dtype_of


def fault_in(data: Data, may_lack_training: bool) -> tuple[str, str] | None:
    """What is wrong with it, and what is wanted instead."""
    for split in (data.train, data.validation):
        if fault := _fault_in_split(split, data):
            return fault
    if not len(data.validation) or not (len(data.train) or may_lack_training):
        return "an empty split", "examples in both"
    if data.prepare and (data.spec.named_inputs or isinstance(data.train, Stream)):
        return "`prepare` with named inputs or a stream", "one array of rows for it"
    return None


def completed(data: Data) -> Data:
    """With class numbers as int64 vectors, and a spec that tells the truth about the arrays."""
    spec, validation = data.spec, data.validation
    if spec.class_names:
        train, validation = (
            split
            if isinstance(split, Stream)
            else replace(split, targets=split.targets.reshape(-1).astype(np.int64))
            for split in (data.train, validation)
        )
        data = replace(data, train=train, validation=validation)
    elif spec.target is None and not spec.named_targets:
        spec = replace(spec, target=_target_of(validation, spec))
    if spec.is_image and data.prepare is None and not _may_be_pixels(data):
        spec = replace(spec, has_pixels=False)
    # As a checkpoint gives it back, so that the two compare equal.
    return replace(data, spec=replace(spec, learnt=json.loads(json.dumps(spec.learnt))))


def _fault_in_split(split: Split, data: Data) -> tuple[str, str] | None:
    spec, arrays = data.spec, [x for part in split.parts for x in list_arrays(part)]
    if split.targets is None or not all(isinstance(each, np.ndarray) for each in arrays):
        return "a Split of something else", "NumPy arrays in it"
    for what, part, named in (
        ("inputs", split.inputs, spec.named_inputs),
        ("targets", split.targets, spec.named_targets),
    ):
        if sorted(names := list(part) if isinstance(part, dict) else []) != sorted(named):
            return f"the named {what} {names}", f"those of its spec, {list(named)}"
    if len(lengths := dict.fromkeys(map(len, arrays))) > 1:
        return "{} inputs with {} targets".format(*lengths), "a target for each input"
    pairs = list_arrays(map_arrays(lambda *pair: pair, spec.inputs, split.inputs))
    for wanted, array in [] if data.prepare else pairs:
        if not fits(array.shape[1:], wanted.shape):
            return f"inputs of shape {array.shape[1:]}", f"its spec's {wanted.shape}"
    if classes := len(spec.class_names):
        if split.targets.size != len(split.targets):
            return f"targets of shape {split.targets.shape[1:]}", "one class number for each input"
        if not np.isin(split.targets, range(classes)).all():
            return "a target that is no class", f"0 to {classes - 1}"
    return None


def fits(shape: tuple[int | None, ...], wanted: tuple[int | None, ...]) -> bool:
    return len(shape) == len(wanted) and all(
        theirs in (None, ours) for ours, theirs in zip(shape, wanted, strict=True)
    )


def _target_of(split: Split, spec: DataSpec) -> ArraySpec | None:
    """None where the spec's default is right."""
    shape, dtype = split.targets.shape[1:], dtype_of(split.targets)
    is_one_number = set(shape) <= {1} and dtype != STRING
    if dtype.startswith("float") or (is_one_number and spec.input_dtype.startswith("float")):
        dtype = spec.target_dtype
    return None if (found := ArraySpec(shape, dtype)) == spec.targets else found


def _may_be_pixels(data: Data) -> bool:
    inputs = data.validation.inputs
    return bool(dtype_of(inputs) != STRING and inputs.min() >= 0 and 1 < inputs.max() <= 255)
