"""What the shell's tab completion offers besides the keys and values that Hydra knows."""

import os
import re
from pathlib import Path

from ..invocation import COMMANDS

_WITHOUT_RUN = ("devices", "doctor", "check", "from-slim", "runs")


def complete(arguments: list[str]) -> bool:
    """Prints the words that fit, if the shell asks. False if Hydra has to go on from there."""
    is_query = len(arguments) == 2 and arguments[0] in ("-sc", "--shell-completion")
    if not (is_query and arguments[1].startswith("query=") and "COMP_LINE" in os.environ):
        return False
    line = os.environ["COMP_LINE"]
    words = [*line.split(), *[""] * line.endswith(" ")]
    words = words[2 if words[0].startswith("python") else 1 :] or [""]
    if len(words) == 1:
        offered, is_all = list(COMMANDS), False
    elif words[0] in COMMANDS:
        offered, is_all = [] if words[0] in _WITHOUT_RUN else _run_names(), True
    else:
        return False
    for word in offered:
        if word.startswith(words[-1]):
            print(word)
    return is_all


def _run_names() -> list[str]:
    from ..runs.index import LATEST, known_runs

    names = {run.given_name or "" for run in known_runs(Path.cwd()).values()}
    # The shell expands what it is offered, so a name must be nothing but a word.
    return [LATEST, *sorted(name for name in names if re.fullmatch(r"[\w.-]+", name))]
