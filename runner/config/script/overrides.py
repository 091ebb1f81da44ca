"""A script's command line: its shorthands, and the keys that do and do not go with a script."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from ...errors import RequestError, RequestErrors
from ..groups import built_in_options
from ..overrides import split_override
from .section import TRAINING_SECTIONS

_TRAINING_KEYS = (*TRAINING_SECTIONS, "device.pin", "device.wait_seconds", "tracking.log_model")
_SWEEP_FUNCTION = re.compile(r"(choice|range|interval|tag|sort|shuffle|int|float)\(.*\)")
_NO_SCRIPT: dict[str, Any] = {"path": None, "args": [], "flags": {}, "metrics": {}, "api": "auto"}


def split_at_dashes(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """tfrig's own words, and the script's, which follow `--`."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return list(arguments[:end]), list(arguments[end + 1 :])


def is_script(word: str) -> bool:
    return word.endswith(".py") and not re.match(r"[+~]*[\w.@/-]+=|-", word)


def args_override(words: Sequence[str]) -> str:
    return f"script.args=[{','.join(map(_quoted, words))}]"


def expand_script_words(typed: Sequence[str], *, sweeping: bool) -> list[str]:
    """Overrides by which each value reaches the script as it was typed: 007 is not 7."""
    if len(scripts := list(filter(is_script, typed))) > 1:
        raise RequestError(
            f"{' and '.join(scripts)} are {len(scripts)} scripts, and a job runs one.",
            f"Put a script's own arguments after --, or sweep: -m {','.join(scripts)}",
        )
    words = [f"script.path={word}" if is_script(word) else word for word in typed]
    return [_expanded(word, sweeping) for word in words]


def chosen_script(values: Mapping[str, Any], overrides: Sequence[str]) -> Any:
    """The `script` section, or None for a run that has no script."""
    section = values.get("script")
    if not isinstance(section, Mapping):
        return section
    if section.get("path") is not None:
        refuse_training_keys(overrides)
        return section
    if section != _NO_SCRIPT:
        raise RequestError(
            "script.* and the words after -- are for a script, and none is named.",
            "Name its file: tfrig train.py -- --epochs 3",
        )
    return None


def refuse_training_keys(overrides: Sequence[str]) -> None:
    errors = []
    for _, key, value in map(split_override, overrides):
        is_recipe = key == "experiment" and value in built_in_options("experiment")
        if is_recipe and value == "tune_speed":
            errors.append(untunable_script())
        elif is_recipe or any(f"{key}.".startswith(f"{each}.") for each in _TRAINING_KEYS):
            flag = f"script.flags.{key.rpartition('.')[2]}={value}"
            errors.append(
                RequestError(
                    f"{key} means nothing for a script, which builds and trains its own model.",
                    f"Leave it out. If the script has a flag for it, pass that, as in {flag}",
                )
            )
    if errors:
        raise RequestErrors(errors)


def untunable_script() -> RequestError:
    return RequestError(
        "A script cannot be tuned for speed: it runs its own loop, so tfrig can neither cut it "
        "short nor set its batch size.",
        "Make it short with a flag of its own, and sweep: -m device=cpu,gpu0 "
        "session.jit=false,true session.precision=float32,mixed",
    )


def session_keys_set(session: Mapping[str, Any], overrides: Sequence[str]) -> set[str]:
    """Those that were typed, or that a preset or a file changed. They win over a script's own."""
    defaults = yaml.safe_load(built_in_options("session")["default"].read_text(encoding="utf-8"))
    typed = {split_override(each)[1] for each in overrides}
    return {k for k, value in session.items() if value != defaults[k] or f"session.{k}" in typed}


def _expanded(word: str, sweeping: bool) -> str:
    prefix, key, value = split_override(word)
    if value is None or prefix == "~":
        return word
    if key.startswith("script.metrics."):  # never a sweep: commas are part of patterns
        return f"++{key.replace('/', '.')}={value if _is_quoted(value) else _quoted(value)}"
    if key != "script.path" and not key.startswith("script.flags."):
        return word
    if not sweeping:
        value = _as_typed(value)
    elif not (_SWEEP_FUNCTION.fullmatch(value) or _is_quoted(value)):
        value = ",".join(map(_as_typed, value.split(",")))
    return f"{'' if key == 'script.path' else '++'}{key}={value}"


def _as_typed(value: str) -> str:
    """In quotes only where Hydra would otherwise change it."""
    if value == "null" or _is_quoted(value):
        return value
    parsed = _parsed(value)
    return (
        value if isinstance(parsed, str | int | float) and str(parsed) == value else _quoted(value)
    )


def _is_quoted(value: str) -> bool:
    return value.startswith(("'", '"')) and _parsed(value) is not None


def _parsed(value: str) -> object:
    try:
        return OverridesParser.create().parse_override(f"key={value}").value()
    except HydraException:
        return None


def _quoted(text: str) -> str:
    not_interpolated = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    return QuotedString(not_interpolated, Quote.single).with_quotes()
