"""Puts causes in order, so that the first is the one to fix."""

from collections.abc import Iterable

from ..machine.facts import Card, MachineFacts, Probe
from ..machine.visibility import slot_of, visible_slots
from ..names import Device
from . import machine_causes as machine
from . import wheel_causes as installation
from .error_causes import WITHOUT_XLA, compiler_fault, gpu_occupied
from .finding import Finding

__all__ = ["Finding", "certain_obstacle", "diagnose", "why_no_gpu"]

_REPORT = "attach the output of `tfrig doctor --json` to a bug report."


def diagnose(facts: MachineFacts) -> list[Finding]:
    """All that is wrong, root cause first, without what merely follows from it."""
    findings = [installation.two_distributions(facts.wheel) if facts.wheel else None]
    findings += [
        _failed_probe(probe)
        for probe in facts.probes
        if probe.failed == "import" or not probe.device.startswith("gpu")
    ]
    if obstacle := _obstacle_to_every_gpu(facts):
        return _distinct([*findings, obstacle])
    findings.append(machine.bad_mask(facts))
    for index in range(len(visible_slots(facts))):
        findings += _gpu_findings(facts, index)
    return _distinct(findings)


def why_no_gpu(facts: MachineFacts, index: int) -> Finding:
    """Why gpu<index> is absent, or why TensorFlow did not find it."""
    if obstacle := certain_obstacle(facts, index):
        return obstacle
    card, probe = _card_and_probe(facts, index)
    suspects = [
        _named_by_error(facts, index),
        *_reasons_not_to_be_found(facts),
        machine.full_card(card, index) if card else None,
        _failed_probe(probe) if probe else None,
    ]
    if found := _distinct(suspects):
        return found[0]
    return Finding(
        "unexplained",
        f"TensorFlow did not find gpu{index}, and a quick look at the machine does not show why.",
        "Run `tfrig doctor`.",
    )


def certain_obstacle(facts: MachineFacts, index: int) -> Finding | None:
    """What rules gpu<index> out. A mere suspicion must never keep a job from a GPU that works."""
    if obstacle := _obstacle_to_every_gpu(facts):
        return obstacle
    if (slot := slot_of(facts, index)) is None:
        return machine.bad_mask(facts) or machine.no_such_card(facts, index)
    if slot.card is None:
        return None
    too_old = installation.old_card(facts.wheel, slot.card, index) if facts.wheel else None
    return machine.unreachable_card(slot.card, index) or too_old


def _obstacle_to_every_gpu(facts: MachineFacts) -> Finding | None:
    cpu_only = installation.cpu_only_wheel(facts.wheel, facts) if facts.wheel else None
    return machine.unsupported_system(facts) or machine.no_cards(facts) or cpu_only


def _reasons_not_to_be_found(facts: MachineFacts) -> list[Finding | None]:
    """Likely, not certain: a preloaded library or NVIDIA's compatibility package can mend them."""
    if (wheel := facts.wheel) is None:
        return [machine.silent_driver(facts)]
    return [
        machine.driver_mismatch(facts),
        installation.two_distributions(wheel),
        installation.old_driver(wheel, facts),
        installation.missing_libraries(wheel),
        installation.libraries_off_path(wheel),
        machine.silent_driver(facts),
    ]


def _gpu_findings(facts: MachineFacts, index: int) -> list[Finding | None]:
    if obstacle := certain_obstacle(facts, index):
        return [obstacle]
    (card, probe), wheel = _card_and_probe(facts, index), facts.wheel
    passed = probe.passed if probe else ()
    # What a probe has done outweighs what the files suggest.
    findings = [] if "find" in passed else _reasons_not_to_be_found(facts)
    if named := _named_by_error(facts, index):
        findings.insert(0, named)
    elif wheel and card and "convolution" not in passed:
        findings.append(installation.new_card(wheel, card, index, probe))
    full = machine.full_card(card, index) if card else None
    cudnn = [
        installation.old_cudnn(wheel) if wheel and "convolution" not in passed else None,
        # One small convolution that passes says little of a GPU that cuDNN has dropped.
        installation.new_cudnn(wheel, card, index) if wheel and card else None,
    ]
    if probe and not any(findings):
        explained = (full and probe.failed != "xla") or (
            any(cudnn) and probe.failed == "convolution"
        )
        findings.append(None if explained else _failed_probe(probe))
    return [*findings, *cudnn, full]


def _card_and_probe(facts: MachineFacts, index: int) -> tuple[Card | None, Probe | None]:
    slot = slot_of(facts, index)
    return slot.card if slot else None, facts.probe_of(Device("gpu", index).option)


def _named_by_error(facts: MachineFacts, index: int) -> Finding | None:
    card, probe = _card_and_probe(facts, index)
    if probe is None or probe.error is None:
        return None
    return gpu_occupied(probe.error, card, index) or compiler_fault(probe.error, facts.wheel)


def _failed_probe(probe: Probe) -> Finding | None:
    if probe.failed is None:
        return None
    if probe.failed == "import":
        if "SIGILL" in (probe.error or ""):
            fix = "Its wheels need a CPU with AVX. In a virtual machine, pass the host's CPU type."
        else:
            fix = "Install tfrig in a fresh virtual environment, with PYTHONPATH unset."
        return Finding("import-failed", f"TensorFlow does not import: {probe.error}", fix)
    if probe.failed == "find":
        cause = f"TensorFlow does not find {probe.device}: {probe.error}"
        return Finding("device-not-found", cause, f"Reboot. If it stays, {_REPORT}")
    if probe.failed == "xla":
        cause = f"XLA, which compiles the default job, failed on {probe.device}: {probe.error}"
        return Finding("xla-failed", cause, f"{WITHOUT_XLA} Please {_REPORT}")
    cause = f"A {probe.failed} on {probe.device} failed: {probe.error}"
    return Finding("check-failed", cause, f"Use another device, and {_REPORT}")


def _distinct(findings: Iterable[Finding | None]) -> list[Finding]:
    return list(dict.fromkeys(filter(None, findings)))
