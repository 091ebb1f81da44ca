"""The keys that name a source of weights."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from ..errors import RequestError, nearest
from .section import Text

NO_WEIGHTS = "none"
IMAGENET = "imagenet"
# From a name and the working directory to a path. It knows of runs, which a config does not.
WeightsLocator = Callable[[str, Path], Path]


def _source(name: str, info: ValidationInfo) -> str:
    context = info.context or {}
    if context.get("saved"):  # the run has weights of its own by now, and the source may be gone
        return name
    cwd = context.get("cwd", Path.cwd())
    if name == IMAGENET and not Path(cwd, name).exists():
        raise RequestError(f"{name} is no run and no file.", f"Use model.weights={IMAGENET}.")
    locate: WeightsLocator | None = context.get("locate_weights")
    return str(locate(name, cwd)) if locate else name


def _word_or_source(name: str, info: ValidationInfo) -> str:
    if name in (NO_WEIGHTS, IMAGENET):
        return name
    try:
        return _source(name, info)
    except RequestError as error:
        if meant := nearest(name, (NO_WEIGHTS, IMAGENET)):
            raise RequestError(error.cause, f"Did you mean {meant}?") from None
        raise


WeightsSource = Annotated[Text, AfterValidator(_source)]
ModelWeights = Annotated[
    Text,
    BeforeValidator(lambda value: NO_WEIGHTS if value is None else value),
    AfterValidator(_word_or_source),
]
