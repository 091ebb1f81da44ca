"""`keras_fit NAME BATCH_SIZE STEPS_PER_EXECUTION`: NAME.keras on NAME.npz, with Keras's `fit`."""

import json
import sys
import time
from typing import Any

import keras
import numpy as np


class Clock(keras.callbacks.Callback):
    """Notes when the first call and the last one ended."""

    first: float | None = None

    def on_train_batch_end(self, batch: int, logs: Any) -> None:
        self.last = time.perf_counter()
        self.first = self.first or self.last


def main(name: str, batch_size: int, steps_per_execution: int) -> None:
    model, data = keras.saving.load_model(f"{name}.keras"), np.load(f"{name}.npz")
    if steps_per_execution > 1:
        tuned = {"steps_per_execution": steps_per_execution, "jit_compile": True}
        model.compile(model.optimizer, model.loss, metrics=["accuracy"], **tuned)
    rows = np.load(f"{name}-order.npy")
    inputs, targets = data["x_train"][rows], data["y_train"][rows]
    clock, began = Clock(), time.perf_counter()
    history = model.fit(inputs, targets, batch_size, callbacks=[clock], shuffle=False, verbose=0)
    assert clock.first is not None
    figures = {
        "examples/s": (len(rows) - batch_size * steps_per_execution) / (clock.last - clock.first),
        "seconds training": clock.last - began,
    }
    last_loss = model.evaluate(data["x_val"], data["y_val"], verbose=0)[0]
    print(json.dumps({"figures": figures, "proof": [history.history["loss"][0], last_loss]}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
