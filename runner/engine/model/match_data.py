"""Holds other data to what a trained model takes: its kind of input, columns and classes."""

from dataclasses import replace

import numpy as np

from ...contract import Data, DataSpec, Split
from ...data.tables.header import list_names
from ...errors import RequestError, suggest


def matched(data: Data, trained: DataSpec) -> Data:
    """The data, with the model's class numbers. A user's source may ignore `trained_on`."""
    if _describe(data.spec) != _describe(trained):
        raise RequestError(
            f"The model takes {_describe(trained)}, and this data has {_describe(data.spec)}.",
            "Choose other data, with data= and data.path=.",
        )
    if not trained.class_names:
        return data
    number_of = {name: number for number, name in enumerate(trained.class_names)}
    present = [data.spec.class_names[number] for number in np.unique(data.validation.targets)]
    if unknown := [name for name in present if name not in number_of]:
        raise RequestError(
            f"These are not among the training classes: {list_names(unknown)}.",
            suggest(unknown[0], number_of),
        )
    numbers = np.array([number_of.get(name, -1) for name in data.spec.class_names], np.int64)
    train, validation = (
        Split(split.inputs, numbers[split.targets.astype(np.int64)])
        for split in (data.train, data.validation)
    )
    spec = replace(data.spec, class_names=trained.class_names)
    return replace(data, spec=spec, train=train, validation=validation)


def _describe(spec: DataSpec) -> str:
    """All that has to agree. The size of an image need not."""
    if spec.is_image:
        inputs = f"images of {spec.input_shape[-1]} channels"
    elif spec.feature_names:
        inputs = f"the columns {', '.join(spec.feature_names)}"
    else:
        inputs = f"inputs of shape {spec.input_shape}"
    return f"{inputs}, with {'a class' if spec.class_names else 'a number'} to predict"
