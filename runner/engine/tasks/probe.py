"""Tries one device, in a throwaway process: finds it, multiplies, convolves and compiles."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from ...devices.names import Device
from ...errors import JobError
from ...jobs.tasks import ProbeArguments
from ..failures import root_cause

Array = NDArray[np.float32]

# Nodes that only carry tensors into, out of or between devices.
_PLUMBING = {"_Arg", "_Retval", "_Send", "_Recv", "_HostSend", "_HostRecv", "NoOp", "Const"}


def run_steps(request: ProbeArguments, send: Callable[[str | None], None]) -> None:
    """Sends None for each step that passes, and its error for the first that does not."""
    device, steps = request
    for step in steps:
        try:
            _STEPS[step](device)
        except (JobError, tf.errors.OpError, RuntimeError) as error:
            send(root_cause(error))
            return
        send(None)


def _find(device: Device) -> None:
    with _session(tf.Graph(), device) as session:
        names = [each.name for each in session.list_devices()]
    if not any(name.endswith(device.tensorflow_name) for name in names):
        raise JobError(f"it lists only {', '.join(name.rpartition('/')[2] for name in names)}")


def _matmul(device: Device) -> None:
    left, right = _small_integers((64, 48), (48, 32))
    compare_on_device(device, tf.matmul, [left, right], left @ right)


def _convolution(device: Device) -> None:
    images, filters = _small_integers((2, 16, 16, 8), (3, 3, 8, 16))
    windows = np.lib.stride_tricks.sliding_window_view(images, (3, 3), axis=(1, 2))
    expected = np.einsum("nyxchw,hwco->nyxo", windows, filters)
    compare_on_device(
        device, lambda x, w: tf.nn.conv2d(x, w, 1, "VALID"), [images, filters], expected
    )


def _xla(device: Device) -> None:
    # A sine needs NVIDIA's libdevice as well as its ptxas.
    [angles] = _small_integers((8, 8))
    compiled = tf.function(lambda x: tf.sin(x) + x, jit_compile=True, autograph=False)
    compare_on_device(device, compiled, [angles], np.sin(angles) + angles)


def compare_on_device(
    device: Device, operation: Callable[..., Any], inputs: list[Array], expected: Array
) -> None:
    """Raises JobError unless the operation really runs on the device and agrees with NumPy."""
    with tf.Graph().as_default() as graph:
        # Constants would be folded on the CPU before the device saw them.
        fed = [tf.compat.v1.placeholder(tf.float32, each.shape) for each in inputs]
        with tf.device(device.tensorflow_name):
            output = operation(*fed)
    trace = tf.compat.v1.RunMetadata()
    with _session(graph, device) as session:
        options = tf.compat.v1.RunOptions(output_partition_graphs=True)
        actual = session.run(output, dict(zip(fed, inputs, strict=True)), options, trace)
    nodes = [node for partition in trace.partition_graphs for node in partition.node]
    used = {"/" + node.device.rpartition("/")[2] for node in nodes if node.op not in _PLUMBING}
    if used != {device.tensorflow_name}:
        raise JobError(f"it ran on {', '.join(sorted(used)) or 'no device'} instead")
    if not np.allclose(actual, expected, atol=0.1):
        raise JobError(f"it differs from NumPy's by up to {np.abs(actual - expected).max():g}")


def _session(graph: Any, device: Device) -> Any:
    config = tf.compat.v1.ConfigProto(allow_soft_placement=False)
    config.device_count["CPU"] = device.index + 1 if device.kind == "cpu" else 1
    config.device_count["GPU"] = int(device.is_gpu)
    config.gpu_options.allow_growth = True  # someone may be training on this GPU
    return tf.compat.v1.Session(graph=graph, config=config)


def _small_integers(*shapes: tuple[int, ...]) -> list[Array]:
    """Values that stay exact in TensorFloat-32, so that an honest GPU needs little tolerance."""
    random = np.random.default_rng(0)
    return [random.integers(-4, 5, shape).astype(np.float32) for shape in shapes]


_STEPS: dict[str, Callable[[Device], None]] = {
    "import": lambda device: None,  # passed by getting this far
    "find": _find,
    "matmul": _matmul,
    "convolution": _convolution,
    "xla": _xla,
}
