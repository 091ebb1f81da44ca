"""The cases in which overhead is all: the regression, a sweep of it, and a mistake."""

import itertools
from pathlib import Path

from tfrig.runs.index import find_run, jobs_of
from tfrig.runs.metrics import read_points
from tfrig.runs.records import Result

from .case import Case
from .commands import Measurement, latest, peer, tfrig

_SEEDS, _SHORT = 12, 5000
_WITH_BUILDING = "seconds with building"


def regression(folder: Path) -> Case:
    def ours(*settings: str) -> Measurement:
        first, *_, last = tfrig(folder, "device=cpu", *settings).steps
        run, result = latest(folder)
        # Written just before the data is made and the model is built.
        began = (run / "session.pbtxt").stat().st_mtime
        ended = max(p.time_ms for p in read_points(run)[0] if p.key == "eval/loss") / 1000
        before = sum(result.metrics[f"perf/{x}_seconds"] for x in ("first_step", "placement"))
        figures = {
            "seconds": before + last.seconds - first.seconds,
            _WITH_BUILDING: ended - began,
            "of them steps": result.metrics["perf/train_seconds"],
        }
        return Measurement(figures, _coefficients(result))

    peers = {
        "Session.run loop": lambda: peer(folder, "regression", "session"),
        "Keras tuned": lambda: peer(folder, "regression", "1000"),
        "Keras": lambda: peer(folder, "regression", "1"),
    }
    # The peers neither evaluate nor save on the way.
    contenders = {"tfrig": ours, "tfrig, no evaluation": lambda: ours("train.eval_every=0")}
    ratios = list(itertools.product(("seconds", _WITH_BUILDING), contenders, peers))
    return Case("Regression, 100,000 steps", {**contenders, **peers}, ratios)


def sweep(folder: Path) -> Case:
    job, seeds = ("device=cpu", f"train.steps={_SHORT}"), f"seed=range({_SEEDS})"

    def together() -> Measurement:
        seconds = tfrig(folder, "-m", seeds, *job).seconds
        results = map(Result.read, jobs_of(find_run("latest", folder)))
        return Measurement({"seconds": seconds}, [x for r in results for x in _coefficients(r)])

    def apart() -> Measurement:
        seconds, proof = 0.0, []
        for seed in range(_SEEDS):
            seconds += tfrig(folder, f"seed={seed}", *job).seconds
            proof += _coefficients(latest(folder)[1])
        return Measurement({"seconds": seconds}, proof)

    peers = {
        "separate commands": apart,
        "one process": lambda: peer(folder, "hydra_sweep", "-m", f"+{seeds}", f"+steps={_SHORT}"),
    }
    ratios = [("seconds", "tfrig", name) for name in peers]
    return Case(f"Sweep of {_SEEDS} small jobs", {"tfrig": together, **peers}, ratios)


def answers(folder: Path) -> Case:
    def timed(argument: str, expect: int) -> Measurement:
        return Measurement({"seconds": tfrig(folder, argument, expect=expect).seconds})

    contenders = {
        "--help": lambda: timed("--help", 0),
        "a mistyped key": lambda: timed("+session.log_device_placemnet=true", 2),
    }
    return Case("Answers that need no TensorFlow", contenders, [])


def _coefficients(result: Result) -> list[float]:
    return [result.summary["coefficients"][term] for term in ("1", "x", "x^2")]
