"""What it costs a script to be watched: the same file under tfrig and under plain Python."""

import json
import sys
from pathlib import Path

from .case import Case
from .commands import ROOT, Finished, Measurement, tfrig, watch

_SCRIPT = str(ROOT / "benchmarks" / "peers" / "watched.py")


def keras_fit(folder: Path) -> Case:
    return _case("A script's Keras fit, 8,000 tiny steps", folder, "fit")


def session_run(folder: Path) -> Case:
    return _case("A script's 32,000 tiny Session.run calls", folder, "session")


def _case(title: str, folder: Path, loop: str) -> Case:
    plain = ["env", "CUDA_VISIBLE_DEVICES=-1", sys.executable, _SCRIPT, loop]
    contenders = {
        "watched": lambda: _measured(tfrig(folder, _SCRIPT, "device=cpu", "--", loop)),
        "plain": lambda: _measured(watch(plain, folder)),
    }
    ratios = [(figure, "watched", "plain") for figure in ("CPU seconds", "fastest part")]
    return Case(title, contenders, ratios, tolerance=0)


def _measured(finished: Finished) -> Measurement:
    return Measurement(**next(json.loads(x) for x in finished.lines if x.startswith('{"figures"')))
