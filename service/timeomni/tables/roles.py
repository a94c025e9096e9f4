"""Which columns hold the ids and the values. A choice that makes no sense as time series is passed over or refused."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from timeomni.arrays import Ints
from timeomni.errors import InvalidInput
from timeomni.schema.replies import Notice
from timeomni.schema.tables import TableOptions
from timeomni.tables.cells import Grid, Kind, distinct, key, kind_of, plain, quoted
from timeomni.tables.parts import label, unit_named
from timeomni.tables.spelling import are_numbered_names
from timeomni.tables.table import TableLimits
from timeomni.tables.timing import SPAN_NAMES, TIME_NAMES, Timing

# As `key` writes them, the likeliest first.
_ID_NAMES = ("uniqueid", "itemid", "seriesid", "series")
_VALUE_NAMES = ("y", "target", "value", "obsvalue")
KNOWN_NAMES = {*TIME_NAMES, *SPAN_NAMES, *_ID_NAMES, *_VALUE_NAMES, "id"}
_LIKELY_IDS = re.compile(r"(?:store|item|product|sku|meter|sensor|site|station|device|)(?:id|no|nbr|number)?")
_CODE_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|key|code|nr)|(?:record|row|object|uu)id)$|[a-z](?:Id|ID|Key|Code)$")
_COUNTER_NAME = re.compile(
    r"|column1|unnamed0|index|record|row|seq|(invoice|order|record|row|serial|s|transaction|)(no|nr|num)"
    r"|(invoice|order|record|row)number"
)
_WEEKDAY = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)(s|r|rs|(s|nes|rs|ur)?day)?")
_CANDIDATES = 16  # columns that are tried as ids
Moments = Callable[[], Ints | None]  # numbers each row's time. That is slow, and most tables' names make it needless


@dataclass(frozen=True)
class Roles:
    ids: list[int]
    values: list[int]
    covariates: list[int]


def find_roles(grid: Grid, options: TableOptions, timing: Timing, moments: Moments) -> Roles:
    values = grid.find("value_columns", options.value_columns)
    covariates = grid.find("covariates", [*options.covariates, *options.known_covariates])
    free = _free(grid, options, timing)
    if timing.across and (values or covariates):
        raise InvalidInput("This table's columns are times, so leave out `value_columns` and `covariates`.")
    if not (ids := named_ids(grid, options, timing)) and options.layout != "wide":
        ids = _ids(grid, free, timing, moments, has_values=bool(values or timing.across))
    values = values or list(timing.across) or _values(grid, free, ids, timing, options.layout == "wide")
    used = {*timing.down.values(), *ids, *values, *covariates}
    if unused := [name for place, name in enumerate(grid.names) if place not in used]:
        advice = "To use one, name it in `value_columns`, `covariates` or `id_columns`."
        grid.notices.append(Notice("columns_ignored", f"Columns that were not used: {quoted(unused)}. {advice}"))
    return Roles(ids, values, covariates)


def named_ids(grid: Grid, options: TableOptions, timing: Timing) -> list[int]:
    """The id columns that the options name, or else `unique_id`."""
    if (ids := grid.find("id_columns", options.id_columns)) or options.layout == "wide":
        return ids
    return [place for place in _free(grid, options, timing) if grid.names[place] == "unique_id"]


def _free(grid: Grid, options: TableOptions, timing: Timing) -> list[int]:
    """The columns that hold something, and have no role yet."""
    taken = {*timing.down.values(), *timing.across}
    for role in ("id_columns", "value_columns", "covariates", "known_covariates"):
        taken.update(grid.find(role, getattr(options, role)))
    return [place for place, kind in enumerate(grid.kinds) if place not in taken and kind is not Kind.EMPTY]


def _is_named_like_id(name: str) -> bool:
    return bool(key(name) and _LIKELY_IDS.fullmatch(key(name)))


def check_points(rows: int, columns: int, head: Callable[[], Grid], options: TableOptions, limits: TableLimits) -> None:
    """Refuses a table by the least number of points that its first rows promise, before the others are loaded."""
    limits.check(points=rows, columns=columns, cells=rows * columns)
    if rows * columns * (1 + len(options.covariates) + len(options.known_covariates)) <= limits.points:
        return
    grid = head()
    covariates = grid.find("covariates", [*options.covariates, *options.known_covariates])
    others = {*covariates, *grid.find("id_columns", [*options.id_columns, *filter(None, [options.time_column])])}
    keys = [key(name) for name in grid.names]
    measures = [
        place
        for place, kind in enumerate(grid.kinds)
        if kind is Kind.NUMBER
        and place not in others
        and keys[place] not in KNOWN_NAMES
        and not unit_named(keys[place])
        if not (_is_label(grid, place) or _LIKELY_IDS.fullmatch(keys[place]) or _counts_rows(grid, place))
    ]
    is_long = options.layout != "wide" and set(keys) & set(_VALUE_NAMES)
    values = len(grid.find("value_columns", options.value_columns)) or (1 if is_long else len(measures))
    limits.check(points=rows * values * (1 + len(covariates)))


def _values(grid: Grid, free: list[int], ids: list[int], timing: Timing, is_wide: bool) -> list[int]:
    numeric = [place for place in free if place not in ids and grid.kinds[place] is Kind.NUMBER]
    numeric = [p for p in numeric if not _is_label(grid, p) and not _counts_rows(grid, p)] or numeric
    if not numeric:
        shown = ", ".join(f"{grid.names[p][:60]!r} holds {quoted(grid.columns[p].iloc[:1])}" for p in free[:5])
        raise InvalidInput(
            f"No column of numbers was found among {quoted(grid.names)}"
            + f". In row {grid.rows[0]}, {shown}" * bool(shown)
            + ". Set `value_columns`, or `delimiter` if the columns were not told apart."
        )
    if is_wide:
        return numeric
    is_long = ids or (timing.column is not None and key(grid.names[timing.column]) == "ds")
    if is_long and (named := [place for name in _VALUE_NAMES for place in numeric if key(grid.names[place]) == name]):
        return named[:1]
    _refuse_senseless_names([grid.names[place] for place in numeric])
    return numeric


def _is_label(grid: Grid, place: int) -> bool:
    """A code, or a part of the time that the rows' times already hold. Neither is a measurement."""
    if _CODE_NAME.search(name := grid.names[place]) or key(name) in ("decimaldate", "decimalyear"):
        return True
    if _is_named_like_id(name) and len(set(grid.sample(place))) == 1:  # as one store's export has
        return True
    is_calendar = key(name) in ("year", "quarter", "month", "week", "day", "hour", "dayofweek", "weekday", "dayofyear")
    return is_calendar and all(re.fullmatch(r"\d{0,4}(\.0)?", cell) for cell in grid.sample(place))


