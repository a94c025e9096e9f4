"""Counting the rows of each id in a long CSV, which takes half the time of loading it and hardly any room."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from timeomni.schema.tables import TableOptions
from timeomni.tables.cells import Grid
from timeomni.tables.header import HEAD
from timeomni.tables.roles import named_ids
from timeomni.tables.sizes import Sizes
from timeomni.tables.table import TableLimits
from timeomni.tables.timing import find_timing

_BLOCK = 4 << 20
_MOST_ODD_ROWS = 100_000  # of another width than the others. Each is a call of Python


def check_ids(data: bytes, delimiter: str, width: int, head: Grid, options: TableOptions, limits: TableLimits) -> None:
    """Refuses a table by the ids that it names. Up to `HEAD` of them may be notes, which the reader will leave out."""
    if not (ids := named_ids(head, options, find_timing(head, options))):
        return
    names = [str(head.columns[place].name) for place in ids]  # their places in the file
    seen, rows = pa.array([], pa.string()), np.zeros(0, int)
    for block in _ids_by_block(data, delimiter, width, names, first_row=int(head.rows[0])):
        coded = pa.concat_arrays([seen, block]).dictionary_encode()
        more = np.bincount(coded.indices[len(seen) :], minlength=len(coded.dictionary))
        seen, rows = coded.dictionary, more + np.pad(rows, (0, len(more) - len(rows)))
        limits.check(series=len(seen) - HEAD)
    if limits.check_sizes and not (options.covariates or options.known_covariates):  # whose future has rows too
        is_series = np.array(pc.not_equal(pc.utf8_trim(seen, "/ "), ""))
        is_series[np.flatnonzero(rows < HEAD)[-HEAD:]] = False
        limits.check_sizes(Sizes(rows[is_series].tolist(), ids=seen.filter(is_series).to_pylist()))


def _ids_by_block(data: bytes, delimiter: str, width: int, names: list[str], first_row: int) -> Iterator[pa.Array]:
    """Rows that Arrow cannot read are left out, so the ids have at least these."""
    columns, odd_rows = [str(place) for place in range(width)], count()
    with suppress(pa.ArrowInvalid):
        for batch in pa.csv.open_csv(
            pa.BufferReader(data),
            pa.csv.ReadOptions(column_names=columns, skip_rows=first_row - 1, use_threads=False, block_size=_BLOCK),
            pa.csv.ParseOptions(
                delimiter=delimiter,
                invalid_row_handler=lambda _: "skip" if next(odd_rows) < _MOST_ODD_ROWS else "error",
            ),
            pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), include_columns=names),
        ):
            yield pc.binary_join_element_wise(*batch.columns, "/") if len(names) > 1 else batch[0]
