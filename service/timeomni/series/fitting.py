"""Finding the regular grid that a series' stamps lie on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from timeomni.arrays import ONE_DAY, ONE_MONTH, Floats, Ints
from timeomni.errors import InvalidInput, TooLarge
from timeomni.schema.replies import Notice
from timeomni.series.axis import Axis, NumberAxis, TimeAxis
from timeomni.series.series import MOST_STEPS
from timeomni.series.stamps import Reading, Stamp, read_stamps
from timeomni.series.step import DAY, HOUR, Stamps, Step, anchored, candidates

# An inferred step must separate at least this share of neighbouring stamps. Otherwise one stray stamp would turn an
# hourly series into a nearly empty one by the minute.
LEAST_REGULAR = 0.4
JITTER = 0.1  # of a stated step: how late or early a logger's stamp may be
ROUNDING = 0.02  # of a numeric step: enough for months written as 2024.083
NEAR_MONTH_EDGE = np.timedelta64(4, "D")  # a long weekend may come between it and the nearest trading day
_RESAMPLE = '`resample` to "mean", "sum", "last" or "max"'
type Clock = tuple[Stamps, bool]  # the stamps on one clock, and whether that is the wall clock


@dataclass(frozen=True)
class Fit:
    axis: Axis
    positions: Ints  # of each stamp, in the order sent
    notices: list[Notice] = field(default_factory=list)


def fit_numbers(stamps: Sequence[Stamp], sparse: bool, step: float | None = None) -> Fit:
    numbers = np.array(stamps, float)
    distinct = _distinct(numbers)
    first, step = float(distinct[0]), step or _number_step(distinct, sparse)
    exact = (numbers - first) / step
    check_size(exact.max() + 1)
    positions = np.round(exact).astype(int)
    if np.abs(exact - positions).max() > ROUNDING or not (sparse or _is_regular(positions)):
        raise _uneven(
            stamps,
            numbers,
            "Send even steps, with null for a gap. For epoch times, set `time_unit`, `freq` and `resample`.",
        )
    return Fit(NumberAxis(first, step), positions)


def fit_times(
    stamps: Sequence[Stamp], stated: Step | None, timezone: str | None, time_unit: str | None, sparse: bool
) -> Fit:
    """`sparse` says that most steps may have no stamp, as in a list of sales."""
    reading = read_stamps(stamps, timezone, time_unit)
    gaps = np.diff(_distinct(reading.instants)) / np.timedelta64(1, "s")
    if not stated and not len(gaps):
        if len(stamps) > 1:
            raise InvalidInput(f"the stamp {stamps[0]} is repeated, and it has no other. Check its timestamps.")
        raise InvalidInput("one time cannot tell how far apart its steps are. Set `freq`.")
    seconds = stated.seconds if stated else gaps.min()
    if reading.zone and reading.utc is None and seconds <= HOUR:
        raise InvalidInput(
            f"it has a time that never occurred in {reading.zone}, where the clocks went forward. "
            "Leave out `timezone` if the stamps ignore daylight saving."
        )
    clocks = list(_clocks(reading, seconds, stated))
    if fit := _tightest(reading, clocks, stated, sparse):
        return fit
    if not stated:
        advice = f"Set `freq` if steps are merely missing or a little early or late. Else also set {_RESAMPLE}."
        raise _uneven(stamps, reading.instants, advice)
    rounded = [(moved, wall) for clock, wall in clocks if (moved := _rounded(clock, stated)) is not None]
    if fit := _tightest(reading, rounded, stated, sparse):
        fit.notices.append(Notice("stamps_rounded", "Stamps that lay close to the grid of `freq` were moved onto it."))
        return fit
    raise _uneven(stamps, reading.instants, f"They do not follow `freq`. Correct it, or set {_RESAMPLE}.")


def locate(step: Step, first: np.datetime64, stamps: Stamps) -> Ints | None:
    """Each stamp's position on the grid from `first`, or None if one is off it."""
    if step.micros:
        positions, rest = np.divmod((stamps - first).astype(np.int64), step.micros)
        return None if rest.any() else positions
    grid = grid_through(step, first, stamps.max())
    positions = np.searchsorted(grid, stamps)
    return positions if (grid[positions] == stamps).all() else None


def grid_through(step: Step, first: np.datetime64, last: np.datetime64) -> Stamps:
    """A grid that runs past `last`."""
    steps = float((last - first) / np.timedelta64(1, "s")) / step.seconds
    check_size(steps)
    count = int(max(steps, 0) * 1.001) + 2
    while (grid := step.stamps(first, 0, count))[-1] <= last:
        count += count // 8 + 2
    return grid


def check_size(steps: float) -> None:
    if steps > MOST_STEPS:
        raise TooLarge(
            f"its times span {np.round(steps):,.12g} steps, and the limit is {MOST_STEPS:,} a series. "
            "Check the first and last times, and `freq`."
        )


def _number_step(distinct: Floats, sparse: bool) -> float:
    gaps, span = np.diff(distinct), float(distinct[-1] - distinct[0])
    if not span:
        return 1.0
    check_size(span / float(gaps.min()))
    if sparse and span < 2**53 and not (gaps % 1).any():
        return float(np.gcd.reduce(gaps.astype(np.int64)))
    steps = float(np.round(gaps / gaps.min()).sum())
    # The shortest decimal that is as good: 0.1, though the floats near 1.7e9 are not quite that far apart.
    error = 2 * float(np.spacing(np.abs(distinct).max()))
    decimals = (float(f"{span / steps:.{digits}g}") for digits in range(1, 17))
    return next((step for step in decimals if abs(step * steps - span) <= min(error, step / 100)), span / steps)


