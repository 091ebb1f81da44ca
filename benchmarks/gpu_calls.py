"""`python -m benchmarks.gpu_calls [MODEL...]`: what a step asks of a simulated GPU.

The simulation has no speed, so this counts. Each figure is the difference between a long and a
short run, over their difference in steps, so that starting and ending cancel out.
"""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from tests.simulated_gpu import environment, read_calls

from .commands import tfrig, watch

STEPS = {"regression": (1000, 2000), "inception_v3": (4, 8)}
SETTINGS = {
    "regression": [],
    "inception_v3": [
        *("model.dropout=0", "model.weight_decay=0", "model.label_smoothing=0"),  # as Keras's
        *("train.batch_size=2", "data.validation_fraction=0.002"),
    ],
}
FIGURES = ("launches", "waits", "bytes copied")
_COPIES = ("h2d", "d2h", "peer", "any")


def count(run: Callable[[int], object], steps: int, log: Path) -> Counter[str]:
    log.unlink(missing_ok=True)
    run(steps)
    calls = read_calls(log)
    # The host waits in a call to synchronise, and for whatever it reads back.
    waits = sum(call.event in ("sync", "d2h") for call in calls)
    launches = sum(call.event == "launch" for call in calls)
    copied = sum(call.size_bytes for call in calls if call.event in _COPIES)
    return Counter(dict(zip(FIGURES, (launches, waits, copied), strict=True)))


def contenders(model: str, folder: Path) -> dict[str, Callable[[int], object]]:
    def ours(*settings: str) -> Callable[[int], object]:
        calm = f"train.log_every={STEPS[model][0]}", "train.eval_every=0"
        job = f"model={model}", "device=gpu0", "device.required=true", *SETTINGS[model], *calm
        return lambda steps: tfrig(folder, *job, *settings, f"train.steps={steps}")

    def keras(way: str) -> Callable[[int], object]:
        command = [sys.executable, "-m", "benchmarks.peers.keras_steps", model]
        return lambda steps: watch([*command, str(steps), way], folder)

    return {
        "tfrig": ours(),
        "tfrig, session.jit=true": ours("session.jit=true"),
        "Keras": keras("plain"),
        "Keras with XLA": keras("xla"),
    }


def main(models: list[str]) -> None:
    with tempfile.TemporaryDirectory(prefix="tfrig-bench-") as name:
        log = Path(name, "calls.log")
        for model in models:
            os.environ.update(environment(large=model != "regression"), SIMGPU_LOG=str(log))
            print(f"\n{f'{model}, a step':<26}", *(f"{each:>13}" for each in FIGURES))
            for contender, run in contenders(model, Path(name)).items():
                few, many = STEPS[model]
                short, long = count(run, few, log), count(run, many, log)
                each_step = [(long[each] - short[each]) / (many - few) for each in FIGURES]
                print(f"{contender:<26}", *(f"{x:>13,.3f}" for x in each_step), flush=True)


if __name__ == "__main__":
    main([model for model in STEPS if model in sys.argv[1:] or not sys.argv[1:]])
