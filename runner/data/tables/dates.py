"""Whether a column holds dates, and their values."""

import contextlib
import math
import re
from collections.abc import Iterable
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from ...errors import RequestError
from .cells import is_missing, normalize_cell
from .columns import Column

_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d"),
    *("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
    *("%Y-%m", "%Y/%m", "%Y年%m月", "%m/%Y", "%m.%Y", "%b %Y", "%B %Y"),
)
# A time zone is passed over: the time that the clock showed tells more about the hour of the day.
_TIME = re.compile(
    r"[T, ]+([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:\.\d+)?)? ?([AP]M)? ?(?:Z|UTC|[-+][\d:]+)?$",
    re.IGNORECASE,
)
_EPOCH = datetime(1970, 1, 1)
_CELLS_TRIED = 20


def holds_dates(column: Column) -> bool:
    if column.unit is not None:
        return False
    cells = column.sample_cells[:: max(1, len(column.sample_cells) // _CELLS_TRIED)]
    days = [_split(cell)[0] for cell in cells if re.search(r"\d\d", cell)]
    return any(2 * np.isfinite(_parse(days, each)).sum() > len(cells) for each in _FORMATS)


def is_date(cell: str) -> bool:
    return any(np.isfinite(_parse([_split(cell)[0]], each)[0]) for each in _FORMATS)


def read_dates(column: Column, usual: str = "") -> tuple[NDArray[np.float64], str]:
    """Seconds since 1970, NaN where missing, and the format. `usual` settles a doubt."""
    labels, codes = column.labels
    parts = [("", 0) if is_missing(label) else _split(label) for label in labels]
    days = sorted({day for day, _ in parts} - {""})
    tried = days[:: max(1, len(days) // _CELLS_TRIED)]
    likely = [each for each in _FORMATS if np.isfinite(_parse(tried, each)).any()] or _FORMATS[:1]
    readings = {each: _parse(days, each) for each in likely}
    most = max(np.isfinite(reading).sum() for reading in readings.values())
    best = [each for each, reading in readings.items() if np.isfinite(reading).sum() == most]
    chosen, *rivals = [usual] if usual in best else best

    def place_of(day: str) -> str:
        index = int(np.argmax(np.array([each == day for each, _ in parts])[codes]))
        return f"Row {column.row_numbers[index]}, column {column.name!r}: {labels[codes[index]]!r}"

    remedy = "Write the dates as 2024-01-31, or choose other columns with data.features=[a,b]."
    if (strays := np.flatnonzero(np.isnan(readings[chosen]))).size:
        raise RequestError(f"{place_of(days[strays[0]])} is not a date like the others.", remedy)
    for rival in rivals:
        if (differing := np.flatnonzero(readings[rival] != readings[chosen])).size:
            one, other = (as_iso(readings[x][differing[:1]])[0][:10] for x in (chosen, rival))
            raise RequestError(f"{place_of(days[differing[0]])} could be {one} or {other}.", remedy)
    midnights = dict(zip(days, readings[chosen], strict=True)) | {"": math.nan}
    return np.array([midnights[day] + time for day, time in parts])[codes], chosen


def as_iso(seconds: NDArray[np.float64]) -> NDArray[np.str_]:
    """Such as 2024-01-31T12:00:00, or nothing for NaN."""
    moments = np.nan_to_num(seconds).astype(np.int64).astype("datetime64[s]")
    return np.where(np.isnan(seconds), "", np.datetime_as_string(moments))


def _split(cell: str) -> tuple[str, int]:
    """The day as written, and the seconds since its midnight."""
    text = normalize_cell(cell)
    if not (time := _TIME.search(text)):
        return text, 0
    hour = int(time[1]) % 12 + 12 * (time[4].upper() == "PM") if time[4] else int(time[1])
    return text[: time.start()], 3600 * hour + 60 * int(time[2]) + int(time[3] or 0)


def _parse(days: Iterable[str], day_format: str) -> NDArray[np.float64]:
    def seconds(day: str) -> float:
        with contextlib.suppress(ValueError):
            return (datetime.strptime(day, day_format) - _EPOCH).total_seconds()
        return math.nan

    return np.fromiter(map(seconds, days), np.float64)
