"""Commands for people to copy, spelt the way they started tfrig."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

from .uris import redact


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
