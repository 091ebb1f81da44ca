"""What varied between runs, in as few settings as tell them apart."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from .runs import ComparedRun

Item = TypeVar("Item")
Settings = dict[str, Any]


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups: defaultdict[Hashable, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def config_without(run: ComparedRun, *prefixes: str) -> Hashable:
    """Equal for runs that differ only in keys with these prefixes."""
    kept = {(k, repr(value)) for k, value in run.config.items() if not k.startswith(prefixes)}
    return run.kind, frozenset(kept)


def varied_settings(runs: Sequence[ComparedRun]) -> list[Settings]:
    """For each run. An option such as session=fast stands for all the keys that it changes."""
    settings = [_every_setting(each) for each in runs]
    readable = [run for run, each in zip(settings, runs, strict=True) if each.config]
    typed = [key for each in runs for key in each.typed_keys]
    always = ["kind", "of", "device", *typed, "seed"]
    options = [group for each in runs for group in ("experiment", "model", *each.choices)]
    shown: list[str] = []
    for key in dict.fromkeys([*always, *options, *(key for run in settings for key in run)]):
        causes = [] if key in always else [each for each in shown if _can_change(each, key)]
        if _distinct(readable, [*causes, key]) > _distinct(readable, causes):
            shown.append(key)
    return [{key: run[key] for key in shown if key in run} for run in settings]


def as_overrides(settings: Settings) -> str:
    return " ".join(f"{key}={as_typed(value)}" for key, value in settings.items())


def as_typed(value: object) -> str:
    """On one line, and with no more digits than a reader can use."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.4g}" if len(repr(value)) > 10 else repr(value)
        case list():
            return f"[{','.join(map(as_typed, value))}]"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def _every_setting(run: ComparedRun) -> Settings:
    settings = {"kind": run.kind, **run.choices, **run.config}
    # The config, not the option first chosen, since a resume may have changed the device.
    if name := settings.pop("device.name", None):
        settings["device"] = name.replace(":", "")
    return settings


def _can_change(cause: str, key: str) -> bool:
    if cause.startswith("session"):
        return key.startswith("session.")
    return not cause.startswith(("seed", "device"))


def _distinct(runs: Sequence[Settings], keys: Sequence[str]) -> int:
    return len({tuple(repr(run.get(key)) for key in keys) for run in runs})
