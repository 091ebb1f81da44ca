"""Counts and times the steps of a loop that tfrig does not run."""

import itertools
import statistics
import time

# The speed is compared between this many parts of the run, to say how steady it was.
_WINDOWS = 10
_MARK_SECONDS, _MARK_SHARE = 0.01, 0.01


class Clock:
    """Times from the end of one step to the end of the next, so the first is left out."""

    def __init__(self) -> None:
        self.steps = self._timed_steps = 0
        self.first_step_seconds: float | None = None
        self._seconds = self._next_mark = 0.0
        self._last: float | None = None
        self._marks = [(0, 0.0)]

    def tick(self, steps: int = 1) -> None:
        now, last = time.perf_counter(), self._last
        self.steps += steps
        self._last = now
        if last is not None:
            self._timed_steps += steps
            self._seconds += now - last
            if self._seconds >= self._next_mark:
                self._marks.append((self._timed_steps, self._seconds))
                self._next_mark = self._seconds * (1 + _MARK_SHARE) + _MARK_SECONDS

    def skip_next(self) -> None:
        """For a step that compiles."""
        self._last = None

    def skip_until_now(self) -> None:
        self._last = self._last and time.perf_counter()

    def metrics(self) -> dict[str, float]:
        metrics = {}
        if self.first_step_seconds is not None:
            metrics["perf/first_step_seconds"] = self.first_step_seconds
        if self._timed_steps:
            metrics["perf/train_seconds"] = self._seconds
            metrics["perf/steps_per_second"] = self._timed_steps / self._seconds
            ends = {steps * _WINDOWS // self._timed_steps: (steps, t) for steps, t in self._marks}
            pairs = itertools.pairwise(ends.values())
            if len(speeds := [(n - m) / (t - s) for (m, s), (n, t) in pairs if t > s]) > 1:
                metrics["perf/steps_per_second_std"] = statistics.stdev(speeds)
        return metrics


class Steps:
    """A step is the first of these that the script has any of."""

    def __init__(self) -> None:
        self.batches = Clock()  # of Keras's `fit`
        self.updates = Clock()  # calls of a Session or a function in which an optimizer works
        self.gradients = Clock()  # taken eagerly from a tape
        self._repeated = Clock()  # the other call that is made most often

    def offer(self, clock: Clock) -> None:
        if clock.steps > max(self._repeated.steps, 1):
            self._repeated = clock

    @property
    def clock(self) -> Clock:
        clocks = (self.batches, self.updates, self.gradients)
        return next((each for each in clocks if each.steps), self._repeated)

    @property
    def count(self) -> int:
        return self.clock.steps