def _refuse_senseless_names(names: list[str]) -> None:
    """Series that are named as times are one series cut in pieces, and those named as measurements have no header."""
    times = [name for name in names if _is_time(name)]
    if len(times) >= max(3, len(names) / 2) and not are_numbered_names([plain(name) for name in times]):
        raise InvalidInput(
            f"In the header row, {quoted(times)} are times, and they do not combine with the rows' into one time for "
            "each cell. Give each value a row with its whole date, or set `layout` to wide if each is a series."
        )
    measured = [name for name in names if re.fullmatch(r"-?\d+[.,]\d\d+(e0)?", name)]
    if len(measured) > len(names) / 2:
        raise InvalidInput(
            f"The row that was taken for the header holds {quoted(measured)}, which look like values. Set "
            "`header_row` to the row of names, or to 0 if there is none, or `layout` to wide if these are names."
        )


def _is_time(name: str) -> bool:
    is_spelt = label(name)[0] == "clock" or (label(name)[0] == "month" and not re.search(r"\d", name))
    return is_spelt or kind_of(name) is Kind.DATE or bool(_WEEKDAY.fullmatch(key(name)))


def _ids(grid: Grid, free: list[int], timing: Timing, find_moments: Moments, has_values: bool) -> list[int]:
    usual = [place for name in _ID_NAMES for place in free if key(grid.names[place]) == name]
    texts = [place for place in free if grid.kinds[place] is Kind.TEXT]
    named = [place for place in free if _is_named_like_id(grid.names[place])]
    coded = [place for place in free if _CODE_NAME.search(grid.names[place])]
    if len(free) <= (not has_values) and not (usual or texts or named or coded):  # no column is left to hold ids
        return []
    rows, moments = len(grid.rows), find_moments()
    if timing.across and moments is None:  # a row is a whole series, so all rows are at one time
        moments = np.zeros(rows, int)

    def is_record_id(codes: Ints) -> bool:
        """It would leave most rows alone in their series, although the table runs over many times."""
        return bool((moments is None or moments.max() >= 3) and np.count_nonzero(np.bincount(codes) == 1) > rows / 2)

    for place in usual:
        if not is_record_id(distinct(grid.columns[place])[0]):
            return [place]
    codes = {place: distinct(grid.columns[place])[0] for place in sorted({*texts, *named, *coded})[:_CANDIDATES]}
    codes = {place: own for place, own in codes.items() if not is_record_id(own)}
    if moments is None or moments.max() + 1 > 0.9 * rows:  # times hardly repeat, so a text is a label or a remark
        labels = [place for place in named if place in codes and codes[place].max() < rows / 3]
        is_single = has_values or sum(grid.kinds[place] is Kind.NUMBER for place in free) == 1
        return labels or [place for place in texts if is_single and place in codes and not codes[place].any()][:1]

    def repeats(places: list[int]) -> int:
        keys = moments.astype(np.int64)
        for place in places:
            if keys.max() >= 2**32:  # number them afresh, or the product could overflow
                keys = pd.factorize(keys)[0]
            keys *= codes[place].max() + 1
            keys += codes[place]
        keys.sort()  # which is several times as fast as hashing them
        return int(np.count_nonzero(keys[1:] == keys[:-1]))

    # The fewest and coarsest columns that tell rows of one time apart. What remains is the `duplicates` rule's.
    chosen, left, tolerated = list[int](), repeats([]), 0.02 * rows if timing.down else 0
    for place in sorted(codes, key=lambda place: (codes[place].max(), place not in texts)):
        if left > tolerated and (now := repeats([*chosen, place])) < left:
            chosen, left = [*chosen, place], now
    for place in chosen[:-1]:
        if repeats(others := [other for other in chosen if other != place]) == left:
            chosen = others
    numeric = [place for place in free if grid.kinds[place] is Kind.NUMBER and place not in chosen]
    if left > 0.4 * rows and len(numeric) > (not has_values):
        codes |= {place: distinct(grid.columns[place])[0] for place in numeric[:_CANDIDATES]}
        whole = [p for p in numeric[:_CANDIDATES] if all(re.fullmatch(r"-?\d*(\.0)?", c) for c in grid.sample(p))]
        telling = [place for place in whole if not is_record_id(codes[place]) and repeats([*chosen, place]) < left]
        if telling:
            raise InvalidInput(
                f"The times repeat, first in row {grid.rows[pd.Index(moments).duplicated().argmax()]}. Among "
                f"{quoted(grid.names[place] for place in telling)}, set `id_columns` to what tells series apart, or "
                "`time_column` to all the columns that make up the time."
            )
    return sorted(chosen)


def _counts_rows(grid: Grid, place: int) -> bool:
    """As the index that pandas and R write, or a running number."""
    if not _COUNTER_NAME.fullmatch(key(grid.names[place])):
        return False
    numbers = pd.to_numeric(grid.columns[place], errors="coerce").to_numpy(float, na_value=np.nan)
    return bool((numbers == numbers.round()).all() and (numbers[1:] > numbers[:-1]).all())
