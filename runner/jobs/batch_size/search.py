"""Which batch sizes to try. A trial builds the model anew, so there should be few."""

from collections.abc import Callable
from dataclasses import dataclass

_FIRST = 8
_MOST_GROWTH = 8
_MOST_TRIALS = 12
_CLOSE_ENOUGH = 1.1


@dataclass(frozen=True)
class Trial:
    share: float  # of the memory that may be used; above 1 if the batch does not fit
    examples: int | None = None  # in the training split, if it got so far as to count them


def largest_batch(run_trial: Callable[[int], Trial], smallest: int = 1) -> int | None:
    """A size that was seen to fit. None if not even the smallest does.

    No size is tried that the last two which fitted predict to be too large.
    """
    fitting: list[tuple[int, float]] = []
    ceiling = None  # the smallest size that is too large
    size = max(_FIRST, smallest)
    for _ in range(_MOST_TRIALS):
        trial = run_trial(size)
        if trial.share > 1:
            ceiling = size
        elif trial.examples and size >= trial.examples:
            return max(trial.examples, smallest)
        else:
            fitting.append((size, trial.share))
        if not fitting:
            if size == smallest:
                return None
            size = max(smallest, size // 2)
            continue
        best, size = fitting[-1][0], _next_size(fitting, ceiling)
        if trial.examples and size >= trial.examples:
            size = trial.examples
        elif size <= best * _CLOSE_ENOUGH:
            break
    return fitting[-1][0] if fitting else None


def _next_size(fitting: list[tuple[int, float]], ceiling: int | None) -> int:
    best, share = fitting[-1]
    if len(fitting) == 1:
        size = min(2.0, 1 / share) * best  # as if all the memory grew with the batch
        size = max(size, best * _CLOSE_ENOUGH + 1)
    else:
        before, share_before = fitting[-2]
        slope = (share - share_before) / (best - before)
        size = best * _MOST_GROWTH
        if slope > 0:
            size = min(size, best + 0.98 * (1 - share) / slope)
    if ceiling is not None and size >= ceiling:
        size = (best + ceiling) / 2
    return int(size) - (int(size) % 8 if size > 64 else 0)  # tensor cores like multiples of eight
