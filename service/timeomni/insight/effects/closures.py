"""Steps at which a series is shut: it was exactly 0 at every one of their kind."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from timeomni.arrays import Floats, Ints, Mask
from timeomni.insight.effects.regressors import MOST_CATEGORIES, Regressor
from timeomni.series.calendar import Calendar

CHANCE = 1e-4  # that all of a kind's steps are 0 by luck, below which it counts as shut
FEWEST_WEEKS = 3


@dataclass(frozen=True)
class Closure:
    name: str  # of the covariate or the occasion; empty for times of the week
    steps: Mask
    occurrences: int


def find_closures(values: Floats, regressors: list[Regressor], calendar: Calendar | None) -> Iterator[Closure]:
    observed, is_zero = ~np.isnan(values), values == 0
    if np.count_nonzero(is_zero) < 2 or (values < 0).any() or not (values > 0).any():
        return
    for regressor in regressors:
        states, state_of_step = np.unique(regressor.values, return_inverse=True)
        if len(states) <= MOST_CATEGORIES:
            shut, counts = _always_zero(state_of_step, is_zero, observed, chance=10 * CHANCE, fewest=2)
            shut &= ~np.isnan(states)
            if shut.any():
                yield Closure(regressor.name, steps := shut[state_of_step], int(counts[shut].sum()))
                observed = observed & ~steps
    if calendar is None:
        return
    _, time_of_step = np.unique(calendar.time_of_week, return_inverse=True)
    shut, counts = _always_zero(time_of_step, is_zero, observed, CHANCE, FEWEST_WEEKS)
    if shut.any():
        yield Closure("", steps := shut[time_of_step], int(counts[shut].min()))
        observed = observed & ~steps
    yield from _shut_occasions(is_zero, observed, calendar)


def never_reported(absent: Mask, calendar: Calendar) -> Mask:
    """The times of the week that never had a row, as where a shop reports only while it is open.

    `absent` covers the history, and the result covers every step of the calendar.
    """
    _, time_of_step = np.unique(calendar.time_of_week, return_inverse=True)
    past = time_of_step[: len(absent)]
    size = int(time_of_step.max()) + 1
    rounds, rows = np.bincount(past, minlength=size), np.bincount(past, ~absent, size)
    never = (rows == 0) & (rounds >= 2)
    # Where rows are missing at random, some times lack one by luck.
    by_luck = float(absent[~never[past]].mean()) ** np.median(rounds[never]) if never.any() else 1.0
    return never[time_of_step] & (by_luck * size < 0.05 * np.count_nonzero(never))


def _always_zero(kind_of_step: Ints, is_zero: Mask, observed: Mask, chance: float, fewest: int) -> tuple[Mask, Floats]:
    """For each kind of step: whether it is shut, and how often it was observed."""
    counts, zeros = np.bincount(kind_of_step, observed), np.bincount(kind_of_step, observed & is_zero)
    always = (zeros == counts) & (counts >= fewest)
    share_elsewhere = (zeros[~always].sum() + 1) / (counts[~always].sum() + 2)
    return always & (counts * np.log(share_elsewhere) < np.log(chance)), counts


def _shut_occasions(is_zero: Mask, observed: Mask, calendar: Calendar) -> Iterator[Closure]:
    is_seen = np.bincount(calendar.unit_of_step, observed) > 0
    is_open = np.bincount(calendar.unit_of_step, observed & ~is_zero) > 0
    seen, opened = (
        np.bincount(calendar.occasions, units[calendar.units], len(calendar.priors)) for units in (is_seen, is_open)
    )
    share_shut = (np.count_nonzero(is_seen & ~is_open) + 1) / (np.count_nonzero(is_seen) + 2)
    shut = np.flatnonzero((opened == 0) & (seen >= 2) & (share_shut**seen < 0.005 * calendar.priors))
    explained = np.zeros(len(is_seen), bool)
    for occasion in shut[np.argsort(-seen[shut] - calendar.priors[shut], kind="stable")].tolist():
        units = calendar.units_of(occasion)
        # Two Christmases may also both be the fourth Thursday. An occasion must explain zeros that no other has.
        if np.count_nonzero(is_seen[units] & ~explained[units]) >= 2:
            explained[units] = True
            steps = np.isin(calendar.unit_of_step, units)
            yield Closure(calendar.describe(occasion)[1], steps, int(seen[occasion]))
