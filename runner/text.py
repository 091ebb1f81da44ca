"""Turns the bytes of a user's file into text."""

import codecs
import math
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import charset_normalizer

from .errors import RequestError

_MARKED, _UNMARKED = ("utf_16", "utf_32"), ("utf_16_le", "utf_16_be")
UNICODE = ("utf_8", *_MARKED, *_UNMARKED)
# Ties go to the earlier. GB 2312 is the usual part of GB 18030, whose rest also fits `Höhe`.
COMMON = ("utf_8", *_MARKED, "gb2312", "cp1252", "gb18030", "latin_1", *_UNMARKED)
# A few words cannot tell these from the common ones, so only a word that was typed brings them in.
_OTHERS = ("cp932", "cp949", "cp950", "cp1251", "cp1250", "mac_roman")
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_SEARCHED_BYTES = 1 << 18
_REMEDY = "Name the file's encoding, such as data.encoding=gbk or data.encoding=windows-1252."


class Text(NamedTuple):
    """`is_guessed` is false for Unicode, and for an encoding that was the caller's choice."""

    content: str
    encoding: str
    is_guessed: bool

    @property
    def guess(self) -> str:
        """What to tell the user if the encoding was guessed."""
        return (
            f"The encoding was guessed to be {self.encoding}. If words look wrong, name the right "
            "one, such as data.encoding=shift_jis, euc-kr, big5, gbk or windows-1251."
        )


def decode_text(data: bytes, encoding: str | None = None, choices: Sequence[str] = COMMON) -> Text:
    """A byte-order mark decides, then `encoding`, then which of `choices` reads most like text."""
    if encoding is not None and not data.startswith(_BYTE_ORDER_MARKS):
        return Text(_decode_as(data, encoding), encoding, is_guessed=False)
    # UTF-16 without a mark has NULs, in its line ends if nowhere else. Other text has none.
    has_nuls = b"\0" in data[:_SEARCHED_BYTES].rstrip(b"\0")
    possible = [name for name in choices if has_nuls or name not in _UNMARKED] or ["utf_8"]
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=possible, threshold=math.inf, preemptive_behaviour=False
    )

    def rank(match: charset_normalizer.CharsetMatch) -> tuple[bool, float, int]:
        is_sure = match.bom or (match.encoding == "utf_8" and not (has_nuls and data.isascii()))
        place = min(choices.index(name) for name in match.could_be_from_charset if name in choices)
        return not is_sure, round(match.chaos, 2), place

    best = min(matches, key=rank, default=None)
    if best is None or (has_nuls and not best.bom and best.chaos > 1):
        raise RequestError("The file is not text, or its encoding is unusual or mixed.", _REMEDY)
    name = best.encoding.replace("_", "-")
    return Text(str(best), name, is_guessed=best.encoding not in UNICODE)


def encodings_with(words: Sequence[str], data: bytes) -> list[str]:
    """The encodings in which the start of `data` has the most of these words, in any case."""
    keys, head = [_fold(word) for word in words if not word.isascii()], data[:_SEARCHED_BYTES]
    # Read as UTF-16, any text has words by chance.
    found = {
        name: sum(key in text for key in keys)
        for name in COMMON + _OTHERS
        if keys and name not in _MARKED + _UNMARKED
        for text in [_fold(head.decode(name, "replace"))]
    }
    if not (most := max(found.values(), default=0)):
        return list(COMMON)
    best = [name for name, count in found.items() if count == most]
    return [name for name in best if name in COMMON] or best


def _fold(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def _decode_as(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = len((data[: error.start] + b".").splitlines())
        found = data[error.start : error.end].hex(" ")
        cause = f"Line {line} is not {encoding}: it has byte {found}."
    except (LookupError, ValueError):
        cause = f"data.encoding={encoding} is not an encoding."
    raise RequestError(cause, _REMEDY)
