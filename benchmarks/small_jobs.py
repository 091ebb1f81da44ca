"""The cases in which overhead is all: the regression, a sweep of it, and a mistake."""

import itertools
from pathlib import Path

from tfrig.runs.index import find_run, jobs_of
from tfrig.runs.metrics import read_points
from tfrig.runs.records import Result

from .case import Case
from .commands import Measurement, latest, peer, tfrig

_SEEDS, _MANY, _SHORT = 12, 100, 5000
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

    def in_one_process() -> Measurement:
        return peer(folder, "hydra_sweep", "-m", f"+{seeds}", f"+steps={_SHORT}")

    peer(folder, "hydra_sweep", "+seed=0", "+steps=1")  # creates its store, as ours has been
    contenders = {"tfrig": together, "one process": in_one_process}
    return Case(f"Sweep of {_SEEDS} small jobs", contenders, [("seconds", "tfrig", "one process")])


def long_sweep(folder: Path) -> Case:
    def start() -> Measurement:
        arguments = "-m", f"seed=range({_MANY})", "device=cpu", f"train.steps={_SHORT}"
        lines = tfrig(folder, *arguments, until="#0 step 1/").seconds_at
        started = next(seconds for line, seconds in lines.items() if " starting; " in line)
        figures = {"first line": min(lines.values()), "first job": started}
        figures["first step"] = next(x for line, x in lines.items() if "#0 step 1/" in line)
        return Measurement({f"seconds to the {name}": x for name, x in figures.items()})

    return Case(f"The start of a sweep of {_MANY}", {"tfrig": start}, [])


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
