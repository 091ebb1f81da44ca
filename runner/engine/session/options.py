"""From the `session` section to a ConfigProto and a Session."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from ...devices.names import Device
from ...jobs.messages import JobRequest, Send
from .distribution import Distribution, distribute

# Compute capabilities. TF32 came with bfloat16.
_FIRST_WITH_FAST_FLOAT16, _FIRST_WITH_BFLOAT16 = (7, 0), (8, 0)
_OWN_TYPES = {"CPU", "GPU", "XLA_CPU", "XLA_GPU"}


def config_proto(request: JobRequest) -> Any:
    options = request.config.session
    # A plug-in's devices, such as Intel's XPU, would take every op that asks for no device.
    plugged_in = {each.device_type for each in tf.config.list_physical_devices()} - _OWN_TYPES
    proto = tf.compat.v1.ConfigProto(
        allow_soft_placement=options.allow_soft_placement,
        log_device_placement=options.log_device_placement,
        intra_op_parallelism_threads=options.intra_op_parallelism_threads or request.threads,
        inter_op_parallelism_threads=options.inter_op_parallelism_threads or request.threads,
        device_count=dict.fromkeys(plugged_in, 0) | request.layout.device_count,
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


def set_variables(request: JobRequest, cluster_dumps: Path) -> None:
    """The settings that TensorFlow takes only from the environment."""
    uses_xla_device = any(device.kind == "xla_cpu" for device in request.layout.devices)
    if uses_xla_device:
        _add_xla_flag("--tf_xla_enable_xla_devices")
    if uses_xla_device or request.config.session.jit is True:
        # The only record of which ops XLA put into which cluster.
        _add_xla_flag("--tf_xla_clustering_debug")
        os.environ.update(TF_DUMP_GRAPH_PREFIX=str(cluster_dumps), TF_DUMP_GRAPH_FMT="BIN")
    elif cache := _compile_cache(request):
        _add_xla_flag(f'--tf_xla_persistent_cache_directory="{cache}"')
    if request.config.session.precision == "mixed":
        # In 16 bits a GPU convolves channels last, which only this batch norm of cuDNN's can
        # take. The other is given transposed copies: five for each layer in every step.
        os.environ.setdefault("TF_USE_CUDNN_BATCHNORM_SPATIAL_PERSISTENT", "1")


def open_session(request: JobRequest, cluster_dumps: Path, send: Send) -> Distribution:
    """Applies the settings that hold for the whole process, and so comes before all else."""
    set_variables(request, cluster_dumps)
    keras.utils.set_random_seed(request.config.seed)
    if request.config.session.deterministic:
        tf.config.experimental.enable_op_determinism()
    tf.config.experimental.enable_tensor_float_32_execution(request.config.session.tf32)
    distribution = distribute(request, config_proto(request), send)
    distribution.session.graph.seed = request.config.seed
    return distribution


def missing_devices(request: JobRequest, session: Any) -> list[Device]:
    layout = request.layout
    present = {layout.from_tensorflow_name(device.name) for device in session.list_devices()}
    return [device for device in layout.devices if device not in present]


def choose_precision(request: JobRequest, working_on: Device) -> str:
    """Sets Keras's policy for the layers built from now on, and returns its name."""
    is_mixed = request.config.session.precision == "mixed"
    policy = _mixed_policy(request, working_on) if is_mixed else "float32"
    keras.config.set_dtype_policy(policy)
    return policy


def settings_without_effect(request: JobRequest, working_on: Device, policy: str) -> Iterator[str]:
    options = request.config.session
    if not working_on.is_gpu:
        for key in ("allow_growth", "per_process_gpu_memory_fraction"):
            if getattr(options, key):
                yield f"session.{key} has no effect on a CPU."
    if options.precision == "mixed" and policy == "float32":
        lack = "has no fast float16" if working_on.is_gpu else "has no bfloat16"
        if working_on.is_gpu and _capability(request, working_on) is None:
            lack = "does not tell its compute capability"
        yield f"session.precision=mixed has no effect: {working_on.option} {lack}."


def uses_tf32(request: JobRequest, gpus: Iterable[Device]) -> bool:
    """Whether float32 products on any of them may keep only ten bits of each factor."""
    return request.config.session.tf32 and any_has_tf32(request, gpus)


def any_has_tf32(request: JobRequest, gpus: Iterable[Device]) -> bool:
    capabilities = [_capability(request, gpu) or _FIRST_WITH_BFLOAT16 for gpu in gpus]
    return any(x >= _FIRST_WITH_BFLOAT16 for x in capabilities)


def gpu_memory_limits(request: JobRequest, session: Any) -> dict[Device, int]:
    """In bytes, as TensorFlow's allocators really have them."""
    return {
        request.layout.from_tensorflow_name(each.name): each.memory_limit_bytes
        for each in session.list_devices()
        if each.device_type == "GPU"
    }


def describe_session(
    request: JobRequest, policy: str, memory_limits: Mapping[Device, int] | None = None
) -> str:
    """The ConfigProto as text, after comments on what was in force beside it."""
    limits = memory_limits or {}
    on_gpus = [f"# Memory limit on {gpu}: {size >> 20} MiB\n" for gpu, size in limits.items()]
    on_gpus += [f"# TF32: {str(uses_tf32(request, limits)).lower()}\n"] * bool(limits)
    return (
        f"# Keras dtype policy: {policy}\n"
        f"# Op determinism: {str(request.config.session.deterministic).lower()}\n"
        f"{''.join(on_gpus)}{config_proto(request)}"
    )


def _mixed_policy(request: JobRequest, device: Device) -> str:
    if not device.is_gpu:
        return "mixed_bfloat16" if request.facts.cpu_has_bfloat16 else "float32"
    capability = _capability(request, device)
    # Only `check` builds for a GPU that is not there, and it supposes a recent one.
    if capability is None and request.layout.assignments[device].missing:
        return "mixed_bfloat16"
    if capability is None or capability < _FIRST_WITH_FAST_FLOAT16:
        return "float32"
    return "mixed_float16" if capability < _FIRST_WITH_BFLOAT16 else "mixed_bfloat16"


def _capability(request: JobRequest, gpu: Device) -> tuple[int, int] | None:
    card = request.layout.assignments[gpu].card
    return card.compute_capability if card else None


def _compile_cache(request: JobRequest) -> Path | None:
    """A program that XLA cannot save fails the job, so this is only for those that it is known to.

    Each device and session has a folder of its own, so that their first steps can be compared.
    """
    config, on_gpu = request.config, any(device.is_gpu for device in request.layout.occupied)
    is_built_in = str(config.model.get("_target_")).startswith("tfrig.models.")
    if request.compile_cache is None or on_gpu or not is_built_in:
        return None
    setting = f"{request.layout.devices} {config.session}"
    return request.compile_cache / hashlib.sha256(setting.encode()).hexdigest()[:16]


def _add_xla_flag(flag: str) -> None:
    os.environ["TF_XLA_FLAGS"] = f"{os.environ.get('TF_XLA_FLAGS', '')} {flag}".strip()
