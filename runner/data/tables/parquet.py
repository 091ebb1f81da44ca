"""Reads a Parquet file."""

import io
import itertools
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...errors import RequestError
from .cells import stored_as_text
from .limits import check_size
from .sheet import Grid, Row


def parquet_grid(data: bytes) -> Grid:
    return Grid(_rows(data))


def _rows(data: bytes) -> Iterator[Row]:
    try:
        file = pq.ParquetFile(io.BytesIO(data))
        names, groups = file.schema_arrow.names, range(file.num_row_groups)
        check_size(
            size_in_bytes=sum(file.metadata.row_group(group).total_byte_size for group in groups),
            cells=file.metadata.num_rows * len(names),
        )
        # pandas stores its index under such a name.
        yield 1, ["" if name.startswith("__index_level_") else name for name in names]
        batches = (zip(*map(_cells, each.columns), strict=True) for each in file.iter_batches(4096))
        yield from enumerate(map(list, itertools.chain.from_iterable(batches)), 2)
    except (pa.ArrowException, OSError) as error:
        raise RequestError(
            f"The file is not readable Parquet ({error}).", "Copy or export it again."
        ) from error


def _cells(column: Any) -> list[str]:
    if pa.types.is_float32(column.type):  # 0.1 stays 0.1
        column = column.cast(pa.string()).cast(pa.float64())
    return list(map(stored_as_text, column.to_pylist()))
