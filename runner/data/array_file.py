"""`data=arrays`: the examples of an .npz file."""

from dataclasses import dataclass
from pathlib import Path

from ..contract import Data, DataSource, LoadContext
from ..errors import RequestError
from ..phrases import first_few
from .arrays.assembly import Surveyed, assemble, surveyed
from .arrays.conversion import as_split
from .arrays.files import by_split, read_arrays


@dataclass(frozen=True)
class ArrayFile(DataSource):
    path: str
    validation_fraction: float = 0.2

    def load(self, context: LoadContext) -> Data:
        arrays = read_arrays(Path(self.path))
        splits = by_split(arrays)
        is_ambiguous = "" in splits and "train" in splits
        if not splits or is_ambiguous or any({"x", "y"} - set(parts) for parts in splits.values()):
            raise RequestError(
                f"{self.path} holds {first_few(list(arrays), 8) or 'nothing'}.",
                "Save either x and y, or x_train and y_train with x_val and y_val (or x_test and "
                "y_test): numpy.savez(FILE, x=..., y=...).",
            )

        def first_of(*names: str) -> Surveyed | None:
            for name in filter(splits.__contains__, names):
                parts, origin = splits[name], f"the {name} data in " * bool(name) + self.path
                given = parts["x"], parts["y"], parts.get("sample_weight")
                return surveyed(as_split(given, origin), origin)
            return None

        train, validation = first_of("train", ""), first_of("val", "test")
        data = assemble(train, validation, self.validation_fraction, context)
        if "val" in splits and "test" in splits:
            data.notices.append("x_val is the validation data, and x_test is left unused.")
        return data
