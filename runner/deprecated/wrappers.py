"""Released helpers that have no successor."""

import codecs
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from omegaconf import DictConfig

from ..cli.commands._trained import run_with_status
from ..config.composer import resolve_config
from ..config.schema import Config
from ..config.validation import validate_values
from ..data.tables.delimited import delimited_grid
from ..data.tables.sheet import Sheet, gather
from ..data.tables.workbook import workbook_grid
from ..jobs import tasks
from ..jobs.job import Job
from ..launch import pool_launcher
from ..launch.hydra_task import HydraTask
from ..runs.weights import locate_weights
from ..text import decode_text, encodings_with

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


def prepare_job(task: HydraTask, config: DictConfig, loader: object) -> Job:
    return pool_launcher.prepare_job(task, config)


class Charset(NamedTuple):
    name: str
    is_doubtful: bool = False


def detect_charset(data: bytes, chosen: str | None, wanted_names: Sequence[str]) -> Charset:
    text = decode_text(data, chosen, encodings_with(wanted_names, data))
    name = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else text.encoding
    return Charset(name, text.is_guessed)


def read_delimited(data: bytes, wanted: Sequence[str], encoding: str | None) -> Sheet:
    grid = delimited_grid(data, wanted, encoding)
    return gather(grid.rows, wanted, grid.delimiter)


def read_workbook(data: bytes, wanted: Sequence[str]) -> Sheet:
    return gather(workbook_grid(data, wanted, None).rows, wanted, None)
