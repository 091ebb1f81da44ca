"""The flags of TF-Slim's two classifier scripts, and a reader for absl's spellings of them."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import RequestError, RequestErrors, nearest

TRAIN_SCRIPT, EVAL_SCRIPT = "train_image_classifier.py", "eval_image_classifier.py"

_CHOICES = {
    "optimizer": ("adadelta", "adagrad", "adam", "ftrl", "momentum", "sgd", "rmsprop"),
    "learning_rate_decay_type": ("exponential", "fixed", "polynomial"),
}

# Each flag's default. A bare type stands for a flag of that type that is unset by default.
_SHARED: dict[str, Any] = {
    "master": str,
    "num_preprocessing_threads": 4,
    "dataset_name": "imagenet",
    "dataset_dir": str,
    "labels_offset": 0,
    "model_name": "inception_v3",
    "preprocessing_name": str,
    "moving_average_decay": float,
    "checkpoint_path": str,
    "use_grayscale": False,
    # These come with absl itself.
    "alsologtostderr": False,
    "logtostderr": False,
    "verbosity": str,
}
_TRAIN: dict[str, Any] = {
    "train_dir": str,
    "num_clones": 1,
    "clone_on_cpu": False,
    "worker_replicas": 1,
    "num_ps_tasks": 0,
    "task": 0,
    "sync_replicas": False,
    "replicas_to_aggregate": 1,
    "num_readers": 4,
    "log_every_n_steps": 10,
    "save_summaries_secs": 600,
    "save_interval_secs": 600,
    "weight_decay": 0.00004,
    "label_smoothing": 0.0,
    "optimizer": "rmsprop",
    "adadelta_rho": 0.95,
    "adagrad_initial_accumulator_value": 0.1,
    "adam_beta1": 0.9,
    "adam_beta2": 0.999,
    "opt_epsilon": 1.0,
    "ftrl_learning_rate_power": -0.5,
    "ftrl_initial_accumulator_value": 0.1,
    "ftrl_l1": 0.0,
    "ftrl_l2": 0.0,
    "momentum": 0.9,
    "rmsprop_momentum": 0.9,
    "rmsprop_decay": 0.9,
    "learning_rate_decay_type": "exponential",
    "learning_rate": 0.01,
    "end_learning_rate": 0.0001,
    "learning_rate_decay_factor": 0.94,
    "num_epochs_per_decay": 2.0,
    "warmup_epochs": 0.0,
    "dataset_split_name": "train",
    "batch_size": 32,
    "train_image_size": int,
    "max_number_of_steps": int,
    "checkpoint_exclude_scopes": str,
    "trainable_scopes": str,
    "ignore_missing_vars": False,
    "quantize_delay": -1,
}
_EVAL: dict[str, Any] = {
    "batch_size": 100,
    "max_num_batches": int,
    "eval_dir": str,
    "dataset_split_name": "test",
    "eval_image_size": int,
    "quantize": False,
}
FLAGS = {TRAIN_SCRIPT: _SHARED | _TRAIN, EVAL_SCRIPT: _SHARED | _EVAL}

_ANY_FLAG = FLAGS[EVAL_SCRIPT] | FLAGS[TRAIN_SCRIPT]
_SWITCHES = {name for name, default in _ANY_FLAG.items() if isinstance(default, bool)}
_TRUTH = dict.fromkeys(("true", "t", "1"), True) | dict.fromkeys(("false", "f", "0"), False)
_FLAG = re.compile(r"--?([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)
_LINE_CONTINUATIONS = ("\\", "^", "`")


@dataclass(frozen=True)
class SlimCommand:
    script: str
    given: dict[str, Any]
    environment: list[str]  # such as CUDA_VISIBLE_DEVICES=1, from before the script's name

    def __getitem__(self, flag: str) -> Any:
        return self.given.get(flag, self.default(flag))

    def default(self, flag: str) -> Any:
        default = FLAGS[self.script][flag]
        return None if isinstance(default, type) else default


def read_slim_command(arguments: Sequence[str]) -> SlimCommand:
    """Raises every mistake at once. Of a repeated flag the last counts, as in absl."""
    words = _words(arguments)
    start = next((n for n, word in enumerate(words) if _starts_flags(word)), len(words))
    program = [word for word in words[:start] if "=" not in word]
    errors: list[RequestError] = []
    texts = dict(_pairs(words[start:], errors))
    script = _script(program, texts)
    given = {}
    for flag, text in texts.items():
        try:
            given[flag] = _value(script, flag, text)
        except RequestError as error:
            errors.append(error)
    environment = [word for word in words[:start] if "=" in word]
    for word in environment:
        if word.partition("=")[0] in _ANY_FLAG:
            errors.append(RequestError(f"{word} has no dashes.", f"Write --{word}"))
    if errors:
        raise RequestErrors(errors)
    return SlimCommand(script, given, environment)


def _starts_flags(word: str) -> bool:
    return word.startswith("-") and word not in ("-u", "-O")  # those are Python's


def _words(arguments: Sequence[str]) -> list[str]:
    """A whole command in one pair of quotes is split. Backslashes are kept, for Windows paths."""
    if len(arguments) == 1 and re.search(r"\s-", arguments[0]):
        reader = shlex.shlex(arguments[0], posix=True)
        reader.whitespace_split, reader.escape, reader.commenters = True, "", ""
        try:
            arguments = list(reader)
        except ValueError:
            raise RequestError("A quotation mark is not closed.", "Close it.") from None
    # Several lines pasted as one leave "\ --flag", which a shell passes with its space.
    words = [word.lstrip() if word.lstrip().startswith("--") else word for word in arguments]
    return [word for word in words if word != "--" and word.strip() not in _LINE_CONTINUATIONS]


def _pairs(words: list[str], errors: list[RequestError]) -> Iterator[tuple[str, str | None]]:
    while words:
        if not (match := _FLAG.fullmatch(word := words.pop(0))):
            if word.strip():
                remedy = "Write --name=value, and put a value that holds spaces in quotes."
                errors.append(RequestError(f"{word} is neither a flag nor a flag's value.", remedy))
            continue
        flag, text = match.groups()
        if text is None and flag.startswith("no") and flag[2:] in _SWITCHES:
            flag, text = flag[2:], "false"
        elif text is None and flag in _SWITCHES:
            text = words.pop(0) if words and words[0].lower() in _TRUTH else "true"
        elif text is None and words and not words[0].startswith("--"):
            text = words.pop(0)
        yield flag, text


def _script(program: Sequence[str], texts: dict[str, str | None]) -> str:
    """By its name, or else by the flags that only one of the two has."""
    name = re.split(r"[/\\]", program[-1])[-1] if program else ""
    if name.startswith(("train", "eval")):
        return TRAIN_SCRIPT if name.startswith("train") else EVAL_SCRIPT
    if name and not name.startswith("py"):
        raise RequestError(
            f"{name} is not one of TF-Slim's two classifier scripts.",
            f"Give the flags of {TRAIN_SCRIPT} or {EVAL_SCRIPT}. To export, use `tfrig export`.",
        )
    if texts.keys() & (_TRAIN.keys() - _EVAL.keys()):
        return TRAIN_SCRIPT
    names_held_out_data = texts.get("dataset_split_name") in ("validation", "val", "test")
    is_evaluation = names_held_out_data or texts.keys() & (_EVAL.keys() - _TRAIN.keys())
    return EVAL_SCRIPT if is_evaluation else TRAIN_SCRIPT


def _value(script: str, flag: str, text: str | None) -> Any:
    if flag not in FLAGS[script]:
        raise _unknown(script, flag)
    if text is None:
        raise RequestError(f"--{flag} has no value.", f"Write --{flag}=VALUE.")
    default = FLAGS[script][flag]
    if isinstance(default, type) and text in ("", "None"):
        return None
    if flag in _CHOICES and text not in _CHOICES[flag]:
        remedy = f"Choose from: {', '.join(_CHOICES[flag])}."
        raise RequestError(f"--{flag}={text} is not one that TF-Slim knows.", remedy)
    kind = default if isinstance(default, type) else type(default)
    try:
        return _TRUTH[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise RequestError(f"--{flag}={text} is not allowed.", f"It should be {wanted}.") from None


def _unknown(script: str, flag: str) -> RequestError:
    if flag in _ANY_FLAG:
        other = EVAL_SCRIPT if script == TRAIN_SCRIPT else TRAIN_SCRIPT
        remedy = f"It belongs to {other}: translate one command at a time."
    elif meant := nearest(flag, FLAGS[script]):
        remedy = f"Did you mean --{meant}?"
    else:
        remedy = "If your copy of the script added it, leave it out."
    return RequestError(f"--{flag} is not a flag of {script}.", remedy)
