"""The name and the tags that say where a run came from and what it used."""

import platform
import subprocess
from importlib import metadata

from ..config.overrides import split_override
from ..devices.layout import Layout
from ..devices.machine.facts import MachineFacts
from ..runs.records import DeviceUse, Record

_LONGEST_NAME = 250  # MLflow's limit


def machine_tags(facts: MachineFacts) -> dict[str, str]:
    tags = {
        "hardware.cpu": facts.cpu_model,
        "hardware.cores": str(facts.usable_cores),
        "hardware.memory_gb": f"{facts.memory_total_bytes / 2**30:.1f}",
        "hardware.host": platform.node(),
        "version.python": facts.python_version,
        "version.nvidia_driver": facts.driver_version,
        "version.tensorflow": facts.wheel and ", ".join(facts.wheel.distributions.values()),
        **{f"version.{name}": _version(name) for name in ("tfrig", "keras", "mlflow")},
    }
    if commit := _git("rev-parse", "--verify", "--quiet", "HEAD"):
        changes = _git("status", "--porcelain", "--untracked-files=no")
        tags |= {"mlflow.source.git.commit": commit, "git.dirty": str(bool(changes)).lower()}
    return {key: str(value) for key, value in tags.items() if value}


def run_name(record: Record, use: DeviceUse) -> str:
    """Such as `regression gpu0→cpu0`, with whatever else tells it from its sweep's other jobs."""
    words = [record.choices.get("model", "model"), str(use)]
    for override in record.overrides:
        _, key, value = split_override(override)
        if f" {override} " in f"{record.label} " and key not in ("device", "model"):
            words.append(f"{key.rpartition('.')[2]}={value}")
    if record.kind == "evaluation":
        words.append("evaluation")
    return " ".join(words)[:_LONGEST_NAME]


def device_tags(record: Record, use: DeviceUse, layout: Layout) -> dict[str, str]:
    """A card is named only once the executed graph has shown that it did work."""
    used = {name.removesuffix("@worker0") for name in use.actual}  # only the chief's are known here
    cards = [a.card for d, a in layout.assignments.items() if a.card and str(d) in used]
    tags = {
        "device.requested": ",".join(use.requested),
        "device.actual": ",".join(use.actual) or "none",
        "device.fell_back": str(use.fell_back).lower(),
    }
    optional = {
        "device.cause": use.cause,
        "device.uuid": ",".join(use.uuids.values()),
        "hardware.gpu": ", ".join(card.name for card in cards),
    }
    # A resumed run must not keep what was true of an earlier segment only.
    tags |= {key: value or "none" for key, value in optional.items() if value or key in record.tags}
    if len(record.stretches) > 1:
        history = [f"{each.device} from step {each.first_step}" for each in record.stretches]
        tags["device.history"] = ", ".join(history)
    return tags


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _git(*arguments: str) -> str:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace").strip()
