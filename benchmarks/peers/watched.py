"""A script whose steps are as small as can be, so that the cost of watching it shows most.

It measures processor time, on all its threads, which other work on the machine disturbs least.
"""

import json
import sys
import time
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

XS = np.random.RandomState(0).rand(32 * 500, 4).astype("float32")
YS = XS.sum(1, keepdims=True)
_PARTS = 8


def keras_fit() -> Callable[[], float]:
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(1e-4), "mse")
    return lambda: model.fit(XS, YS, epochs=2, verbose=0).history["loss"][-1]


def session_run() -> Callable[[], float]:
    v1 = tf.compat.v1
    v1.disable_v2_behavior()
    x, weight = v1.placeholder(tf.float32, ()), v1.Variable(0.0)
    train = v1.train.GradientDescentOptimizer(1e-5).minimize(tf.square(weight - x))
    session = v1.Session()
    session.run(weight.initializer)

    def part() -> float:
        for _ in range(4000):
            session.run(train, {x: 1.0})
        return float(session.run(weight))

    return part


def main() -> None:
    part, seconds = {"fit": keras_fit, "session": session_run}[sys.argv[1]](), []
    for _ in range(1 + _PARTS):
        began = time.process_time()
        proof = float(part())
        seconds.append(time.process_time() - began)
    first, *rest = seconds
    figures = {"CPU seconds": sum(rest), "fastest part": min(rest), "first part": first}
    print(json.dumps({"figures": figures, "proof": [proof]}))


if __name__ == "__main__":
    main()
