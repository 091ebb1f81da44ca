"""Keeps the report and the launcher up to date while a script runs, and applies the gate."""

from ...errors import JobError
from ...jobs.messages import JobRequest, Placed, Send, Stepped
from ...reports.placement import write_placement
from ...runs.files import write_text
from ...runs.placement import Placement
from ...runs.records import DeviceUse
from ..placement import policy
from .channel import Channel
from .devices import ScriptDevices
from .settings import Settings
from .watching.seen import Seen
from .watching.steps import Steps

# By then the training step has been seen, and not only the variables' initialisation.
_STEPS_BEFORE_THE_GATE = 2


class Reporter:
    def __init__(
        self,
        request: JobRequest,
        devices: ScriptDevices,
        settings: Settings,
        seen: Seen,
        steps: Steps,
        channel: Channel,
    ) -> None:
        self._request, self._devices, self._settings = request, devices, settings
        self._seen, self._steps, self._channel = seen, steps, channel
        self._changes_written = self._steps_told = 0
        self._placement = Placement([], [])
        self._has_passed = False
        self.use = DeviceUse(requested=[str(device) for device in devices.layout.devices])

    def update(self) -> None:
        """Raises if the script may not go on."""
        steps = self._steps.count
        if self._seen.changes != self._changes_written:
            self.write()
        if steps != self._steps_told:
            self._steps_told = steps
            self._channel.send(Stepped(steps))
        if steps >= _STEPS_BEFORE_THE_GATE and not self._has_passed:
            self._has_passed = True
            self._apply_gate(lambda _: None)  # it warns once, at the end

    def write(self) -> None:
        self._changes_written = self._seen.changes
        placement = self._placement = self._seen.placement()
        folder = self._request.folder
        if placement.model_ops and (use := self._use_of(placement)) != self.use:
            self.use = use
            self._channel.send(Placed(0, use))
        write_placement(folder, placement, self.use, None)
        write_text(folder / "session.pbtxt", self._settings.describe())
        if self._seen.timeline:
            write_text(folder / "timeline.json", self._seen.timeline)

    def metrics(self) -> dict[str, float]:
        return policy.placement_metrics(self._placement) if self._placement.model_ops else {}

    def conclude(self) -> None:
        """For a script that has run to its end. Raises if that does not count."""
        for note in self._placement.notes:
            self._channel.warn(note)
        if self._request.config.session.profile and not self._seen.timeline:
            self._channel.say("session.profile times only the training step of a Session.")
        if self._placement.model_ops:
            self._apply_gate(self._channel.send)
            return
        text = "The script ran no op that tfrig could see, so the run claims no device."
        device = self._request.config.device
        if device.required or device.min_share:
            raise JobError(text, "That meets neither device.required nor device.min_share.")
        self._channel.warn(text)

    def _apply_gate(self, send: Send) -> None:
        device = self._request.config.device
        policy.check_placement(self._placement, device, self._devices.missing, send)
        if self.use.fell_back and device.required:
            raise JobError(f"{self.use.cause} That is a fallback, and device.required is set.")

    def _use_of(self, placement: Placement) -> DeviceUse:
        layout = self._devices.layout
        use = policy.device_use(placement, layout, self._devices.missing)
        idle = [each for each in layout.devices if each not in placement.actual_devices]
        if idle and not use.fell_back:
            cause = f"The script gives {idle[0]} nothing to do."
            return use.model_copy(update={"fell_back": True, "cause": cause})
        return use
