"""A script's own output, passed on as it is, progress bars and colours included."""

import sys
from typing import TextIO

from ..jobs.messages import Printed
from .terminal import discard_output


class ScriptOutput:
    def __init__(self) -> None:
        self._open_line: tuple[TextIO, str] | None = None  # its stream, and its job's tag

    def show(self, printed: Printed, tag: str) -> None:
        """Where jobs run side by side, each line begins with its job's `tag`."""
        stream = sys.stderr if printed.is_stderr else sys.stdout
        text = printed.text
        if tag:
            if self._open_line != (stream, tag):
                self.end_line()
                text = tag + text
            text = text[:-1].replace("\n", f"\n{tag}") + text[-1]
        _write(stream, text)
        self._open_line = None if text.endswith("\n") else (stream, tag)

    def end_line(self) -> None:
        """Before tfrig says something itself."""
        if self._open_line:
            _write(self._open_line[0], "\n")
            self._open_line = None


def _write(stream: TextIO, text: str) -> None:
    try:
        stream.write(text)
        stream.flush()
    except OSError:  # a reader that has left, or a closed terminal, must not cost a training
        discard_output(stream)
