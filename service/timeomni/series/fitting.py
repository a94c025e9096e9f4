"""Finding the regular grid that a series' stamps lie on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from timeomni.arrays import Ints
from timeomni.errors import InvalidInput, TooLarge
from timeomni.series.axis import Axis, NumberAxis, TimeAxis
from timeomni.series.series import MOST_STEPS, Notice
from timeomni.series.stamps import Reading, Stamp, read_stamps
from timeomni.series.step import DAY, HOUR, Stamps, Step, anchored, candidates

# An inferred step must separate at least this share of neighbouring stamps. Otherwise one stray stamp would turn an
# hourly series into a nearly empty one by the minute.
LEAST_REGULAR = 0.4
JITTER = 0.1  # of a stated step: how late or early a logger's stamp may be


@dataclass(frozen=True)
class Fit:
    axis: Axis
    positions: Ints  # of each stamp, in the order sent
    notices: list[Notice] = field(default_factory=list)


def fit_numbers(stamps: Sequence[Stamp], sparse: bool) -> Fit:
    numbers = np.array(stamps, float)
    distinct = np.unique(numbers)
    first, span = float(distinct[0]), float(distinct[-1] - distinct[0])
    step = 1.0
    if span:
        steps = span / float(np.diff(distinct).min())
        check_size(steps + 1)
        step = float(f"{span / round(steps):.12g}")
    exact = (numbers - first) / step
    positions = np.round(exact).astype(int)
    if np.abs(exact - positions).max() > 1e-3 or not (sparse or _is_regular(positions)):
        raise _uneven(stamps, numbers, "Resample them to even steps, with null where a value is missing.")
    return Fit(NumberAxis(first, step), positions)


def fit_times(
    stamps: Sequence[Stamp], stated: Step | None, timezone: str | None, time_unit: str | None, sparse: bool
) -> Fit:
    """`sparse` says that most steps may have no stamp, as in a list of sales."""
    reading = read_stamps(stamps, timezone, time_unit)
    gaps = np.diff(np.unique(reading.instants)) / np.timedelta64(1, "s")
    if not stated and not len(gaps):
        raise InvalidInput("one time cannot tell how far apart its steps are. Set `freq`.")
    seconds = stated.seconds if stated else gaps.min()
    if reading.zone and reading.utc is None and seconds <= HOUR:
        raise InvalidInput(
            f"it has a time that never occurred in {reading.zone}, where the clocks went forward. "
            "Leave out `timezone` if the stamps ignore daylight saving."
        )
    for slack in (0, JITTER) if stated else (0,):
        for clock, on_wall_clock in _clocks(reading, seconds):
            distinct = np.unique(clock)
            for step in anchored(stated, distinct) if stated else candidates(distinct, sparse):
                first = _first(step, distinct, slack)
                positions = locate(step, first, clock, slack)
                if positions is not None and (stated or sparse or _is_regular(positions)):
                    return _fitted(reading, step, first, positions, on_wall_clock, bool(slack))
    if stated:
        raise _uneven(stamps, reading.instants, "They do not follow `freq`. Correct it, or resample them to it.")
    raise _uneven(stamps, reading.instants, "Set `freq` if steps are merely missing, or resample them to even steps.")


def locate(step: Step, first: np.datetime64, stamps: Stamps, slack: float = 0) -> Ints | None:
    """Each stamp's position on the grid from `first`, or None if one is off it by more than `slack` steps."""
    if step.micros:
        micros = (stamps - first).astype(np.int64)
        positions: Ints = (micros + step.micros // 2) // step.micros
        return positions if np.abs(micros - positions * step.micros).max() <= slack * step.micros else None
    grid = grid_through(step, first, stamps.max())
    positions = np.searchsorted(grid, stamps)
    return positions if (grid[positions] == stamps).all() else None


def grid_through(step: Step, first: np.datetime64, last: np.datetime64) -> Stamps:
    """A grid that runs past `last`."""
    steps = float((last - first) / np.timedelta64(1, "s")) / step.seconds
    check_size(steps)
    count = int(max(steps, 0) * 1.01) + 8
    while (grid := step.stamps(first, 0, count))[-1] <= last:
        count *= 2
    return grid


def check_size(steps: float) -> None:
    if steps > MOST_STEPS:
        raise TooLarge(
            f"its times span {steps:,.0f} steps, and the limit is {MOST_STEPS:,} a series. "
            "Check the first and last times, and `freq`."
        )


def _clocks(reading: Reading, seconds: float) -> Iterator[tuple[Stamps, bool]]:
    """Hours are real hours and days are calendar days, unless only the other clock fits."""
    clocks = [(reading.wall, True)]
    if reading.utc is not None:
        clocks.insert(int(seconds >= DAY - HOUR), (reading.utc, False))
    distinct = len(np.unique(reading.instants))
    yield from (clock for clock in clocks if len(np.unique(clock[0])) == distinct)


def _first(step: Step, distinct: Stamps, slack: float) -> np.datetime64:
    """Where the grid starts. Jittered stamps are taken to aim at round times, if the first is near one."""
    first: np.datetime64 = distinct[0]
    if slack and step.micros:
        unit = min(step.micros, DAY * 10**6)
        late = (int(first.astype(int)) + unit // 2) % unit - unit // 2
        if abs(late) <= slack * unit:
            return first - np.timedelta64(late, "us")
    return first


def _fitted(
    reading: Reading, step: Step, first: np.datetime64, positions: Ints, on_wall_clock: bool, moved: bool
) -> Fit:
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
    if moved:
        notices.append(Notice("stamps_rounded", "Stamps within a tenth of a step of the grid were moved onto it."))
    is_dated = reading.form == "date" and on_wall_clock and not step.micros % (DAY * 10**6) and step.seconds >= DAY
    form = "iso" if reading.form == "date" and not is_dated else reading.form
    return Fit(TimeAxis(int(first.astype(np.int64)), step, zone, on_wall_clock, form), positions, notices)


def _is_regular(positions: Ints) -> bool:
    gaps = np.diff(np.unique(positions))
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
    pair = f"{stamps[sent_at[odd]]} is followed by {stamps[sent_at[odd + 1]]}"
    return InvalidInput(f"its timestamps lie on no regular grid ({pair}). {advice}")
