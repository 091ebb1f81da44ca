"""A comparison's table for the terminal. Nothing in it is ever cut short."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len

from ..reports.comparison.table import ABSENT, Column

_GUTTER = "  "


def table_lines(columns: Sequence[Column], width: int) -> list[str]:
    """Two lines of headings, then the rows. Settings that do not fit get a line of their own."""
    lines = _aligned(columns)
    settings = [column for column in columns if column.is_setting]
    if not settings or max(map(cell_len, lines)) <= width:
        return lines
    numbers, *figures = (column for column in columns if not column.is_setting)
    above, below, *rows = (_GUTTER + line for line in _aligned(figures))
    lines = [above, below]
    for index, row in enumerate(rows):
        own = [column for column in settings if column.cells[index] != ABSENT]
        overrides = [f"{''.join(column.heading)}={column.cells[index]}" for column in own]
        lines += [*_wrapped(f"#{numbers.cells[index]}", overrides, width), row]
    return lines


def _aligned(columns: Sequence[Column]) -> list[str]:
    return [_GUTTER.join(line).rstrip() for line in zip(*map(_padded, columns), strict=True)]


def _padded(column: Column) -> Iterator[str]:
    texts = [*column.heading, *column.cells]
    width = max(map(cell_len, texts))
    for text in texts:
        padding = " " * (width - cell_len(text))
        yield padding + text if column.is_number else text + padding


def _wrapped(line: str, words: Sequence[str], width: int) -> Iterator[str]:
    for position, word in enumerate(words):
        if position and cell_len(f"{line} {word}") > width:
            yield line
            line = _GUTTER
        line += f" {word}"
    yield line
