"""`model=keras` against Keras's `fit`: the same saved model, and the same batches in order."""

import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from tfrig.engine.input.order import Order
from tfrig.runs.metrics import read_curve

from .case import Case
from .commands import Measurement, latest, peer, tfrig, watch

_FIGURES = ("examples/s", "seconds training", "seconds")
_TUNED_STEPS_PER_EXECUTION = 100


def small_mlp(folder: Path) -> Case:
    contenders = _contenders(folder, "mlp", steps=10_000, batch_size=32)
    contenders["Keras tuned"] = partial(contenders["Keras"], _TUNED_STEPS_PER_EXECUTION)
    ratios = [(figure, "tfrig", name) for name in ("Keras", "Keras tuned") for figure in _FIGURES]
    return Case("model=keras, a small MLP", contenders, ratios)


def large_cnn(folder: Path) -> Case:
    contenders = _contenders(folder, "cnn", steps=12, batch_size=16)
    ratios = [(figure, "tfrig", "Keras") for figure in _FIGURES]
    return Case("model=keras, a large CNN", contenders, ratios, tolerance=0.05)


def _contenders(
    folder: Path, name: str, steps: int, batch_size: int
) -> dict[str, Callable[..., Measurement]]:
    """The proof is the mean loss of the steps, and the validation loss after them."""
    watch([sys.executable, "-m", "benchmarks.peers.keras_files", name], folder)
    examples = len(np.load(folder / f"{name}.npz")["y_train"])
    np.save(folder / f"{name}-order.npy", Order(examples, seed=0).rows(0, steps * batch_size))

    def ours() -> Measurement:
        files = f"model.source={name}.keras", "data=arrays", f"data.path={name}.npz"
        # Keras evaluates only at the end, too.
        length = f"train.steps={steps}", f"train.batch_size={batch_size}", "train.eval_every=0"
        seconds = tfrig(folder, "device=cpu", "model=keras", *files, *length).seconds
        run, result = latest(folder)
        metrics = result.metrics
        figures = {
            "seconds": seconds,
            "examples/s": metrics["perf/examples_per_second"],
            "seconds training": metrics["perf/first_step_seconds"] + metrics["perf/train_seconds"],
        }
        mean_loss = statistics.mean(loss for _, loss in read_curve(run, "train/loss"))
        return Measurement(figures, [mean_loss, metrics["eval/loss"]])

    def theirs(steps_per_execution: int = 1) -> Measurement:
        return peer(folder, "keras_fit", name, str(batch_size), str(steps_per_execution))

    return {"tfrig": ours, "Keras": theirs}
