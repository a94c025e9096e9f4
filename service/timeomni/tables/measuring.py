"""The sizes of a table's series, from its ids and a sample of its times."""

from dataclasses import replace

import numpy as np
import pandas as pd

from timeomni.arrays import Ints, Mask
from timeomni.errors import InvalidInput
from timeomni.schema.tables import TableOptions
from timeomni.tables.cells import TEXT, Grid
from timeomni.tables.groups import Group
from timeomni.tables.moments import row_times
from timeomni.tables.roles import Roles
from timeomni.tables.sizes import Sizes, sample_size
from timeomni.tables.table import Stamp
from timeomni.tables.timing import Timing


def sizes_of(grid: Grid, options: TableOptions, timing: Timing, roles: Roles, groups: list[Group]) -> Sizes:
    if timing.across:
        return Sizes([len(group.rows) * len(timing.across) for group in groups], ids=[group.id for group in groups])
    if roles.covariates:  # rows with no value may hold their future, which is no part of the series
        masks = [_has_value(grid.columns[place]) for place in roles.values]
        rows = [group.rows[mask[group.rows]] for group in groups for mask in masks]
    else:
        rows = [group.rows for group in groups for _ in roles.values]
    ids = [group.label(grid.names[place], len(roles.values)) for group in groups for place in roles.values]
    samples = _samples(grid, options, timing.down["time"], rows) if [*timing.down] == ["time"] else {}
    return Sizes(list(map(len, rows)), len(roles.covariates), samples, ids)


def _has_value(column: pd.Series) -> Mask:
    """A text that begins as a number does is taken for one."""
    has_value = (column >= "-0") & (column < ":") if column.dtype == TEXT else column.notna()
    mask: Mask = has_value.to_numpy(bool, na_value=False)
    return mask


def _samples(grid: Grid, options: TableOptions, place: int, rows: list[Ints]) -> dict[int, list[Stamp]]:
    """The first stamps and the last of each series. There are none where it takes all the times to read these."""
    filled = [number for number, own in enumerate(rows) if len(own)]
    if not filled:
        return {}
    at = np.append(np.arange(sample_size(len(rows)) - 1), len(grid.rows))  # a short series repeats its last row
    sampled = np.array([rows[number].take(at, mode="clip") for number in filled])
    is_sampled = np.zeros(len(grid.rows), bool)
    is_sampled[sampled] = True
    column = replace(grid, names=[grid.names[place]], columns=[grid.columns[place]]).only(is_sampled)
    of_rows = row_times(column, Timing({"time": 0}), options)
    try:
        times = of_rows.times()
    except InvalidInput:
        return {}
    if times.notice:  # something was assumed, which the other rows may overturn
        return {}
    assert of_rows.moments is not None
    stamps = np.array(times.stamps, object)[of_rows.moments[np.searchsorted(np.flatnonzero(is_sampled), sampled)]]
    return dict(zip(filled, stamps.tolist(), strict=True))
