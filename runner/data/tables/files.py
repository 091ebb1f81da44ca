"""Opens a table's file, whose content, not its name, tells its format."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ...errors import RequestError
from . import limits
from .delimited import delimited_grid
from .header import list_names
from .sheet import Grid, Row, Sheet, filled_rows, gather
from .workbook import choose_sheet, workbook_grid

_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}
_FORMATS_REMEDY = "Give a table as CSV, .xlsx, .xls, .ods or Parquet."


def read_sheet(
    path: Path,
    wanted: Sequence[str],
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    columns: Sequence[str] = (),
) -> Sheet:
    """The file's table as named columns of text."""
    grid = _open(path, wanted, encoding, sheet)
    found = gather(grid.rows, wanted, grid.delimiter, columns)
    found.notices[:0] = filter(None, [*grid.notices, grid.guess])
    found.guess = grid.guess
    return found


def read_rows(
    path: Path, *, encoding: str | None = None, wanted: Sequence[str] = (), sheet: str | None = None
) -> tuple[list[Row], list[str]]:
    """Every filled row as it is, header or not, and the notices of reading them."""
    grid = _open(path, wanted, encoding, sheet)
    return list(filled_rows(grid.rows)), list(filter(None, [*grid.notices, grid.guess]))


def _open(path: Path, wanted: Sequence[str], encoding: str | None, sheet: str | None) -> Grid:
    try:
        data, sheet = _unpack(_read(path), sheet)
        if data.startswith(_ZIP):
            _open_zip(data)  # a workbook that was packed is held to the limit too
    except (
        OSError,
        EOFError,
        RuntimeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        raise RequestError(
            f"The file is not a readable workbook or archive ({error}).",
            "Copy or save it again, without a password.",
        ) from error
    if data.startswith((_ZIP, _OLD_EXCEL)):
        return workbook_grid(data, wanted, sheet)
    if sheet is not None:
        raise RequestError("The file has no sheets.", "Leave data.sheet out.")
    if data.startswith(_PARQUET):
        from .parquet import parquet_grid  # pyarrow is slow to import

        return parquet_grid(data)
    if data.startswith(b"%PDF") or data[257:262] == b"ustar":
        kind = "a PDF document" if data.startswith(b"%PDF") else "a tar archive"
        raise RequestError(f"The file is {kind}.", _FORMATS_REMEDY)
    return delimited_grid(data, wanted, encoding)


def _read(path: Path) -> bytes:
    try:
        if not path.is_file():
            cause = "This is not a file." if path.exists() else "There is no such file."
            raise RequestError(cause, _FORMATS_REMEDY)
        limits.check_size(size_in_bytes=path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise RequestError(
            f"The file cannot be read ({error.strerror}).",
            "Check its permissions, and close any program that holds it open.",
        ) from error


def _open_zstandard(stream: io.BytesIO) -> Any:
    import pyarrow

    return pyarrow.CompressedInputStream(stream, "zstd")


_DECOMPRESSORS: dict[bytes, Callable[[io.BytesIO], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": _open_zstandard,
}


def _unpack(data: bytes, sheet: str | None) -> tuple[bytes, str | None]:
    """What is inside, and `sheet` unless it has chosen a file from an archive."""
    for signature, decompressor in _DECOMPRESSORS.items():
        if data.startswith(signature):
            stream, unpacked = decompressor(io.BytesIO(data)), io.BytesIO()
            while unpacked.write(stream.read(1 << 24)):
                limits.check_size(size_in_bytes=unpacked.tell())
            return unpacked.getvalue(), sheet
    if not data.startswith(_ZIP) or _WORKBOOK_PARTS & set((archive := _open_zip(data)).namelist()):
        return data, sheet
    names = [x for x in archive.namelist() if x.rpartition("/")[2][:1] not in ("", ".")]
    if len(names) == 1 and sheet != names[0]:
        return archive.read(names[0]), sheet
    if sheet is None:
        raise RequestError(
            f"The archive has {len(names)} files: {list_names(names, 10)}.",
            "Choose one with data.sheet=NAME.",
        )
    return archive.read(choose_sheet(sheet, names)), None


def _open_zip(data: bytes) -> zipfile.ZipFile:
    archive = zipfile.ZipFile(io.BytesIO(data))
    limits.check_size(size_in_bytes=sum(member.file_size for member in archive.infolist()))
    return archive
