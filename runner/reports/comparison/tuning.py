"""What a search for speed concluded. In its sweep's comparison, it stands for the verdict."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel, Field

from ...runs.records import Stored
from .rows import Row
from .statements import Statement


class Advice(BaseModel):
    text: str
    gain: float  # in speed, as a ratio to the defaults'
    overrides: list[str]  # that the command adds to the user's own
    command: str


class Tuning(Stored):
    file_name = "tuning.json"

    verdict: list[Statement]
    advice: list[Advice] = Field(default=[])  # the first learns the same as the defaults

    @property
    def statements(self) -> list[Statement]:
        said = [Statement("use", f"{each.text} {each.command}") for each in self.advice]
        return [*self.verdict, *said]


def as_trials(rows: Sequence[Row]) -> list[Row]:
    """Each with only its length, and what it changes of the first, which has the defaults."""
    usual = rows[0].settings | {"train.steps": None}
    return [
        replace(
            row,
            settings={
                key: value
                for key, value in row.settings.items()
                if value != usual.get(key) and key != "train.log_every"
            },
        )
        for row in rows
    ]
