"""The keys of a run of someone's own script. conf/config.yaml explains each."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from ...errors import RequestError
from ..builtin_options import as_list
from ..section import Section, Text, absolute, existing

# What tfrig's own training loop reads, and a script decides for itself.
TRAINING_SECTIONS = ("seed", "code_folders", "model", "data", "optimizer", "schedule", "train")
_SPLITS = ("eval", "test", "train")
_SPLIT_PREFIXES = {"val": "eval", "valid": "eval", "validation": "eval"} | {x: x for x in _SPLITS}


def metric_key(name: str, split: str = "train") -> str:
    """`loss` is `train/loss`, and `val_loss` is `eval/loss`."""
    prefix, *rest = re.split("[_/]", name, maxsplit=1)
    if any(rest) and prefix.lower() in _SPLIT_PREFIXES:
        return f"{_SPLIT_PREFIXES[prefix.lower()]}/{rest[0]}"
    return f"{split}/{name}"


def objective_among(objective: str, metrics: Collection[str]) -> str:
    """Many scripts have no validation, and are judged by their test or their training."""
    name = objective.removeprefix("eval/")
    return next((key for x in _SPLITS if (key := f"{x}/{name}") in metrics), objective)


def _script_file(text: str, info: ValidationInfo) -> str:
    if os.name == "nt":
        raise RequestError("Scripts cannot be run on native Windows.", "Use WSL 2.")
    path = absolute(text, info)
    if not (info.context or {}).get("saved") and existing(path).is_dir():
        raise RequestError(f"{path} is a folder.", "Name the script's .py file.")
    return str(path)


def _pattern(text: str) -> str:
    try:
        pattern = re.compile(text)
    except re.error as error:
        raise RequestError(
            f"{text} is not a regular expression: {error}.", "Put it in single quotes."
        ) from None
    if pattern.groups - ("step" in pattern.groupindex) != 1:
        raise RequestError(
            f"{text} needs one group, around the number.",
            r"Write it like 'loss = (\S+)'. (?P<step>\d+) may mark the step, "
            "and (?:...) groups anything else.",
        )
    return text


def _joined_by(separator: str) -> BeforeValidator:
    """Hydra reads the dots in a name as nesting."""

    def flat(values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        leaves: dict[str, Any] = {}
        for key, value in values.items():
            if isinstance(value, Mapping):
                leaves |= {f"{key}{separator}{k}": leaf for k, leaf in flat(value).items()}
            else:
                leaves[str(key)] = value
        return leaves

    return BeforeValidator(flat)


class ScriptConfig(Section):
    path: Annotated[Text, AfterValidator(_script_file)]
    args: Annotated[list[str], BeforeValidator(as_list)]
    flags: Annotated[dict[str, bool | int | float | str | None], _joined_by(".")]
    metrics: Annotated[dict[str, Annotated[str, AfterValidator(_pattern)]], _joined_by("/")]
    api: Literal["auto", "v1", "v2"]

    @property
    def file(self) -> Path:
        return Path(self.path)

    @property
    def arguments(self) -> list[str]:
        """The flags come last, since parsers let the last of two win."""
        flags = [f"--{name}={value}" for name, value in self.flags.items() if value is not None]
        return [*self.args, *flags]
