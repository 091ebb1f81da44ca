"""The JSON files of a run's folder."""

import time
import uuid
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import RequestError
from .files import write_text

Ending = Literal["finished", "failed", "interrupted"]


class Stored(BaseModel):
    """A value with a file of its own, in a numbered format."""

    model_config = ConfigDict(defer_build=True)
    file_name: ClassVar[str]

    format: Literal[1] = 1

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / cls.file_name
        try:
            return cls.model_validate_json(path.read_text(encoding="utf-8-sig"))
        except ValidationError as error:
            if any(each["loc"] == ("format",) for each in error.errors()):
                raise RequestError(f"{path} is from a newer tfrig.", "Upgrade tfrig.") from None
            reason = error.errors()[0]["msg"]
        except (OSError, UnicodeError) as error:
            reason = str(error)
        raise RequestError(f"{path} cannot be read: {reason}.", "Restore it from a backup.")

    @classmethod
    def read_if_present(cls, folder: Path) -> Self | None:
        return cls.read(folder) if (folder / cls.file_name).exists() else None

    def write(self, folder: Path) -> None:
        write_text(folder / self.file_name, self.model_dump_json(indent=2) + "\n")


class DeviceUse(BaseModel):
    """`actual` comes from the executed graph, and is empty until a step has run."""

    requested: list[str] = []
    actual: list[str] = []
    fell_back: bool = False
    cause: str | None = None  # of the fallback
    uuids: dict[str, str] = {}  # of the cards in `actual`

    def __str__(self) -> str:
        """Such as `gpu0`, `gpu0→cpu0`, or `gpu0?` where nothing has run."""
        requested, actual = ("+".join(x).replace(":", "") for x in (self.requested, self.actual))
        if not actual:
            return f"{requested}?"
        return f"{requested}→{actual}" if self.fell_back else actual


class Result(Stored):
    """How a job ended."""

    file_name = "result.json"

    status: Ending
    run_id: str | None = None
    pid: int | None = None
    steps: int = 0
    error: str | None = None
    exit_code: int = 0
    device: DeviceUse = DeviceUse()
    metrics: dict[str, float] = {}
    summary: dict[str, Any] = {}
    checkpoint: str | None = None  # the one that the metrics describe, relative to the folder
    best_checkpoint: str | None = None
    shared_machine: bool = False  # other jobs of its sweep ran meanwhile, and slowed it


class Segment(BaseModel):
    """Steps that one process ran. A resumed run has several."""

    first_step: int
    device: DeviceUse


class Record(Stored):
    """What a run is and how it stands. With the metrics log, it is all that MLflow is told."""

    file_name = "run.json"

    kind: Literal["job", "sweep", "evaluation"] = "job"
    key: str = Field(default_factory=lambda: uuid.uuid4().hex)
    name: str
    status: Literal["waiting", "running"] | Ending = "waiting"
    created: float = Field(default_factory=time.time)
    started: float | None = None
    ended: float | None = None
    overrides: list[str] = []
    choices: dict[str, str] = {}  # the option of each config group
    sweep: str | None = None  # its sweep's folder, relative to this one
    label: str = ""  # its number in that sweep, and the overrides that vary there
    store: str  # a URI without credentials; an SQLite path may be relative to this folder
    experiment: str
    parameters: dict[str, str] = {}
    tags: dict[str, str] = {}
    dataset: dict[str, Any] | None = None
    stretches: list[Segment] = []  # format 1's key
    planned_jobs: int | None = None  # of a sweep that is no search
