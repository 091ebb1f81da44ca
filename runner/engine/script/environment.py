"""Variables that a script sets for TensorFlow, and that cannot have their usual effect."""

import os
from collections.abc import Callable, Mapping

from .channel import Channel
from .user_code import callers, users_line

# TensorFlow and Keras read these when they are imported, which was before the script began.
_READ_AT_IMPORT = {"TF_ENABLE_ONEDNN_OPTS", "TF2_BEHAVIOR", "KERAS_BACKEND"}


def guard_environment(
    held: Mapping[str, str], channel: Channel, use_legacy_keras: Callable[[], None]
) -> None:
    """`os.environ` still shows what the script has set, but native code and children see `held`."""
    putenv, unsetenv, at_start = os.putenv, os.unsetenv, dict(os.environ)

    def is_allowed(name: str, value: str | None) -> bool:
        setting = f"{users_line(callers()) or 'The script'} sets {name}={value or ''}"
        if name == "CUDA_VISIBLE_DEVICES" and value != held.get(name):
            channel.warn(f"{setting}, which is ignored: device= decides which GPUs it sees.")
        elif name in _READ_AT_IMPORT and value != at_start.get(name):
            channel.warn(f"{setting}, which has no effect: tfrig has loaded TensorFlow already.")
        elif name == "TF_USE_LEGACY_KERAS" and value in ("1", "true", "True"):
            use_legacy_keras()
        return name not in held

    def guarded_putenv(name: str | bytes, value: str | bytes) -> None:
        if is_allowed(os.fsdecode(name), os.fsdecode(value)):
            putenv(name, value)

    def guarded_unsetenv(name: str | bytes) -> None:
        if is_allowed(os.fsdecode(name), None):
            unsetenv(name)

    vars(os).update(putenv=guarded_putenv, unsetenv=guarded_unsetenv)
