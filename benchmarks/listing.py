"""`python -m benchmarks.listing`: how long `tfrig runs` takes for 2,000 copies of a real run."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS, REPEATS = 2000, 5
TFRIG = [sys.executable, "-m", "tfrig"]


def seconds_for(folder: Path, *arguments: str) -> tuple[float, float]:
    """By the clock, and of the processor."""
    began, before = time.perf_counter(), os.times()
    subprocess.run([*TFRIG, *arguments], cwd=folder, capture_output=True, check=True)
    seconds, after = time.perf_counter() - began, os.times()
    user = after.children_user - before.children_user
    return seconds, user + after.children_system - before.children_system


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="tfrig-bench-") as name:
        folder = Path(name)
        seconds_for(folder, "train.steps=100")
        (run,) = (file.parent for file in folder.glob("outputs/*/*/run.json"))
        for number in range(1, RUNS):
            shutil.copytree(run, run.with_name(str(number)))
        for arguments in (["runs"], ["runs", "--sort=rmse", "status=finished", "--json"]):
            times, cpu = zip(
                *(seconds_for(folder, *arguments) for _ in range(REPEATS)), strict=True
            )
            spread = f"{min(times):.2f} to {max(times):.2f}; CPU {statistics.median(cpu):.2f} s"
            print(f"tfrig {' '.join(arguments)}: {statistics.median(times):.2f} s ({spread})")


if __name__ == "__main__":
    main()
