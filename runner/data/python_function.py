"""`data=python`: whatever a function of the user's returns for `model.fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from ..config.functions import call_source
from ..contract import Data, DataSource, LoadContext
from ..errors import RequestError
from .arrays.assembly import Surveyed, assemble, surveyed
from .arrays.conversion import as_split
from .arrays.datasets import is_stream, stream_of
from .arrays.frames import column_names, with_columns


@dataclass(frozen=True)
class PythonFunction(DataSource):
    source: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    validation_fraction: float = 0.2

    def load(self, context: LoadContext) -> Data:
        returned = call_source("data", self.source, self.arguments)
        is_pair = isinstance(returned, tuple | list) and len(returned) == 2
        given = returned if is_pair and all(map(_is_split, returned)) else (returned, None)
        if not any(each is not None for each in given) or not _is_usable(given[0]):
            raise RequestError(
                f"{self.source} returned {_described(returned)}.",
                "Return (train, validation), or just one. Each is a tf.data.Dataset, (x, y) or "
                "(x, y, sample_weight). For a generator, use tf.data.Dataset.from_generator.",
            )
        frames = (column_names(each[0]) for each in given if _has_inputs(each))
        trained = context.trained_on
        columns = trained.feature_names if trained else next(frames, ())
        train, validation = (
            self._read(each, f"the {name} data of {self.source}", columns, context)
            for each, name in zip(given, ("training", "validation"), strict=True)
        )
        return assemble(train, validation, self.validation_fraction, context, columns)

    def _read(
        self, given: Any, origin: str, columns: Sequence[str], context: LoadContext
    ) -> Surveyed | None:
        if is_stream(given):
            return stream_of(given, origin, context.on_progress)
        if _has_inputs(given):
            given = with_columns(given[0], columns, origin), *given[1:]
        return None if given is None else surveyed(as_split(given, origin), origin)


def _has_inputs(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, tuple | list) and bool(value)


def _is_split(value: object) -> bool:
    return value is None or is_stream(value) or (isinstance(value, tuple) and len(value) in (2, 3))


def _is_usable(value: object) -> bool:
    if not isinstance(value, tuple | list):
        return value is None or is_stream(value)
    is_three_splits = len(value) == 3 and value[2] is not None and all(map(_is_split, value))
    return not (is_three_splits or any(map(is_stream, value)))


def _described(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(type(each).__name__ for each in value[:4])})"
    return "None" if value is None else f"a {type(value).__name__}"
