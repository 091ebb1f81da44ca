"""Released helpers that have no successor."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from ..cli.commands._trained import run_with_status
from ..config.composer import resolve_config
from ..config.schema import Config
from ..config.validation import validate_values
from ..jobs import tasks
from ..runs.weights import locate_weights

TRAIN = tasks.TRAIN.target


def check(
    composed: DictConfig, overrides: Sequence[str], cwd: Path, config_dirs: Sequence[Path] = ()
) -> Config:
    return resolve_config(composed, overrides, cwd, config_dirs, locate_weights)


def validate(values: Mapping[str, Any], cwd: Path, *, saved: bool = False) -> Config:
    return validate_values(values, cwd, saved=saved, locate_weights=locate_weights)


def errand(
    target: str, config: Config, command: list[str], arguments: Mapping[str, Any]
) -> dict[str, Any]:
    task = tasks.Task[Mapping[str, Any], dict[str, Any]](target)
    return run_with_status(task, arguments, config, command)
