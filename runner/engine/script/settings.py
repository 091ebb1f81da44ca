"""Brings the `session` section to all that a script opens, and records what was in force."""

import copy
import inspect
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from ... import tensorflow_internals
from ...devices.names import HOST
from ...jobs.messages import JobRequest
from ..session import options
from .channel import Channel
from .devices import ScriptDevices
from .user_code import callers, users_line
from .wrapping import around

_THREAD_KEYS = ("intra_op_parallelism_threads", "inter_op_parallelism_threads")


class Settings:
    """The keys that the user has set win over the script's own. So does soft placement."""

    def __init__(
        self, request: JobRequest, keys: Collection[str], devices: ScriptDevices, channel: Channel
    ) -> None:
        self._request, self._keys, self._devices, self._channel = request, keys, devices, channel
        self._session = request.config.session
        self._ours = options.config_proto(request)
        self._opened: dict[str, str] = {}  # each distinct ConfigProto, and the first line to use it
        self._memory_limits: dict[Any, int] = {}

    def apply(self, cluster_dumps: Path) -> None:
        session = self._session
        options.set_variables(self._request, cluster_dumps)
        tensorflow_internals.hold_eager_setting(
            "soft_device_placement", session.allow_soft_placement
        )
        if "log_device_placement" in self._keys:
            tensorflow_internals.hold_eager_setting(
                "log_device_placement", session.log_device_placement
            )
        tensorflow_internals.configure_eager_context(self._configured)
        tensorflow_internals.configure_sessions(self._configured, self._note_session)
        around(tf.distribute.Server, "__init__", self._start_server)
        if session.deterministic:
            tf.config.experimental.enable_op_determinism()
        if "tf32" in self._keys:
            tf.config.experimental.enable_tensor_float_32_execution(session.tf32)
            _ignore(tf.config.experimental, "enable_tensor_float_32_execution")
        self._apply_to_keras()

    def describe(self) -> str:
        """Each ConfigProto as text, under a comment that says what used it."""
        used = {f"The Session of {line or 'a library'}": x for x, line in self._opened.items()}
        if (eager := tensorflow_internals.eager_config()) is not None:
            used["Eager code and tf.function"] = str(eager)
        notes = [
            f"Set by the user: {', '.join(sorted(self._keys)) or 'nothing'}",
            f"Keras dtype policy: {keras.config.dtype_policy().name}",
            *(f"Memory limit on {gpu}: {n >> 20} MiB" for gpu, n in self._memory_limits.items()),
        ]
        lines = [*(f"# {note}\n" for note in notes), *(f"# {k}\n{x}" for k, x in used.items())]
        return "".join(lines)

    def _configured(self, scripts_own: Any) -> Any:
        proto, ours, keys = copy.deepcopy(scripts_own), self._ours, self._keys
        proto.allow_soft_placement = ours.allow_soft_placement
        proto.experimental.disable_output_partition_graphs = False
        if not proto.experimental.ByteSize():
            proto.ClearField("experimental")
        if "log_device_placement" in keys:
            proto.log_device_placement = ours.log_device_placement
        shares_cores = self._request.threads < self._request.facts.usable_cores
        for key in _THREAD_KEYS:
            if key in keys or (shares_cores and not getattr(proto, key)):
                setattr(proto, key, getattr(ours, key))
        self._configure_memory(proto.gpu_options)
        if self._session.jit != "auto":
            for key in ("global_jit_level", "cpu_global_jit"):
                value = getattr(ours.graph_options.optimizer_options, key)
                setattr(proto.graph_options.optimizer_options, key, value)
        self._devices.show_in(proto)
        return proto

    def _configure_memory(self, gpu_options: Any) -> None:
        if "allow_growth" in self._keys:
            gpu_options.allow_growth = self._session.allow_growth
            os.environ.pop("TF_FORCE_GPU_ALLOW_GROWTH", None)  # it would win
        if "per_process_gpu_memory_fraction" in self._keys:
            fraction = self._session.per_process_gpu_memory_fraction or 0
            gpu_options.per_process_gpu_memory_fraction = fraction
            gpu_options.experimental.ClearField("virtual_devices")  # limits in megabytes

    def _start_server(
        self, start: Callable[..., None], /, *arguments: Any, **keywords: Any
    ) -> None:
        call = inspect.signature(start).bind(*arguments, **keywords)
        own = call.arguments.get("config") or tf.compat.v1.ConfigProto()
        call.arguments["config"] = self._configured(own)
        start(*call.args, **call.kwargs)

    def _note_session(self, session: Any, proto: Any) -> None:
        self._opened.setdefault(str(proto), users_line(callers()))
        if self._devices.gpus and not self._memory_limits and not self._devices.layout.wholes:
            self._memory_limits = options.gpu_memory_limits(self._request, session)

    def _apply_to_keras(self) -> None:
        layout, jit = self._devices.layout, self._session.jit
        working_on = layout.main if layout.main not in self._devices.missing else HOST
        policy = "float32"
        if "precision" in self._keys:
            policy = options.choose_precision(self._request, working_on)
            _ignore(keras.config, "set_dtype_policy")
            for module in (keras.mixed_precision, tf.keras.mixed_precision):
                _ignore(module, "set_global_policy")
        for text in options.settings_without_effect(self._request, working_on, policy):
            self._channel.say(text)
        if jit != "auto":
            around(keras.Model, "compile", lambda f, /, *a, **k: f(*a, **k | {"jit_compile": jit}))


def _ignore(module: object, function: str) -> None:
    around(module, function, lambda *_, **__: None)
