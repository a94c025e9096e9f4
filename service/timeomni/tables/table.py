"""What the reader gives, and the limits that it keeps to."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from timeomni.arrays import Floats, Ints
from timeomni.errors import TooLarge
from timeomni.schema.replies import Notice
from timeomni.schema.tables import TableSource
from timeomni.tables.sizes import CheckSizes

Stamp = str | float
Stamps = NDArray[np.datetime64]

LONGEST_NAME = 256  # of an id or a category


@dataclass(frozen=True)
class TableSeries:
    """In the order of the table's rows. `series.placement` puts it on its grid."""

    id: str | int
    values: Floats  # NaN where missing
    timestamps: list[Stamp]  # ISO 8601 or numbers; row numbers from 1 where the table has no times
    rows: Ints  # of each value, as a spreadsheet numbers them
    source: TableSource
    covariates: dict[str, np.ndarray] = field(default_factory=dict)  # floats, or texts with None where missing
    fault: str | None = None  # why it cannot be read. Then its values are infinite, so that every task skips it


@dataclass(frozen=True)
class Table:
    series: list[TableSeries]
    notices: list[Notice]  # whatever was left out or assumed
    timezone: str | None = None  # of a typed time column
    id_column: str | None = None  # where the ids are one column's cells
    time_column: str | None = None
    is_relayed: bool = False  # it is a part of a larger table, which a client has read and warns of itself


@dataclass(frozen=True)
class TableLimits:
    bytes: float = float("inf")  # once unpacked
    cells: float = float("inf")
    columns: float = float("inf")
    series: float = float("inf")
    points: float = float("inf")
    check_sizes: CheckSizes | None = None  # is called as soon as they are known

    def check(self, **sizes: int) -> None:
        for name, size in sizes.items():
            if size > (limit := getattr(self, name)):
                raise TooLarge(f"The table holds more than the limit of {limit:,} {name}. Split it.")
