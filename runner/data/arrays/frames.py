"""Data frames as inputs. Their columns go by name, so that another order gives the same answer."""

from collections.abc import Sequence
from typing import Any

from ...errors import RequestError
from ...phrases import first_few


def column_names(inputs: object) -> tuple[str, ...]:
    """Empty unless it is a data frame whose columns each have a name of their own."""
    names = tuple(getattr(inputs, "columns", ()))
    are_names = all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return tuple(map(str, names)) if are_names else ()


def with_columns(inputs: Any, names: Sequence[str], what: str) -> Any:
    """Just these columns, in this order. Inputs without names stay as they are."""
    if not (names and (present := column_names(inputs))):
        return inputs
    if lacking := [name for name in names if name not in present]:
        raise RequestError(
            f"These columns are missing from {what}: {first_few(lacking, 8)}.",
            "Give the columns of the training data, in any order.",
        )
    return inputs[list(names)]
