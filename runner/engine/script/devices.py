"""Which devices a script has, what it calls them, and where its unpinned ops go."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from ... import tensorflow_internals
from ...devices.absence import fallback_warning, refusal, why_absent
from ...devices.layout import Layout
from ...devices.names import HOST, Device, parse_device
from ...errors import TfrigError
from ...jobs.messages import JobRequest
from .channel import Channel
from .host_ops import belongs_on_host


class SurplusGpu(Device):
    """With `device=gpu1`, the script's `/gpu:1` is a second GPU, and equals none of the job's."""

    def __str__(self) -> str:
        return f"/gpu:{self.index}"


@dataclass(frozen=True)
class ScriptLayout(Layout):
    # For each of TensorFlow's GPUs, the one that it is a part of, if the script has split them.
    wholes: list[int] = field(default_factory=list)

    def from_tensorflow_name(self, name: str) -> Device:
        """A GPU past the job's last keeps the number that the script gave it."""
        device = parse_device(name)
        if device.is_gpu and device.index < len(self.wholes):
            device = Device("gpu", self.wholes[device.index])
        if device.index < sum(each.is_gpu for each in self.devices):
            return super().from_tensorflow_name(str(device))
        is_ambiguous = device.is_gpu and device in self.devices
        return SurplusGpu(device.kind, device.index) if is_ambiguous else device

    def pinned_to(self, spelling: str) -> Device | None:
        """What the argument of a `tf.device` means here, if it names a device."""
        spec = tf.DeviceSpec.from_string(spelling)
        if not spec.device_type:
            return None
        if (kind := spec.device_type.lower()) == "gpu":
            return self.from_tensorflow_name(f"gpu:{spec.device_index or 0}")
        return Device(kind, spec.device_index or 0)


class ScriptDevices:
    def __init__(
        self, request: JobRequest, channel: Channel, stop: Callable[[TfrigError], None]
    ) -> None:
        self._request, self._channel, self._stop = request, channel, stop
        given = request.layout
        self.layout = ScriptLayout(given.replicas, given.pins, given.assignments)
        # The requested devices that TensorFlow lacks, each with the cause.
        self.missing = {d: x.missing.cause for d, x in given.assignments.items() if x.missing}
        self._has_looked = False
        # TensorFlow itself prefers the first GPU that it sees, and then the first CPU.
        is_preferred = given.main.is_gpu or (given.main == HOST and not self.gpus)
        self._default = None if is_preferred else given.main.tensorflow_name

    @property
    def gpus(self) -> list[Device]:
        return [each for each in self.layout.devices if each.is_gpu and each not in self.missing]

    def direct_graphs(self) -> None:
        if self._default:
            tensorflow_internals.set_graph_device(
                self._default, lambda op: not belongs_on_host(op.type, op.name)
            )

    def direct_this_thread(self) -> None:
        if self._default:
            tensorflow_internals.set_eager_device(self._default)

    def show_in(self, proto: Any) -> None:
        """Makes a ConfigProto offer the job's devices, whatever the script has chosen."""
        self._look_for_gpus()
        cpus = max(
            (each.index + 1 for each in self.layout.devices if each.kind == "cpu"), default=1
        )
        proto.device_count["CPU"] = max(cpus, proto.device_count.get("CPU", 1))
        options, count = proto.gpu_options, len(self.gpus)
        everything = ",".join(map(str, range(count)))
        chooses = options.visible_device_list.replace(" ", "") not in ("", everything)
        if chooses or proto.device_count.get("GPU", count) < count:
            self._channel.warn("The script chooses among the GPUs itself, but device= decides.")
            proto.device_count.pop("GPU", None)
            options.visible_device_list = everything
            options.experimental.ClearField("virtual_devices")
        parts = [len(each.memory_limit_mb) or 1 for each in options.experimental.virtual_devices]
        if parts:
            self.layout.wholes[:] = [whole for whole, n in enumerate(parts) for _ in range(n)]

    def _look_for_gpus(self) -> None:
        """As late as can be: a script may fork until it starts CUDA, but not after."""
        if self._has_looked or not self.gpus:
            return
        self._has_looked, request = True, self._request
        for device in self.gpus[len(tf.config.list_physical_devices("GPU")) :]:
            finding = why_absent(device, request.facts)
            if request.config.needs_its_device:
                self._stop(refusal(device, finding, self.layout, request.facts, request.command))
            self.missing[device] = finding.cause
            self._channel.warn(fallback_warning(device, finding))
