"""tfrig's commands, and command lines for people to copy, spelt the way they started tfrig."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from .uris import redact

# Each has a module in cli/commands with `main(arguments) -> exit code`, imported only when used.
COMMANDS = {
    "devices": "list the devices and the value of device= that selects each",
    "doctor": "find out why TensorFlow does not use a GPU",
    "check": "validate a run or a sweep without training",
    "runs": "list the runs, filtered and sorted",
    "ui": "open the runs in MLflow's UI",
    "compare": "compare runs, or the jobs of a past sweep",
    "resume": "continue a run or a sweep from its last checkpoint",
    "rerun": "start a new run with an earlier one's settings",
    "delete": "delete runs, or their spare checkpoints",
    "sync": "send MLflow what it missed of a run",
    "evaluate": "measure a trained model on any data",
    "predict": "label images, or predict for the rows of a table",
    "export": "save a trained model for serving without tfrig",
    "from-slim": "translate a TF-Slim command into a tfrig command",
}


def command_line(*arguments: object) -> str:
    script = Path(sys.argv[0])
    if script.name != "run.py":
        program = ["tfrig"]
    else:
        # `make run` uses an environment that is not activated.
        on_path = shutil.which("python")
        activated = on_path is not None and Path(on_path).parent == Path(sys.executable).parent
        program = ["python" if activated else short_path(Path(sys.executable)), short_path(script)]
    words = [short_path(each) if isinstance(each, Path) else str(each) for each in arguments]
    return " ".join(_quoted(redact(word)) for word in [*program, *words])


def short_path(path: Path) -> str:
    """Relative, if it is under the working directory."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _quoted(word: str) -> str:
    if re.fullmatch(r"[\w@%+=:,./-]+", word):
        return word
    # Double quotes work in every shell, cmd.exe included, for text without these.
    special = r'["$`!]' if os.name == "nt" else r'["$`!\\]'
    return shlex.quote(word) if re.search(special, word) else f'"{word}"'
