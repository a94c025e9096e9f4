"""The rows of each id."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

from timeomni.arrays import Ints
from timeomni.errors import InvalidInput
from timeomni.tables.cells import PLACE, Grid, distinct, plain, quoted, texts_of
from timeomni.tables.table import LONGEST_NAME, TableLimits


@dataclass(frozen=True)
class Group:
    id: str | int | None  # None where the table has no ids
    cells: dict[str, str | int]  # in each id column, by its name
    rows: Ints

    def label(self, column: str, columns: int) -> str | int:
        """The id of its series in one of so many columns of values."""
        return column if self.id is None else self.id if columns == 1 else f"{self.id}/{column}"


def groups_of(grid: Grid, places: list[int], limits: TableLimits) -> list[Group]:
    """In the order in which ids first appear."""
    if not places:
        return [Group(None, {}, np.arange(len(grid.rows)))]
    codes, names = _ids_in(grid, places[0], limits)
    ids = [[name] for name in names]
    for place in places[1:]:
        own, names = _ids_in(grid, place, limits)
        codes, pairs = pd.factorize(codes.astype(np.int64) * len(names) + own)
        limits.check(series=len(pairs))
        ids = [[*ids[pair // len(names)], names[pair % len(names)]] for pair in pairs.tolist()]
    stops = np.cumsum(np.bincount(codes))
    rows = np.split(np.argsort(codes, kind="stable").astype(PLACE), stops[:-1])
    columns = [grid.names[place] for place in places]
    groups = [
        Group(_joined(cells), dict(zip(columns, cells, strict=True)), own) for cells, own in zip(ids, rows, strict=True)
    ]
    if unnamed := [group for group in groups if group.id == ""]:
        raise grid.fault(places[0], unnamed[0].rows[0], "is an empty id. Give every row its id.")
    if (repeated := pd.Index([group.id for group in groups]).duplicated()).any():
        group = groups[repeated.argmax()]
        raise InvalidInput(
            f"Row {grid.rows[group.rows[0]]}: its `id_columns` make {quoted([group.id])} once joined with /, as "
            "another series' do. Rename one."
        )
    return groups


def _ids_in(grid: Grid, place: int, limits: TableLimits) -> tuple[Ints, list[str | int]]:
    """Each row's place among one column's ids, and those ids."""
    codes, values = distinct(grid.columns[place])
    limits.check(series=len(values))  # before each becomes an object
    if values.dtype.kind in "iu" and not values.hasnans:
        return codes, values.tolist()
    labels = texts_of(values)
    if not grid.typed:
        labels = [unicodedata.normalize("NFC", label).strip() for label in labels]
    merged, names = pd.factorize(pd.Index(labels))
    return merged.astype(PLACE)[codes], names.tolist()


def _joined(cells: list[str | int]) -> str | int:
    """One of several cells may be empty, as a province is where a row stands for a whole country."""
    return cells[0] if len(cells) == 1 else "/".join(str(cell) for cell in cells if cell != "")


def refuse_misspelt(grid: Grid, place: int, groups: list[Group], moments: Ints) -> None:
    """Ids that look alike and never share a time are one series, cut in two."""
    seen: dict[str, Group] = {}
    for group in groups:
        other = seen.setdefault(re.sub(r"\s+|[\W_]+$", "", plain(str(group.id))[:LONGEST_NAME]), group)
        if other is not group and not np.isin(moments[group.rows], moments[other.rows]).any():
            rare, common = sorted((group, other), key=lambda either: len(either.rows))
            advice = "Spell them alike, or set `id_columns` to keep them apart."
            raise grid.fault(place, rare.rows[0], f"looks like another spelling of {quoted([common.id])}. {advice}")