def _clocks(reading: Reading, seconds: float, stated: Step | None) -> Iterator[Clock]:
    """The likeliest first. It decides the future of a history that no change of the clocks has yet put to the test."""
    wall, utc = reading.wall, reading.utc
    if utc is None:
        yield wall, True
        return
    if seconds >= DAY - HOUR:  # days are calendar days, unless they are plainly UTC's
        prefers_wall = reading.is_naive or _at_midnight(wall) or not _at_midnight(utc)
    else:  # hours are real hours, unless they are local times of day, such as shifts or opening hours
        prefers_wall = (reading.is_naive and seconds > HOUR) or bool(stated and stated.alias)
    clocks = [(wall, True), (utc, False)] if prefers_wall else [(utc, False), (wall, True)]

    # A stamp whose hour was skipped, as midnight is in Santiago, shows that much later on the wall.
    order = np.argsort(utc)
    offsets = (wall - utc)[order]
    if (skips := np.diff(offsets, prepend=offsets[:1]).clip(min=np.timedelta64(0, "us"))).any():
        clocks.append((wall - skips[np.argsort(order)], True))
    distinct = len(_distinct(utc))
    yield from (clock for clock in clocks if len(_distinct(clock[0])) == distinct)


def _at_midnight(stamps: Stamps) -> bool:
    return bool((stamps == stamps.astype("M8[D]")).all())


def _tightest(reading: Reading, clocks: list[Clock], stated: Step | None, sparse: bool) -> Fit | None:
    """Of each clock's likeliest grid, the one with the fewest steps. On the wrong clock, only a finer one fits."""
    best: tuple[Step, np.datetime64, Ints, bool] | None = None
    for clock, on_wall_clock in clocks:
        distinct = _distinct(clock)
        for step in anchored(stated, distinct) if stated else candidates(distinct, sparse):
            if best and step.seconds <= best[0].seconds:
                continue
            positions = locate(step, distinct[0], clock)
            if positions is not None and (stated or sparse or _is_regular(positions)):
                best = step, distinct[0], positions, on_wall_clock
                if positions.max() < len(distinct):
                    return fitted(reading, *best)
                break
    return fitted(reading, *best) if best else None


def _rounded(stamps: Stamps, step: Step) -> Stamps | None:
    """The times that stamps a little early or late were aiming at, or None if they are too scattered."""
    if step.months:
        dates, months = stamps.astype("M8[D]"), stamps.astype("M8[M]")
        for edges in (months.astype("M8[D]"), (months + ONE_MONTH).astype("M8[D]") - ONE_DAY):
            if (edges != dates).any() and np.abs(edges - dates).max() <= NEAR_MONTH_EDGE:
                stamps = stamps + (edges - dates)
                break
    unit = step.micros or (HOUR if step.seconds < DAY else DAY) * 10**6
    micros = stamps.astype(np.int64)
    first = int(micros.min())
    late = (micros - first + unit // 2) % unit - unit // 2  # against the grid through the first stamp
    earliest, latest = int(late.min()), int(late.max())
    # The roundest time near their middle. A logger that is always late still aims at the full hour.
    middle, near = (earliest + latest) // 2, max(1.5 * (latest - earliest), unit / 100)
    for size in (min(unit, DAY * 10**6), HOUR * 10**6, 15 * 60 * 10**6, 60 * 10**6, 10**6, 10**3, 1):
        aim = (first + middle + size // 2) // size * size - first
        if abs(aim - middle) <= near and max(latest - aim, aim - earliest) <= JITTER * unit:
            return (micros - late + aim).astype("M8[us]")
    return None


def fitted(reading: Reading, step: Step, first: np.datetime64, positions: Ints, on_wall_clock: bool) -> Fit:
    check_size(int(positions.max()) + 1)
    zone, notices = reading.zone, []
    if reading.offset_changes:
        zone = None if on_wall_clock else zone
        given = f"keeps the last one, {zone}" if zone else "gives local times without one"
        notices.append(
            Notice(
                "offset_changes", f"The UTC offset changes, and the reply {given}. Set `timezone` to follow the clocks."
            )
        )
    is_dated = reading.form == "date" and on_wall_clock and not step.micros % (DAY * 10**6) and step.seconds >= DAY
    form = "iso" if reading.form == "date" and not is_dated else reading.form
    return Fit(TimeAxis(int(first.astype(np.int64)), step, zone, on_wall_clock, form), positions, notices)


def _distinct(times: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hashing is many times slower than a sort of stamps that are already in order."""
    ordered = np.sort(times, kind="stable")
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]


def _is_regular(positions: Ints) -> bool:
    gaps = np.diff(_distinct(positions))
    return int(np.count_nonzero(gaps == 1)) >= LEAST_REGULAR * len(gaps)


def _uneven(stamps: Sequence[Stamp], times: np.ndarray, advice: str) -> InvalidInput:
    """Names the first pair of stamps whose distance is unusual."""
    distinct, sent_at = np.unique(times, return_index=True)
    if len(distinct) == 1:
        return InvalidInput(f"{stamps[0]} is not a time that `freq` includes. Correct one of them.")
    gaps = np.diff(distinct).astype(float)
    sizes, counts = np.unique(gaps, return_counts=True)
    usual = sizes[counts.argmax()]
    odd = int(np.argmax(2 * (gaps % usual > 0) + (gaps != usual)))
    pair = f"{stamps[int(sent_at[odd])]} is followed by {stamps[int(sent_at[odd + 1])]}"
    return InvalidInput(f"its timestamps lie on no regular grid ({pair}). {advice}")
