"""From a table to its series."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from narwhals.typing import IntoFrame, IntoSeries

from timeomni.arrays import Floats, Ints
from timeomni.errors import InvalidInput, Malformed
from timeomni.schema.replies import Notice
from timeomni.schema.tables import TableOptions, TableSource
from timeomni.tables import relay
from timeomni.tables.categories import read_categories
from timeomni.tables.cells import Grid, quoted
from timeomni.tables.days import Days
from timeomni.tables.files import read_grid, unpacked
from timeomni.tables.frames import folder_grid, frame_grid
from timeomni.tables.groups import Group, groups_of, refuse_misspelt
from timeomni.tables.measuring import sizes_of
from timeomni.tables.moments import cell_times, row_times
from timeomni.tables.numbers import Numbers, read_numbers
from timeomni.tables.prometheus import is_prometheus, read_prometheus
from timeomni.tables.roles import Roles, find_roles
from timeomni.tables.rows import data_rows
from timeomni.tables.sizes import Sizes
from timeomni.tables.table import LONGEST_NAME, Stamp, Table, TableLimits, TableSeries
from timeomni.tables.timing import Timing, find_timing

Source = bytes | str | PathLike[str] | IntoFrame | IntoSeries | Mapping[str, Any] | list[dict[str, Any]]
_MOST_AXES = 2048  # lists of stamps that are kept for sharing: one for each day of years on which a series may begin


def read_table(
    source: Source,
    options: TableOptions | None = None,
    limits: TableLimits | None = None,
    timezone: str | None = None,
    skips: bool = False,
) -> Table:
    """`source` is a file's bytes or path, a folder, a frame, or the parsed JSON of Prometheus.

    With `skips`, a cell that cannot be read spoils only its own series, as long as another is left.
    """
    options, limits = options or TableOptions(), limits or TableLimits()
    if isinstance(source, Mapping | list):
        return read_prometheus(msgspec.json.encode(source, enc_hook=str), limits)
    if not isinstance(source, bytes | str | PathLike):
        grid = frame_grid(source)
    elif not isinstance(source, bytes) and Path(source).is_dir():
        grid = folder_grid(Path(source))
    elif is_prometheus(data := unpacked(source if isinstance(source, bytes) else Path(source).read_bytes(), limits)):
        return _checked(read_prometheus(data, limits), limits)
    else:
        grid = read_grid(data, options, limits)
        del data  # which may be large
    return _read(grid, options, limits, timezone, skips)


def _checked(table: Table, limits: TableLimits) -> Table:
    if limits.check_sizes:
        limits.check_sizes(Sizes([len(one.values) for one in table.series], ids=[one.id for one in table.series]))
    return table


def _read(grid: Grid, options: TableOptions, limits: TableLimits, timezone: str | None, skips: bool) -> Table:
    if not len(grid.rows) or not grid.columns:
        raise Malformed("The table has no rows of data.")
    if is_relayed := relay.is_relayed(grid):
        grid = relay.with_senders_rows(grid)
    timing = find_timing(grid, options)
    grid = grid.only(data_rows(grid, timing))
    if not len(grid.rows):
        raise Malformed("The table has no rows of data.")
    timed_rows = cache(partial(row_times, grid, timing, options))
    roles = find_roles(grid, options, timing, lambda: timed_rows().moments)
    groups = groups_of(grid, roles.ids, limits)
    limits.check(series=len(groups) * (1 if timing.across else len(roles.values)))
    if limits.check_sizes:  # reading the times and numbers takes far longer than all of the above
        limits.check_sizes(sizes_of(grid, options, timing, roles, groups))
    of_rows = timed_rows()
    if roles.ids and not options.id_columns and of_rows.moments is not None and not grid.typed:
        refuse_misspelt(grid, roles.ids[0], groups, of_rows.moments)

    texts = {p: own for p in roles.covariates if (own := read_categories(grid, p, is_relayed)) is not None}
    numbers = read_numbers(grid, [*roles.values, *(p for p in roles.covariates if p not in texts)], options.decimal)
    values = [numbers.columns[place] for place in roles.values]
    if timing.across:
        cells = np.column_stack(values)
        # Under a time that does not exist, such as 30 February, exports write 0 as often as nothing.
        filled = np.nan_to_num(cells) != 0
    else:
        filled = ~np.logical_and.reduce([np.isnan(column) for column in values])[:, None]
    times, stamp_of = cell_times(grid, timing, options, of_rows, filled, timezone)
    reading = _Reading(grid, timing, roles, numbers, np.array(times.stamps, object), stamp_of, timezone)
    series = list(reading.across(groups, cells) if timing.across else reading.down(groups, texts, filled[:, 0]))

    faults = [one.fault for one in series if one.fault]
    if faults and (not skips or (len(faults) == len(series) and not is_relayed)):
        raise InvalidInput(faults[0])
    if timing.across and not timing.down and not skips:
        series = _without_empty_rows(series, grid)
    if long := next((one for one in series if len(str(one.id)) > LONGEST_NAME), None):
        raise InvalidInput(
            f"Row {long.rows[0]}: the id {quoted([long.id])} is longer than {LONGEST_NAME} characters. Shorten it."
        )
    id_column = grid.names[roles.ids[0]] if len(roles.ids) == len(roles.values) == 1 else None
    time_column = grid.names[timing.down["time"]] if [*timing.down] == ["time"] and not timing.across else None
    notices = [*grid.notices, *filter(None, [times.notice])]
    return Table(series, notices, times.timezone, id_column, time_column, is_relayed)


@dataclass(frozen=True)
class _Reading:
    """A table whose columns have their roles, and whose cells have their numbers and times."""

    grid: Grid
    timing: Timing
    roles: Roles
    numbers: Numbers
    stamps: np.ndarray  # the distinct ones
    stamp_of: Ints  # (rows, names across or 1), with -1 for an empty cell that stands for no time
    timezone: str | None

    def down(self, groups: list[Group], texts: dict[int, np.ndarray], filled: np.ndarray) -> Iterator[TableSeries]:
        """A series for each id and column of values."""
        grid, roles, codes = self.grid, self.roles, self.stamp_of[:, 0]
        columns, is_timed = self.numbers.columns | texts, codes >= 0
        if self.timezone and not filled.all() and all(map(_is_wall_time, self.stamps)) and len(self.stamps):
            is_timed &= filled | ~Days(self.stamps.tolist(), self.timezone).skipped[codes]
        source = self._source("long" if roles.ids else "wide")

        @lru_cache(_MOST_AXES)  # the series of a panel mostly share their stamps, and so can share one list of them
        def stamps_of(own_codes: bytes) -> list[Stamp]:
            return list(self.stamps[np.frombuffer(own_codes, codes.dtype)].tolist())

        for group in groups:
            rows = group.rows[is_timed[group.rows]] if is_timed[group.rows].any() else group.rows
            at = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows  # a slice makes no copy
            stamps: list[Stamp] = stamps_of(codes[at].tobytes()) if self.timing.down else [*range(1, len(rows) + 1)]
            covariates = {grid.names[place]: columns[place][at] for place in roles.covariates}
            shared_fault = self._fault([place for place in roles.covariates if place not in texts], rows)
            for place in roles.values:
                name = grid.names[place]
                label = group.label(name, len(roles.values))
                own = source | _ids(group) | TableSource(value_column=name)
                one = TableSeries(label, columns[place][at], stamps, grid.rows[at], own, covariates)
                yield _spoilt(one, self._fault([place], rows) or shared_fault)

    def across(self, groups: list[Group], cells: Floats) -> Iterator[TableSeries]:
        """A series for each id, from its rows end to end. `cells` is (rows, names across)."""
        timing, places = self.timing, list(self.timing.across)
        is_daily = bool({timing.unit, *timing.down} & {"clock", "hhmm", "hour", "slot"})
        days = Days(self.stamps.tolist(), self.timezone) if is_daily else None
        source = self._source("across") | {"columns_across": [self.grid.names[places[0]], self.grid.names[places[-1]]]}
        for group in groups:
            codes = self.stamp_of[group.rows]
            if days:  # each cell's day is told by the first stamp of its row, or of its column where those are days
                firsts = np.broadcast_to(codes[:1] if timing.unit == "time" else codes[:, :1], codes.shape)
            at = np.flatnonzero(codes >= 0)  # the places of the series' cells, counted along its rows
            values, codes = cells[group.rows].ravel(), codes.ravel()[at]
            if days:
                kept, codes = days.readings(values[at], codes, firsts.ravel()[at])
                at = at[kept]
            elif timing.down and len(known := self.stamps[codes[~np.isnan(values[at])]]):
                # The months before the first value and after the last only fill up their years.
                inside = (self.stamps[codes] >= known.min()) & (self.stamps[codes] <= known.max())
                at, codes = at[inside], codes[inside]
            rows = self.grid.rows[group.rows[at // len(places)]]
            label = "y" if group.id is None else group.id
            one = TableSeries(label, values[at], self.stamps[codes].tolist(), rows, source | _ids(group))
            yield _spoilt(one, self._fault(places, group.rows) if np.isinf(values).any() else None)

    def _source(self, layout: Any) -> TableSource:
        time_columns = [self.grid.names[place] for place in self.timing.down.values()]
        return TableSource(layout=layout, time_columns=time_columns) | self.grid.source

    def _fault(self, places: list[int], rows: Ints) -> str | None:
        for place in places:
            if (unread := np.isinf(self.numbers.columns[place][rows])).any():
                return str(self.numbers.fault(place, rows[unread.argmax()]))
        return None


def _ids(group: Group) -> TableSource:
    return {"ids": group.cells} if group.cells else {}


def _spoilt(one: TableSeries, fault: str | None) -> TableSeries:
    return replace(one, values=np.full(len(one.values), np.inf), fault=fault) if fault else one


def _is_wall_time(stamp: Stamp) -> bool:
    return isinstance(stamp, str) and len(stamp) in (16, 19) and stamp[-3] == ":" and stamp[-6] not in "+-"


def _without_empty_rows(series: list[TableSeries], grid: Grid) -> list[TableSeries]:
    """Where a row is a series, one with no values is left out, as an empty column of a wide table is."""
    is_empty = [bool(np.isnan(one.values).all()) for one in series]
    if all(is_empty) or not any(is_empty):
        return series
    names = quoted(one.id for one, empty in zip(series, is_empty, strict=True) if empty)
    grid.notices.append(Notice("rows_skipped", f"Rows with no values were skipped: {names}."))
    return [one for one, empty in zip(series, is_empty, strict=True) if not empty]
