"""From CSV to its grid of cells."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from charset_normalizer import from_bytes

from timeomni.errors import InvalidInput, Malformed, TooLarge
from timeomni.schema.tables import TableOptions
from timeomni.tables.cells import TEXT, Grid, Kind, kind_of
from timeomni.tables.header import HEAD, under_header
from timeomni.tables.marks import count_marks
from timeomni.tables.roles import check_points
from timeomni.tables.table import TableLimits
from timeomni.tables.tally import check_ids

# What spreadsheets save. Among more of them, a file with a few accents would often get the wrong one.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*([\[\]{"]|-?[\d.]+\s*,))')  # and not a header such as [Date],[Sales]
_START = 2_000_000  # bytes that the delimiter is told by


def csv_grid(data: bytes, options: TableOptions, limits: TableLimits) -> Grid:
    data, encoding = _in_utf8(data, options.encoding)
    text = data[:_START].decode("utf-8-sig", errors="ignore")
    if b"\0" in data:
        raise InvalidInput(
            "The file holds NUL characters. If it is not damaged, set `encoding` to utf-16-le or utf-16-be."
        )
    if not text or text.isspace():
        raise Malformed("The file is empty.")
    if re.match(r"\s*<(\?xml|!doctype|html)", text[:256], re.IGNORECASE):
        raise Malformed("The file is a web page or XML, and no table. Download the data itself, as CSV or xlsx.")
    if _JSON.match(text[:256]):
        raise Malformed(
            "The file is JSON. The only JSON that is read as a table is the answer of Prometheus' query_range. "
            "Save the data as CSV or Parquet."
        )
    try:
        heads = {mark: _head(text, mark, options) for mark in options.delimiter or ",;\t|"}
    except csv.Error as error:
        raise _ill_formed(error) from None
    delimiter = max(heads, key=lambda mark: _fitness(heads[mark]))
    grid = _parsed(data, delimiter, heads[delimiter], options, limits)
    return replace(grid, delimiter=delimiter, source=grid.source | {"encoding": encoding})


def sheet_grid(data: bytes, options: TableOptions, limits: TableLimits) -> Grid:
    """From the CSV that `sheets` writes."""
    if not data.strip(b",\r\n"):
        raise Malformed("The sheet is empty.")
    return _parsed(data, ",", _head(data[:_START].decode(errors="ignore"), ",", TableOptions()), options, limits)


def _lines(data: bytes) -> int:
    return max(count_marks(data, end) if end in data else 0 for end in (b"\n", b"\r"))


def _in_utf8(data: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The file as UTF-8, and the encoding that it had."""
    if encoding in (None, "utf-8") and data.isascii() and b"\0" not in data:  # most are, and decoding would copy them
        return data, "utf-8"
    text, encoding = _decoded(data, encoding)
    return data if encoding == "utf-8" else text.encode(), encoding


def _decoded(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and its encoding."""
    advice = "Save it as CSV UTF-8, or set `encoding` to what it is, such as cp1250 or shift-jis."
    if encoding is None:
        if (match := from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()) is None:
            raise InvalidInput(f"The file is not text in UTF-8, UTF-16 or cp1252. {advice}")
        return str(match), match.encoding.replace("_", "-")
    try:
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    except UnicodeError:
        raise InvalidInput(f"The file is not {encoding} text. {advice}") from None
    except LookupError, ValueError:
        raise InvalidInput(f"`encoding`: {encoding!r} is unknown. Use one such as cp1252.") from None


def _parsed(data: bytes, delimiter: str, head: list[list[str]], options: TableOptions, limits: TableLimits) -> Grid:
    """`data` is UTF-8, and `head` its first rows."""

    def first_rows() -> Grid:
        return under_header(pd.DataFrame(head, dtype=TEXT).fillna(""), options.header_row)

    width, lines = max(map(len, head)), _lines(data)
    limits.check(points=lines - HEAD)  # a blank line takes a row's room too
    limits.check(columns=width, cells=width * lines)
    try:
        check_points(lines - HEAD, width, first_rows, options, limits)
    except TooLarge:  # a spreadsheet writes empty rows too, which hold no points but are slow to count
        empty = data.count(("\n" + delimiter * (width - 1)).encode()) if width > 1 else 0
        check_points(lines - empty - HEAD, width, first_rows, options, limits)
    if lines > limits.series:
        with suppress(InvalidInput, Malformed):  # the first rows may make less sense than all of them
            check_ids(data, delimiter, width, first_rows(), options, limits)
    cells = _regular_cells(data, delimiter, width, lines)
    return under_header(_any_cells(data, delimiter, width) if cells is None else cells, options.header_row)


def _regular_cells(data: bytes, delimiter: str, width: int, lines: int) -> pd.DataFrame | None:
    """Arrow is several times as fast as pandas. None where the two could differ, as on short rows or leading spaces."""
    schema, batches = pa.schema((str(place), pa.large_string()) for place in range(width)), []
    try:
        for batch in pa.csv.open_csv(
            pa.BufferReader(data),
            pa.csv.ReadOptions(column_names=schema.names, use_threads=False, block_size=max(1 << 20, width << 12)),
            pa.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pa.csv.ConvertOptions(column_types=schema),
        ):
            if any(pc.any(pc.starts_with(column, " ")).as_py() for column in batch.columns):
                return None
            batches.append(batch)
    except pa.ArrowInvalid:
        return None
    if not (table := pa.Table.from_batches(batches, schema)):
        return None
    # A quote that is never closed takes in the lines after it, or the rest of the last one.
    unclosed = '"' + table[-1][-1].as_py().replace('"', '""')
    if len(table) != lines + (data[-1:] not in b"\r\n") or data.endswith(unclosed.encode()):
        return None
    return table.to_pandas(types_mapper=lambda _: TEXT, use_threads=False)


def _any_cells(data: bytes, delimiter: str, width: int) -> pd.DataFrame:
    try:
        return pd.read_csv(
            io.BytesIO(data),
            sep=delimiter,
            names=range(width),
            dtype=TEXT,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except ValueError as error:
        raise _ill_formed(error) from None


def _ill_formed(error: Exception) -> Malformed:
    return Malformed(
        f"The file is not well-formed CSV: {str(error).split('C error: ')[-1].strip()}. Put quotes around any "
        "cell that holds the delimiter, and close every quote."
    )


def _head(text: str, delimiter: str, options: TableOptions) -> list[list[str]]:
    lines = (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))
    rows: list[list[str]] = []
    try:
        rows.extend(islice(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), HEAD))
    except csv.Error:  # by the wrong delimiter, a wide row is one oversized field
        if options.delimiter:
            raise
    return rows or [[""]]


def _fitness(rows: list[list[str]]) -> tuple[int, int, int]:
    """The right delimiter leaves the most digits in whole numbers and dates, and then the most rows of one width."""
    split = [row[:100] for row in rows if len(row) != 1 or row[0].count(",") < 2]
    whole = [cell for row in split for cell in row if kind_of(cell) in (Kind.NUMBER, Kind.DATE)]
    width, count = Counter(len(row) for row in rows if row or len(rows) == 1).most_common(1)[0] if any(rows) else (0, 0)
    return sum(character.isdigit() for cell in whole for character in cell), count, width
