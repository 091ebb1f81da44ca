"""Reads users' YAML files for Hydra, as editors save them."""

import io
import re
from pathlib import Path

from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, ListConfig, OmegaConf
from yaml import YAMLError

from ..errors import RequestError
from .hydra_internals import FolderSource

_SCHEME = "user"
# Hydra's own reader stops looking at the first line that is anything else, even a comment.
_PACKAGE = re.compile(
    r"(?:[ \t]*(?:(?:#|%|---).*)?\n)*?[ \t]*(?:---[ \t]+)?#[ \t]*@package[ \t]+(\S+)"
)
# Copied from a web page, such a space looks like any other, but YAML takes it for part of a name.
_ODD_SPACE = re.compile(r" *(?:-|[\w.]+:)?[\xa0\u3000]")


class UserFiles(FolderSource):
    @staticmethod
    def scheme() -> str:
        return _SCHEME

    def load_config(self, config_path: str) -> ConfigResult:
        file = self.file_of(config_path)
        text = _read(file)
        header = _PACKAGE.match(text)
        # An experiment has no section of its own to fill.
        implied = "_global_" if config_path.startswith("experiment/") else None
        return ConfigResult(
            provider=self.provider,
            path=self.full_path(),
            config=_parse(file, text),
            header={"package": header[1] if header else implied},
        )


def search_path_entry(folder: Path) -> str:
    """What to put on Hydra's search path to have the folder's files read by `UserFiles`."""
    Plugins.instance().register(UserFiles)
    return f"{_SCHEME}://{folder}"


def _parse(file: Path, text: str) -> DictConfig | ListConfig:
    for number, line in enumerate(text.splitlines(), 1):
        if _ODD_SPACE.match(line):
            raise RequestError(
                f"Line {number} of {file} has a no-break or full-width space.",
                "Type the spaces of that line again.",
            )
    stream = io.StringIO(text)
    stream.name = str(file)  # for YAML's errors
    try:
        return OmegaConf.load(stream)
    except YAMLError as error:
        remedy = "Correct that line. YAML indents with spaces, and has a space after each colon."
        raise RequestError(f"The file is not valid YAML: {error}", remedy) from None


def _read(file: Path) -> str:
    remedy = "Save it as UTF-8; in Notepad, that is under File > Save as > Encoding."
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = len((error.object[: error.start] + b".").splitlines())
        raise RequestError(f"{file} is not in UTF-8, from line {line}.", remedy) from None
    except OSError as error:
        cause = f"{file} cannot be read ({error.strerror})."
        raise RequestError(cause, "Check its permissions.") from None
    if "\0" in text:
        raise RequestError(f"{file} is not in UTF-8; it may be in UTF-16.", remedy)
    return text
