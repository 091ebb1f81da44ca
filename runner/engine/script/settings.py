"""Brings the `session` section to all that a script opens, and records what was in force."""

import copy
import importlib
import inspect
import os
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path
from types import ModuleType
from typing import Any

import keras
import tensorflow as tf

from ... import tensorflow_internals
from ...devices.names import HOST, Device
from ...jobs.messages import JobRequest
from ..session import options
from ..session.memory_cap import with_memory_cap
from .channel import Channel
from .devices import ScriptDevices
from .tf1.names import KERAS_2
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
        self._kerases: dict[str, ModuleType] = {}
        self._policy: str | None = None  # Keras's, if the user has chosen the precision
        self._sessions_memory_limits: dict[str, int] = {}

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
        self._choose_precision()

    def apply_to_keras(self, library: ModuleType) -> None:
        """Keras 3, or tf_keras."""
        self._kerases = self._kerases | {"Keras" if library is keras else "tf-keras": library}
        if self._policy:
            library.mixed_precision.set_global_policy(self._policy)
            as_tf_keras = tf.keras if library is keras else importlib.import_module(KERAS_2)
            for each in (library, as_tf_keras):
                _ignore(each.mixed_precision, "set_global_policy")
        if self._session.jit != "auto":
            jit = {"jit_compile": self._session.jit}
            around(library.Model, "compile", lambda f, /, *a, **k: f(*a, **k | jit))

    def describe(self) -> str:
        """Each ConfigProto as text, under a comment that says what used it."""
        used = {f"The Session of {line or 'a library'}": x for x, line in self._opened.items()}
        if (eager := tensorflow_internals.eager_config()) is not None:
            used["Eager code and tf.function"] = str(eager)
        limits = self._gpu_memory_limits()
        notes = [
            f"Set by the user: {', '.join(sorted(self._keys)) or 'nothing'}",
            *(
                f"{name} dtype policy: {library.mixed_precision.global_policy().name}"
                for name, library in self._kerases.items()
            ),
            *(f"Memory limit on {gpu}: {size >> 20} MiB" for gpu, size in limits.items()),
            *([f"TF32: {str(self._uses_tf32()).lower()}"] if limits else []),
        ]
        lines = [*(f"# {note}\n" for note in notes), *(f"# {k}\n{x}" for k, x in used.items())]
        return "".join(lines)

    def metrics(self) -> dict[str, float]:
        if not (limits := self._gpu_memory_limits()):
            return {}
        return {
            "session/gpu_memory_limit_mb": min(limits.values()) / 2**20,
            "session/tf32": float(self._uses_tf32()),
        }

    def _gpu_memory_limits(self) -> dict[Device, int]:
        """In bytes, as TensorFlow's allocators have them. A split GPU has the sum of its parts'."""
        by_name = self._sessions_memory_limits or tensorflow_internals.eager_memory_limits()
        limits: Counter[Device] = Counter()
        for name, size in by_name.items():
            if "/device:GPU:" in name:
                limits[self._devices.layout.from_tensorflow_name(name)] += size
        return limits

    def _uses_tf32(self) -> bool:
        is_allowed = bool(tf.config.experimental.tensor_float_32_execution_enabled())
        return is_allowed and options.any_has_tf32(self._request, self._devices.gpus)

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
        if "per_process_gpu_memory_fraction" in keys:
            return with_memory_cap(proto, self._request.layout)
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
        if self._devices.gpus and not (self._sessions_memory_limits or session.sess_str):
            limits = {each.name: each.memory_limit_bytes for each in session.list_devices()}
            self._sessions_memory_limits = limits

    def _choose_precision(self) -> None:
        layout = self._devices.layout
        working_on = layout.main if layout.main not in self._devices.missing else HOST
        policy = "float32"
        if "precision" in self._keys:
            policy = self._policy = options.choose_precision(self._request, working_on)
            _ignore(keras.config, "set_dtype_policy")
        for text in options.settings_without_effect(self._request, working_on, policy):
            self._channel.say(text)


def _ignore(module: object, function: str) -> None:
    around(module, function, lambda *_, **__: None)
