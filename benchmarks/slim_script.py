"""tfrig's InceptionV3 against TF-Slim's train_image_classifier.py, both in float32.

The script runs under tfrig, as it must on today's TensorFlow. Its flags are translated by
`tfrig from-slim`, so both start from one checkpoint, read the same records and augment them.
"""

import csv
import json
import shutil
import statistics
import sys
from functools import partial
from pathlib import Path

from tfrig.runs.metrics import read_curve

from .case import Case
from .commands import Measurement, latest, tfrig, watch

_STEPS, _BATCH_SIZE = 10, 16
# Of the script's own data sets, flowers is the one whose records are any JPEGs.
_FLAGS = (
    *("--model_name=inception_v3", "--dataset_name=flowers", "--dataset_dir=records"),
    *("--train_image_size=299", "--learning_rate=0.0001", "--learning_rate_decay_type=fixed"),
    "--log_every_n_steps=1",
)
_TIMED = (
    *(f"--batch_size={_BATCH_SIZE}", f"--max_number_of_steps={_STEPS}"),
    "--checkpoint_path=slim_start",
)
# By default it saves and writes histograms beside its first steps, and then every ten minutes.
_NO_THREADS = ("--save_summaries_secs=0", "--save_interval_secs=0")


def against_slim(folder: Path, satellite: Path, slim: Path) -> Case:
    script = str(slim.resolve() / "train_image_classifier.py")
    watch([sys.executable, "-m", "benchmarks.peers.slim_records", str(satellite)], folder)
    first = ("--train_dir=slim_start", "--batch_size=2", "--max_number_of_steps=1")
    tfrig(folder, script, "device=cpu", "--", *_FLAGS, *_NO_THREADS, *first)
    translated = tfrig(folder, "from-slim", "--json", *_FLAGS, *_TIMED)
    contenders = {
        "tfrig": partial(_ours, folder, json.loads("".join(translated.lines))["arguments"]),
        "TF-Slim": partial(_slims, folder, script),
    }
    # Each draws its own batches, crops and dropout, so their losses are only near each other.
    ratios = [("images/s", "tfrig", "TF-Slim")]
    return Case("InceptionV3 against TF-Slim's script", contenders, ratios, tolerance=0.1)


def _ours(folder: Path, arguments: list[str]) -> Measurement:
    tfrig(folder, *arguments, "device=cpu", "session.precision=float32")
    run, _ = latest(folder)
    shutil.rmtree(run / "checkpoints")
    return _measured(folder)


def _slims(folder: Path, script: str) -> Measurement:
    loss = r"script.metrics.loss=^INFO:tensorflow:global step (?P<step>\d+): loss = (\S+)"
    tfrig(folder, script, "device=cpu", loss, "--", *_FLAGS, *_NO_THREADS, *_TIMED, "--train_dir=d")
    shutil.rmtree(folder / "d")
    return _measured(folder)


def _measured(folder: Path) -> Measurement:
    """The proof is the mean loss, and how many convolutions' kernels were trained."""
    run, result = latest(folder)
    losses = [loss for _, loss in read_curve(run, "train/loss")]
    if not result.steps == len(losses) == _STEPS:
        sys.exit(f"{run} took {result.steps} steps and has {len(losses)} losses, not {_STEPS}.")
    with (run / "placement.csv").open(encoding="utf-8-sig", newline="") as file:
        types = [row["type"] for row in csv.DictReader(file)]
    trained = sum("Conv2DBackpropFilter" in each for each in types)
    figures = {
        "images/s": _BATCH_SIZE * (_STEPS - 1) / result.metrics["perf/train_seconds"],
        "seconds of the first step": result.metrics["perf/first_step_seconds"],
        "peak MB": result.metrics["perf/peak_memory_mb"],
    }
    return Measurement(figures, [statistics.mean(losses), trained])
