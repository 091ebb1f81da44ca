"""Stops where the data leaves a choice to the user, with the command for each answer."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from ..errors import RequestError
from ..invocation import command_line

# By a phrase that says when it is right, each answer's `key=value` settings.
Answers = Mapping[str, Sequence[str]]


class OpenQuestionError(RequestError):
    def __init__(self, cause: str, answers: Answers) -> None:
        lines = (f"{when}, add: {' '.join(settings)}" for when, settings in answers.items())
        super().__init__(cause, "\n".join(lines))
        self.args = (cause, answers)  # what unpickling passes to __init__
        self.answers = answers


@contextlib.contextmanager
def answering_with(command: Sequence[str]) -> Iterator[None]:
    """Spells out the answers to an open question as whole commands, if `command` is known."""
    try:
        yield
    except OpenQuestionError as question:
        if not command:
            raise
        lines = (f"{when}:\n  {_with(command, x)}" for when, x in question.answers.items())
        raise RequestError(question.cause, "\n".join(lines)) from None


def _with(command: Sequence[str], settings: Sequence[str]) -> str:
    keys = {setting.partition("=")[0] for setting in settings}
    kept = (word for word in command if word.partition("=")[0].lstrip("+") not in keys)
    return command_line(*kept, *settings)
