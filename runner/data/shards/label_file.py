"""The class names beside TFRecords: `0:daisy` a line, or a name a line."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import RequestError
from ..tables.charset import detect_charset

# Windows hides the ending, so people type it twice.
_FILE_NAME = re.compile(r"labels?(\.txt){1,2}", re.IGNORECASE)
_NUMBERED = re.compile(r"(\d{1,9})\s*[:：]\s*(.*)")
_INVISIBLE = re.compile("[\ufeff\u200b\x1a]")
_FORMAT_REMEDY = "Save it as UTF-8 text with one class a line: all like 0:daisy, or all like daisy."


@dataclass(frozen=True)
class LabelFile:
    name: str
    classes: dict[int, str]  # in the order of their numbers; bare names count from 0
    warnings: list[str] = field(default_factory=list)


def find_label_file(folder: Path) -> LabelFile | None:
    """labels.txt, which is the one that TF-Slim reads, or else label.txt."""
    paths = [path for path in folder.iterdir() if _FILE_NAME.fullmatch(path.name)]
    if not paths:
        return None
    paths.sort(key=lambda path: path.name.casefold(), reverse=True)
    chosen, *others = map(read_label_file, paths)
    for other in others:
        if list(other.classes.values()) != list(chosen.classes.values()):
            raise RequestError(
                f"{chosen.name} and {other.name} list different classes.",
                "Move the one that does not belong to these shards out of the folder.",
            )
    return chosen


def read_label_file(path: Path) -> LabelFile:
    text, warnings = _read_text(path)
    cleaned = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).splitlines()
    lines = {row: line.strip() for row, line in enumerate(cleaned, 1) if line.strip()}
    if not lines:
        raise RequestError(f"{path.name} is empty.", _FORMAT_REMEDY)
    is_numbered = any(map(_NUMBERED.fullmatch, lines.values()))
    classes = _numbered(path, lines) if is_numbered else dict(enumerate(lines.values()))
    # ImageNet has two cranes. Classes are matched by name, so each needs its own.
    if repeated := {name for name, count in Counter(classes.values()).items() if count > 1}:
        names = ", ".join(sorted(repeated))
        warnings.append(f"{path.name} repeats names, which get their numbers added: {names}.")
        classes = {n: f"{name} ({n})" if name in repeated else name for n, name in classes.items()}
    return LabelFile(path.name, classes, warnings)


def _read_text(path: Path) -> tuple[str, list[str]]:
    try:
        content = path.read_bytes()
        charset = detect_charset(content, None, ())
        text = content.decode(charset.name)
    except OSError as error:
        cause = f"{path.name} cannot be read ({error.strerror})."
        raise RequestError(cause, "Make it a readable file.") from error
    except (RequestError, UnicodeDecodeError):
        raise RequestError(f"{path.name} is not plain text.", _FORMAT_REMEDY) from None
    doubt = f"{path.name} was read as {charset.name}. If its names look wrong, save it as UTF-8."
    return text, [doubt] if charset.is_doubtful else []


def _numbered(path: Path, lines: dict[int, str]) -> dict[int, str]:
    classes: dict[int, str] = {}
    for row, line in lines.items():
        match = _NUMBERED.fullmatch(line)
        if not (match and match[2]):
            raise RequestError(
                f"Line {row} of {path.name} is not NUMBER:NAME: {line}", _FORMAT_REMEDY
            )
        if int(match[1]) in classes:
            raise RequestError(
                f"Line {row} of {path.name} uses the number {match[1]} again.",
                "Give each class a number of its own.",
            )
        classes[int(match[1])] = match[2]
    return dict(sorted(classes.items()))
