"""Hydra's `~key`. A key that tfrig cannot do without goes back to its built-in default."""

from collections.abc import Iterable, Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf, open_dict

from .groups import GROUPS, built_in_options
from .overrides import split_override

_ABSENT = object()


def deleted_keys(overrides: Iterable[str]) -> list[str]:
    return [key for prefix, key, _ in map(split_override, overrides) if prefix == "~"]


def as_assignment(override: str, composed: DictConfig) -> str:
    """The same in other words, where Hydra would refuse a deletion or leave a section out."""
    prefix, key, _ = split_override(override)
    if prefix != "~":
        return override
    if key in GROUPS:
        entries = _content(_main_file())["defaults"]
        option = next(entry[key] for entry in entries if isinstance(entry, dict) and key in entry)
        return f"{key}={option}" if option else override
    is_null = _lookup(OmegaConf.to_container(composed), key) is None
    return f"{key}=null" if is_null else override


def restore_defaults(config: DictConfig, keys: Iterable[str]) -> None:
    """Of these deleted keys, puts back those that have a built-in default."""
    for key in keys:
        for defaults in _defaults_for(key.partition(".")[0], config):
            if (value := _lookup(defaults, key)) is not _ABSENT:
                with open_dict(config):
                    OmegaConf.update(config, key, value, merge=False, force_add=True)
                break


def _defaults_for(section: str, config: DictConfig) -> Iterator[dict[str, Any]]:
    """conf/config.yaml, then the built-in option that the section is an instance of."""
    yield _content(_main_file())
    if section not in GROUPS or section not in config:
        return
    for file in built_in_options(section).values():
        content = _content(file)
        values = content.get(section, content)
        is_same_kind = all(values.get(x) == config[section].get(x) for x in ("_target_", "name"))
        if is_same_kind and "defaults" not in values:  # presets only vary another option
            yield {section: values}


def _lookup(values: object, key: str) -> object:
    for name in key.split("."):
        values = values.get(name, _ABSENT) if isinstance(values, dict) else _ABSENT
    return values


def _main_file() -> Traversable:
    return resources.files("tfrig.conf") / "config.yaml"


def _content(file: Traversable) -> dict[str, Any]:
    return dict(yaml.safe_load(file.read_text(encoding="utf-8")))
