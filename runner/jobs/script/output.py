"""What a script prints: which of it is TensorFlow's chatter, and which numbers to record."""

import contextlib
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from ...config.script.section import metric_key
from ...runs.metrics import MetricsLog

# Native code's lines, below the level of a crash. Those of Python's absl name a .py file.
_CHATTER = re.compile(
    r"[IWE]\d{4} [\d:.]+ +\d+ \S+\.(cc|cpp|h):\d+\] |\d{4}-\d\d-\d\d [\d:.]+: [IWE] \S+:\d+\] "
    r"|WARNING: All log messages before absl::InitializeLog"
)
_MORE_CHATTER = re.compile(
    r"\s|Colocation |Root Member|To enable |Op: |Node attrs|Registered kernels|Skipping register"
    r"|See below for details|=== Source Location Trace|\S+\.(cc|h):\d+$"
    r"|\w+: (CPU|GPU|XLA_\w+| )*$|.* \[\[\{\{node "
)
_STYLES = re.compile(r"\x1b\[[\d;]*[A-Za-z]|\x08")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?\b(nan|inf)\b", re.IGNORECASE)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_LONGEST_LINE = 10_000


class ChatterFilter:
    """For standard error, which the script shares with TensorFlow's native code."""

    def __init__(self) -> None:
        self._is_hiding = self._is_mid_line = False

    def shown(self, text: str) -> str:
        kept = []
        for piece in re.findall(r"[^\n]*\n|[^\n]+", text):
            if found := _CHATTER.search(piece):
                self._is_hiding = True
                kept.append(piece[: found.start()])
            elif not (self._is_hiding and (self._is_mid_line or _MORE_CHATTER.match(piece))):
                self._is_hiding = False
                kept.append(piece)
            self._is_mid_line = not piece.endswith("\n")
        return "".join(kept)


class PrintedMetrics:
    """A match's step is its group `step`, or else the count of that pattern's matches."""

    def __init__(self, patterns: Mapping[str, str], log: MetricsLog) -> None:
        self._patterns = {name: re.compile(text) for name, text in patterns.items()}
        self._log = log
        self._unfinished = {False: "", True: ""}
        self._matches: Counter[str] = Counter()
        self._last: dict[str, float] = {}

    def read(self, text: str, *, is_stderr: bool) -> None:
        if self._patterns:
            *lines, rest = re.split(r"[\r\n]", self._unfinished[is_stderr] + text)
            self._unfinished[is_stderr] = rest[:_LONGEST_LINE]
            for line in lines:
                self._read_line(_STYLES.sub("", line[:_LONGEST_LINE]))

    def finish(self) -> dict[str, float]:
        """The last value of each, unless that was not finite."""
        for is_stderr in self._unfinished:
            self.read("\n", is_stderr=is_stderr)
        return {metric_key(name): x for name, x in self._last.items() if math.isfinite(x)}

    def warnings(self) -> Iterator[str]:
        for name, pattern in self._patterns.items():
            if name not in self._last:
                yield f"script.metrics.{name}: no line had a number where {pattern.pattern} looks."
            elif not math.isfinite(self._last[name]):
                yield f"The last value of {metric_key(name)} is not a finite number."

    def _read_line(self, line: str) -> None:
        for name, pattern in self._patterns.items():
            if (match := pattern.search(line)) is None:
                continue
            group = 2 if pattern.groupindex.get("step") == 1 else 1
            if (value := _number_in(match[group])) is not None:
                self._matches[name] += 1
                self._last[name], step = value, self._matches[name]
                with contextlib.suppress(IndexError, TypeError, ValueError, OverflowError):
                    step = int(_number_in(match["step"]))  # type: ignore[arg-type]
                self._log.record(step, {metric_key(name): value})


def _number_in(text: str | None) -> float | None:
    """A loose pattern also catches brackets and commas, as in `[0.25],`. Two numbers are none."""
    bare = re.sub(r"^\W*(np\.\w+|array|tf\.Tensor)\(|, ?(dtype|shape)=.*", "", text or "")
    found = [each[0] for each in _NUMBER.finditer(_THOUSANDS.sub("", bare))]
    return float(found[0]) if len(found) == 1 else None
