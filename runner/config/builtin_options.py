"""The keys of the built-in models and data sources, which can be checked without TensorFlow."""

import codecs
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat

from ..errors import RequestError
from .section import BelowOne, ExistingFile, ExistingFolder, Section, Text
from .weights import NO_WEIGHTS, ModelWeights

MAX_IMAGE_SIZE = 4096


def _known_encoding(name: str) -> str:
    try:
        codecs.lookup(name)
    except LookupError:
        raise RequestError(f"{name} is not an encoding.", "Try utf-8, gbk or cp1252.") from None
    return name


def as_list(value: object) -> object:
    """Lets one name stand for a list of it."""
    return [value] if isinstance(value, str | int) else value


ImageSize = Annotated[int, Field(ge=8, le=MAX_IMAGE_SIZE)]
Augment = bool | Literal["rotate"]
Names = Annotated[list[Text], BeforeValidator(as_list), Field(min_length=1)]


class RegressionOptions(Section):
    degree: int = Field(ge=1)


class ClassifierOptions(Section):
    weights: ModelWeights = NO_WEIGHTS
    weight_decay: NonNegativeFloat
    label_smoothing: BelowOne
    batch_norm_momentum: BelowOne


class InceptionOptions(ClassifierOptions):
    dropout: BelowOne
    auxiliary_weight: NonNegativeFloat


class DataOptions(Section):
    validation_fraction: BelowOne


class QuadraticOptions(DataOptions):
    examples: int = Field(ge=2, le=100_000_000)
    noise: NonNegativeFloat


class DigitsOptions(DataOptions):
    image_size: ImageSize


class ImageFolderOptions(DataOptions):
    path: ExistingFolder
    image_size: ImageSize | None
    augment: Augment
    skip_damaged: bool


class TfRecordOptions(DataOptions):
    path: ExistingFolder
    image_size: ImageSize | None
    augment: Augment
    labels_offset: int | None
    train_split: Text
    validation_split: Text | None


class CsvOptions(DataOptions):
    path: ExistingFile
    target: Text
    features: Names | None
    decimal: Literal["comma", "point"] | None
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None


OPTIONS_BY_TARGET: dict[str, type[Section]] = {
    "tfrig.models.regression.Regression": RegressionOptions,
    "tfrig.models.inception_v3.InceptionV3": InceptionOptions,
    "tfrig.models.resnet.ResNet18": ClassifierOptions,
    "tfrig.models.resnet.ResNet50": ClassifierOptions,
    "tfrig.data.quadratic.Quadratic": QuadraticOptions,
    "tfrig.data.digits.Digits": DigitsOptions,
    "tfrig.data.image_folder.ImageFolder": ImageFolderOptions,
    "tfrig.data.tfrecord.TfRecord": TfRecordOptions,
    "tfrig.data.csv_file.CsvFile": CsvOptions,
}
