"""Kills a run at random moments, resumes it, and compares it with an uninterrupted one."""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from tfrig.runs.checkpoints import list_checkpoints, read_checkpoint
from tfrig.runs.metrics import read_curve
from tfrig.runs.records import Result
from tfrig.tracking.store import open_store

from .commands import ROOT, latest, tfrig

# Shuffling, augmentation, dropout, batch norm and an optimizer with state; and so many
# checkpoints that kills fall into the writing of some.
_JOB = (
    *(f"--config-dir={ROOT / 'tests/own/conf'}", "model=tiny", "device=cpu", "optimizer=adam"),
    *("schedule=cosine", "data=image_folder", "data.path=images", "train.batch_size=5"),
    *("train.checkpoint_every=7", "train.log_every=50", "train.moving_average_decay=0.9"),
)
_STEPS_A_KILL = 400
_LONGEST_WAIT_SECONDS = 0.6


def kill_once(
    folder: Path, arguments: tuple[str, ...], chance: random.Random, may_be_early: bool
) -> None:
    """Most kills come soon after a step. Some come while the command is still starting."""
    is_early = may_be_early and chance.random() < 0.2
    with subprocess.Popen(
        [sys.executable, "-u", ROOT / "run.py", *arguments],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as process:
        assert process.stdout is not None
        if not is_early and not any(line.startswith(b"step ") for line in process.stdout):
            sys.exit(f"{' '.join(arguments)} ran no step.")
        time.sleep(chance.uniform(0, 4 if is_early else _LONGEST_WAIT_SECONDS))
        if process.poll() is not None:
            sys.exit("The run ended before its kill. Raise _STEPS_A_KILL.")
        # All of its processes, or the launcher alone, which must then take the job with it.
        chance.choice([os.killpg, os.kill])(process.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=10)


def differences(folder: Path, whole: Path, killed: Path) -> list[str]:
    ours, theirs = (read_checkpoint(list_checkpoints(run)[-1]).arrays for run in (whole, killed))
    found = [name for name in ours if not np.array_equal(ours[name], theirs[name])]
    store = open_store(f"sqlite:///{folder / 'outputs/mlflow.db'}")
    for key in ("train/loss", "eval/loss"):
        history = store.get_metric_history(str(Result.read(killed).run_id), key)
        curve, wanted = sorted((x.step, x.value) for x in history), read_curve(whole, key)
        if len(curve) != len(wanted) or not np.allclose(curve, wanted, rtol=1e-9, atol=0):
            found.append(f"the curve of {key} in MLflow")
    return found


def write_images(folder: Path) -> None:
    pixels = np.random.default_rng(0).integers(0, 256, (3, 20, 24, 24, 3), np.uint8)
    for label, images in enumerate(pixels):
        (folder / str(label)).mkdir(parents=True)
        for number, image in enumerate(images):
            Image.fromarray(image).save(folder / str(label) / f"{number}.png")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, job = (
        random.Random(options.seed),
        (*_JOB, f"train.steps={options.kills * _STEPS_A_KILL}"),
    )
    with tempfile.TemporaryDirectory(prefix="tfrig-soak-") as name:
        write_images((folder := Path(name)) / "images")
        tfrig(folder, *job)
        whole, result = latest(folder)
        for kill in range(options.kills):
            kill_once(folder, ("resume", "latest") if kill else job, chance, may_be_early=kill > 0)
            print(f"kill {kill + 1}", file=sys.stderr)
        tfrig(folder, "resume", "latest")
        killed, _ = latest(folder)
        assert killed != whole
        found = differences(folder, whole, killed)
    verdict = f"these differ: {', '.join(found)}" if found else "every array and curve is the same"
    print(f"After {options.kills} kills in {result.steps:,} steps, {verdict}.")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
