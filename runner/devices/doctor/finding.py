"""One thing that is wrong, and the words for sizes and processes that findings share."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..machine.facts import CardProcess

GIBIBYTE = 2**30


@dataclass(frozen=True)
class Finding:
    code: str  # its heading in docs/troubleshooting.md
    cause: str  # one line
    fix: str


def describe_memory(size_bytes: int | None) -> str:
    return "unknown" if size_bytes is None else f"{size_bytes / GIBIBYTE:.1f} GiB"


def describe_users(processes: Iterable[CardProcess]) -> str:
    """The processes on a GPU, the hungriest first."""
    described = []
    for process in sorted(processes, key=lambda each: -(each.memory_bytes or 0)):
        memory = describe_memory(process.memory_bytes) if process.memory_bytes else None
        details = ", ".join(filter(None, [f"pid {process.pid}", process.user, memory]))
        described.append(f"{process.name or 'a process'} ({details})")
    return ", ".join(described)
