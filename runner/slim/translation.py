"""A tfrig command in the making, with an account of what became of each of TF-Slim's flags."""

import re
from dataclasses import dataclass, field
from typing import Literal

from hydra.core.override_parser.types import Quote, QuotedString

from .flags import SlimCommand

Fate = Literal["translated", "not needed", "unsupported"]

_NO_SERVERS = "there are no parameter servers; for several machines, set TF_CONFIG"
_OWN_THREADS = "the input pipeline uses a thread for each core"
_LOGGING = "TensorFlow's messages go to run.log"
_NOT_NEEDED = {
    "num_readers": _OWN_THREADS,
    "num_preprocessing_threads": _OWN_THREADS,
    "dataset_name": "the shards and the label file describe the data",
    "save_summaries_secs": "metrics go to MLflow at every logged step; see `tfrig ui`",
    "eval_dir": "an evaluation gets a folder under outputs/, and a run in MLflow",
    **dict.fromkeys(("alsologtostderr", "logtostderr", "verbosity"), _LOGGING),
}
# These are harmless at their defaults.
_UNSUPPORTED = {
    **dict.fromkeys(("master", "worker_replicas", "num_ps_tasks", "task"), _NO_SERVERS),
    **dict.fromkeys(("sync_replicas", "replicas_to_aggregate"), _NO_SERVERS),
    **dict.fromkeys(("quantize", "quantize_delay"), "there is no quantization-aware training"),
    "use_grayscale": "images are always read as RGB",
    "warmup_epochs": "add schedule.warmup_steps=N, with N = epochs × images ÷ batch size",
    "ignore_missing_vars": "loading is strict; list what is missing in train.exclude_scopes",
    "max_num_batches": "every example is evaluated, once",
}


@dataclass
class Translation:
    slim: SlimCommand
    words: list[str] = field(default_factory=list)  # before the overrides
    overrides: dict[str, str] = field(default_factory=dict)
    fates: dict[str, tuple[Fate, str]] = field(default_factory=dict)
    differences: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for flag, reason in _NOT_NEEDED.items():
            self.skip(flag, reason)
        for flag in _UNSUPPORTED.keys() & self.slim.given.keys():
            if self.slim[flag] == self.slim.default(flag):
                self.skip(flag, "at this value it does nothing")
            else:
                self.refuse(flag, _UNSUPPORTED[flag])

    @property
    def arguments(self) -> list[str]:
        return [*self.words, *(f"{key}={value}" for key, value in self.overrides.items())]

    def carry(self, flag: str, key: str, value: object = None, remark: str = "") -> None:
        """Sets `key` to `value`, or else to the flag's own. An unset flag sets nothing."""
        if (value := self.slim[flag] if value is None else value) is None:
            self.skip(flag, "it is unset")
            return
        self.overrides[key] = str(value)
        self.fates[flag] = "translated", f"{key}={value}" + (f" ({remark})" if remark else "")

    def skip(self, flag: str, reason: str) -> None:
        self.fates[flag] = "not needed", reason

    def refuse(self, flag: str, reason: str) -> None:
        self.fates[flag] = "unsupported", reason


def path_text(path: str | None) -> str | None:
    """So that Hydra reads neither a null, a quotation nor an interpolation in it."""
    if path is None:
        return None
    is_special = path in ("null", "???") or path.startswith(("'", '"'))
    return ("./" * is_special + path).replace("${", r"\${")


def name_text(name: str) -> str:
    """So that Hydra reads a name such as 007 as text."""
    if re.fullmatch(r"(?!(null|true|false|inf|nan)$)[a-z][\w-]*", name, re.ASCII | re.IGNORECASE):
        return name
    return QuotedString(name.replace("${", r"\${"), Quote.single).with_quotes()
