"""What the text of one cell can mean."""

import math
import re
from decimal import Decimal
from typing import NamedTuple

POINT, COMMA = "point", "comma"
MISSING = frozenset(
    {"", "-", "--", "–", "—", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan"}
    | {"null", "none", "\\n"}
)
CURRENCIES = "$€£¥₹₩₽₺₪₫฿₱₴₦"
# Not any three capitals: "ABC 123" is a code.
_CURRENCY = (
    rf"[A-Z]{{0,2}}[{CURRENCIES}]|USD|EUR|GBP|CHF|JPY|CNY|RMB|HKD|TWD|KRW|INR|CAD|AUD|NZD|SGD|SEK"
    r"|NOK|DKK|PLN|CZK|HUF|RUB|BRL|MXN|ZAR|AED|(?:kr|Rs|Rp|Fr)\.?"
)

INVISIBLE = str.maketrans("", "", "\0\x1a\u200b\u200e\u200f\ufeff")
# NFKC would do much of this, but it also turns 10² into 102.
_PLAIN_FORMS = {
    **INVISIBLE,
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},  # full-width ASCII
    **str.maketrans("−–’\xa0\u202f\u2009￥", "--'   ¥"),
}
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<currency>{_CURRENCY}|) ?(?P<late_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[.,' ]?\d)*\.?)(?P<exponent>(?:[eE][-+]?\d+)?)(?P<last_sign>-?)"
    rf" ?(?P<unit>(?:[%°℃㎡{CURRENCIES}]|[^\W\d_²³])(?:[^\W\d_]|[/.]){{0,7}}|)"
)
# Accounting formats put a loss in brackets, and write zero as a dash beside the currency.
_BRACKETED = re.compile(r"([^()]*)\(([^()]+)\)([^()]*)")
_DASH = re.compile(rf"({_CURRENCY}) ?-+|-+ ?({_CURRENCY})")
# Groups of two are the Indian way: 12,34,567.
_WITH_POINT = re.compile(r"(?:\d*|(?!0)\d{1,3}(?:,\d\d)*([,' ])\d{3}(?:\1\d{3})*)(?:\.\d*)?")
_WITH_COMMA = re.compile(r"(?:\d*|(?!0)\d{1,3}([.' ])\d{3}(?:\1\d{3})*)(?:,\d+)?")
_FROM_POINT = str.maketrans("", "", ",' ")
_FROM_COMMA = str.maketrans(",", ".", ".' ")
_STORED = re.compile(r"-?\d+e-[1-9]\d*", re.ASCII)
_COMMON = {
    POINT: re.compile(r"-?(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?", re.ASCII),
    COMMA: re.compile(r"-?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?", re.ASCII),
}


class Number(NamedTuple):
    """A cell's value under each decimal mark, or None where that mark cannot explain it."""

    point: float | None
    comma: float | None
    unit: str

    @property
    def proven_mark(self) -> str | None:
        return COMMA if self.point is None else POINT if self.comma is None else None

    @property
    def is_ambiguous(self) -> bool:
        return self.proven_mark is None and self.point != self.comma


def normalize_cell(cell: str) -> str:
    return cell.translate(_PLAIN_FORMS).strip()


def is_missing(cell: str) -> bool:
    return normalize_cell(cell).lower() in MISSING


def is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit) is not None


def stored_as_text(value: object) -> str:
    """A value of a workbook or a Parquet file as a cell."""
    if not isinstance(value, float | Decimal):
        return "" if value is None else str(value)
    if not math.isfinite(value):
        return str(value)
    if value == int(value):
        return str(int(value))
    # 1.234 becomes 1234e-3: without a decimal mark, it cannot be taken for thousands.
    sign, digits, exponent = Decimal(str(value)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def as_shown(cell: str) -> str:
    """Undoes `stored_as_text`, for a number that serves as a name."""
    return repr(float(cell)) if _STORED.fullmatch(cell) else cell


def parse_common(cell: str, mark: str) -> float | None:
    """The usual spellings only, several times faster than parse_number."""
    if not _COMMON[mark].fullmatch(cell):
        return None
    return float(
        cell.replace(",", "") if mark == POINT else cell.replace(".", "").replace(",", ".")
    )


def parse_number(cell: str) -> Number | None:
    """Reads `-1,234.5`, `1 234,5`, `(12.50)`, `12-`, `$5`, `1e-3`, `12 kg`, `5%` and the like."""
    text = " ".join(normalize_cell(cell).split())
    if (loss := _BRACKETED.fullmatch(text)) and is_currency((loss[1] + loss[3]).strip() or "$"):
        text = f"-{loss[1].strip()}{loss[2].strip()}{loss[3]}"
    if not (match := _NUMBER.fullmatch(text)):
        return Number(0.0, 0.0, zero[1] or zero[2]) if (zero := _DASH.fullmatch(text)) else None
    first_sign, currency, late_sign, digits, exponent, last_sign, unit = match.groups()
    if len(sign := first_sign + late_sign + last_sign) > 1:
        return None
    if unit == "%" and not exponent:
        exponent = "e-2"  # unlike a division, this gives exactly the value of the decimal spelling
    elif unit == "%":
        return None
    point = comma = None
    if _WITH_POINT.fullmatch(digits):
        point = float(sign + digits.translate(_FROM_POINT) + exponent)
    if _WITH_COMMA.fullmatch(digits):
        comma = float(sign + digits.translate(_FROM_COMMA) + exponent)
    return None if point is None and comma is None else Number(point, comma, currency + unit)
