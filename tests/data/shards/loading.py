"""Loads shards that a test wrote."""

import numpy as np
import pytest

from tests.slim_files import COLOURS
from tfrig.contract import DataSpec, LoadContext
from tfrig.data.tfrecord import TfRecord
from tfrig.errors import RequestError


def load(folder, trained_on=None, **options):
    spec = trained_on and DataSpec((12, 12, 3), class_names=trained_on)
    return TfRecord(str(folder), **options).load(LoadContext(image_size=8, trained_on=spec))


def refusal(folder, **options):
    with pytest.raises(RequestError) as caught:
        load(folder, **options)
    return str(caught.value)


def assert_names_fit_pixels(data):
    """Reads backwards, as only random access can."""
    for split in (data.train, data.validation):
        for row, target in zip(split.inputs[::-1], split.targets[::-1], strict=True):
            colour = COLOURS[np.mean(data.prepare(row, None), axis=(0, 1)).argmax()]
            assert data.spec.class_names[target].lower() == colour
