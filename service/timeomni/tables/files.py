"""From a file's bytes to its grid of cells. Its format is told by its first bytes, and its size before it is loaded."""

import copy
import io
import re
import sys
import zipfile
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial

import pyarrow as pa

from timeomni.errors import InvalidInput, Malformed, TimeOmniError
from timeomni.schema.replies import Notice
from timeomni.schema.tables import TableOptions
from timeomni.tables.cells import Grid, Kind, quoted
from timeomni.tables.columnar import arrow_file_grid, parquet_grid
from timeomni.tables.delimited import csv_grid, sheet_grid
from timeomni.tables.table import TableLimits
from timeomni.tables.timing import find_timing
from timeomni.tables.workbook import Sheet, check_values, sheets_of

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_OTHER_FORMATS = {
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|....ftyp(heic|avif|mif1)": "an image",
    rb"(<\?xml[^>]*>\s*)?<svg": "an image",
    rb"%PDF": "a PDF",
    rb"7z\xbc\xaf|Rar!|\xfd7zXZ|BZh\d1AY": "packed in another way than zip or gzip",
}
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}  # of Excel and OpenDocument
_BLOCK = 1 << 20
_MOST_SHEETS = 32  # that are searched for series
_FEWEST_TIMES = 4  # that make a sheet's dates a series, and not the details of a cover page


def unpacked(data: bytes, limits: TableLimits) -> bytes:
    """The content of a gzip or zstd file, and any other as it is."""
    if not (codec := next((codec for start, codec in _CODECS.items() if data.startswith(start)), None)):
        return data
    with _reading(codec):
        stream = pa.CompressedInputStream(pa.BufferReader(data), codec)
        return b"".join(_within(iter(partial(stream.read, _BLOCK), b""), limits))


def read_grid(data: bytes, options: TableOptions, limits: TableLimits) -> Grid:
    if data.startswith(b"PK\x03\x04"):
        with _reading("a workbook or zip file"):
            archive = zipfile.ZipFile(io.BytesIO(data))
            _check_size(archive, limits)
            if not _WORKBOOK_PARTS & set(archive.namelist()):
                return _best(_members(archive, options.sheet), _single_grid, options, limits)
    elif not data.startswith(b"\xd0\xcf\x11\xe0"):  # xls
        return _single_grid(data, options, limits)
    return _best(sheets_of(data, options.sheet, limits), sheet_grid, options, limits)


def _single_grid(data: bytes, options: TableOptions, limits: TableLimits) -> Grid:
    if data.startswith(b"PAR1"):
        with _reading("Parquet"):
            return parquet_grid(data, options, limits)
    if data.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        with _reading("Arrow"):
            return arrow_file_grid(data, options, limits)
    if data.startswith(b"PK\x03\x04"):
        raise Malformed("The zip file holds a workbook or another zip file. Unpack it, and send that.")
    for start, name in _OTHER_FORMATS.items():
        if re.match(start, data[:256], re.DOTALL):
            raise Malformed(f"The file is {name}. Send the numbers themselves, as CSV, Parquet or a workbook.")
    return csv_grid(data, options, limits)


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except TimeOmniError, MemoryError:
        raise
    except Exception:  # a damaged file can raise nearly anything inside its library
        raise Malformed(f"The file cannot be read as {kind}. It may be cut short; save it again.") from None


def _within(blocks: Iterable[bytes], limits: TableLimits) -> Iterator[bytes]:
    size = 0
    for block in blocks:
        limits.check(bytes=(size := size + len(block)))
        yield block


def _check_size(archive: zipfile.ZipFile, limits: TableLimits) -> None:
    """By unpacking it a block at a time, whatever its table of contents says."""
    values = Counter[str]()  # in each sheet of an xlsx

    def blocks() -> Iterator[bytes]:
        for member in map(copy.copy, archive.infolist()):
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("other methods cannot be unpacked a block at a time, and no workbook uses them")
            member.file_size = sys.maxsize  # or reading would stop at the declared size
            with archive.open(member) as part:
                for block in iter(partial(part.read, _BLOCK), b""):
                    if member.filename.startswith("xl/worksheets/"):
                        values[member.filename] += block.count(b"</v>")
                    yield block

    limits.check(bytes=sum(member.file_size for member in archive.infolist()))
    for _ in _within(blocks(), limits):
        pass
    check_values(min(filter(None, values.values()), default=0), limits)  # any of them may be the one that is read


def _members(archive: zipfile.ZipFile, wanted: str | None) -> Generator[Sheet]:
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.|__MACOSX)", name)]
    if wanted and wanted not in names:
        raise InvalidInput(f"`sheet`: there is no file {wanted[:60]!r} among {quoted(names)}.")
    for name in [wanted] if wanted else names:
        yield Sheet(name, names, archive.read(name))


def _best(
    sheets: Generator[Sheet],
    read: Callable[[bytes, TableOptions, TableLimits], Grid],
    options: TableOptions,
    limits: TableLimits,
) -> Grid:
    """The first sheet with times and numbers. Failing that, the first with numbers, or the first of all."""
    ranked: list[tuple[int, Sheet, Grid | TimeOmniError]] = []
    with closing(sheets):
        for _, sheet in zip(range(_MOST_SHEETS), sheets, strict=False):
            try:
                grid = read(sheet.content, options, limits)
                ranked.append((_sense(grid, options), sheet, grid))
            except (InvalidInput, Malformed) as error:
                ranked.append((0, sheet, error))
            ranked = [max(ranked, key=lambda one: one[0])]
            if ranked[0][0] == 2:
                break
    if not ranked:
        raise Malformed("The file holds no sheet or table.")
    _, sheet, best = ranked[0]
    others = f"Only {sheet.name!r} was read. Set `sheet` for another of {quoted(sheet.all_names)}."
    has_others = len(sheet.all_names) > 1 and not options.sheet
    if isinstance(best, TimeOmniError):
        raise InvalidInput(f"{best} {others}" if has_others else str(best))
    notices = [Notice("sheets_ignored", others)] * has_others + best.notices
    return replace(best, notices=notices, source=best.source | {"sheet": sheet.name})


def _sense(grid: Grid, options: TableOptions) -> int:
    """2 for times and numbers, 1 for numbers alone. No cell is read, so a bad one cannot make another sheet win."""
    if Kind.NUMBER not in grid.kinds:
        return 0
    with suppress(InvalidInput):  # which a table raises when its times could be read in several ways
        timing = find_timing(grid, options)
        has_values = any(kind is Kind.NUMBER and p not in timing.down.values() for p, kind in enumerate(grid.kinds))
        times = sum(any(map(str.isdigit, cell)) for cell in grid.sample(timing.column or 0)) * bool(timing.down)
        return 2 if has_values and (timing.across or times >= _FEWEST_TIMES) else 1
    named = {*options.id_columns, *options.value_columns, *options.covariates, options.time_column} - {None}
    return 1 if named and not named & set(grid.names) else 2
