"""From the `session` section to a ConfigProto and a Session."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from ...devices.names import Device
from ...jobs.messages import JobRequest, Send
from .distribution import Distribution, distribute

_FIRST_WITH_BFLOAT16 = (8, 0)


def config_proto(request: JobRequest) -> Any:
    options = request.config.session
    cpus = [device.index for device in request.layout.devices if device.kind == "cpu"]
    proto = tf.compat.v1.ConfigProto(
        allow_soft_placement=options.allow_soft_placement,
        log_device_placement=options.log_device_placement,
        intra_op_parallelism_threads=options.intra_op_parallelism_threads or request.threads,
        inter_op_parallelism_threads=options.inter_op_parallelism_threads or request.threads,
        device_count={"CPU": max(cpus, default=0) + 1},
    )
    proto.gpu_options.allow_growth = options.allow_growth
    proto.gpu_options.per_process_gpu_memory_fraction = options.per_process_gpu_memory_fraction or 0
    optimizer = proto.graph_options.optimizer_options
    # Grappler does these passes' work. They would also keep a copy of each optimizer slot's start.
    optimizer.opt_level = optimizer.L0
    if options.jit != "auto":
        optimizer.global_jit_level = optimizer.ON_1 if options.jit else optimizer.OFF
        optimizer.cpu_global_jit = options.jit
    return proto


def open_session(request: JobRequest, cluster_dumps: Path, send: Send) -> Distribution:
    """Applies the settings that hold for the whole process, and so comes before all else."""
    uses_xla_device = any(device.kind == "xla_cpu" for device in request.layout.devices)
    if uses_xla_device:
        _add_xla_flag("--tf_xla_enable_xla_devices")
    if uses_xla_device or request.config.session.jit is True:
        # The only record of which ops XLA put into which cluster.
        _add_xla_flag("--tf_xla_clustering_debug")
        os.environ.update(TF_DUMP_GRAPH_PREFIX=str(cluster_dumps), TF_DUMP_GRAPH_FMT="BIN")
    keras.utils.set_random_seed(request.config.seed)
    if request.config.session.deterministic:
        tf.config.experimental.enable_op_determinism()
    distribution = distribute(request, config_proto(request), send)
    distribution.session.graph.seed = request.config.seed
    return distribution


def missing_devices(request: JobRequest, session: Any) -> list[Device]:
    layout = request.layout
    present = {layout.from_tensorflow_name(device.name) for device in session.list_devices()}
    return [device for device in layout.devices if device not in present]


def choose_precision(request: JobRequest, working_on: Device) -> str:
    """Sets Keras's policy for the layers built from now on, and returns its name."""
    if working_on.is_gpu:
        card = request.layout.assignments[working_on].card
        capable = bool(card and (card.compute_capability or (0, 0)) >= _FIRST_WITH_BFLOAT16)
    else:
        capable = request.facts.cpu_has_bfloat16
    mixed = request.config.session.precision == "mixed" and capable
    policy = "mixed_bfloat16" if mixed else "float32"
    keras.config.set_dtype_policy(policy)
    return policy


def settings_without_effect(request: JobRequest, working_on: Device, policy: str) -> Iterator[str]:
    options = request.config.session
    if not working_on.is_gpu:
        for key in ("allow_growth", "per_process_gpu_memory_fraction"):
            if getattr(options, key):
                yield f"session.{key} has no effect on a CPU."
    if options.precision == "mixed" and policy == "float32":
        yield f"session.precision=mixed has no effect: {working_on.option} has no bfloat16."


def describe_session(request: JobRequest, policy: str) -> str:
    """The ConfigProto as text, with the two settings for which it has no field as comments."""
    return (
        f"# Keras dtype policy: {policy}\n"
        f"# Op determinism: {str(request.config.session.deterministic).lower()}\n"
        f"{config_proto(request)}"
    )


def _add_xla_flag(flag: str) -> None:
    os.environ["TF_XLA_FLAGS"] = f"{os.environ.get('TF_XLA_FLAGS', '')} {flag}".strip()
