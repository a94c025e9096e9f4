"""Series with dates and covariates, for the blender to learn how far to trust their effects."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from timeomni.arrays import Floats
from timeomni.errors import InvalidInput
from timeomni.schema.series import SeriesOptions
from timeomni.series.axis import TimeAxis
from timeomni.series.calendar import Calendar, calendar_of
from timeomni.series.covariate import Covariate
from timeomni.series.holidays import check_code
from timeomni.series.series import Series
from timeomni.series.step import DAY, HOUR, WEEK, Step
from timeomni.training import parts
from timeomni.training.panel import Panel
from timeomni.training.parts import chance, log_uniform, standard

LONGEST, LONGEST_WITH_COVARIATES = 20_000, 9000  # steps; fitting trees is most of an example's cost
_COUNTRIES = ("DE", "US", "GB", "FR", "IT", "ES", "AU-VIC", "JP", "BR")
# Each step in seconds, its share of the series, its shortest and longest history, and its cycles.
_STEPS = ((DAY, 0.6, 40, 2200, (7, 365.25)), (HOUR, 0.2, 400, 5000, (24, 168)), (WEEK, 0.2, 30, 300, (52.18, 0)))


def real_series(rng: Generator, panels: Sequence[Panel], with_covariates: bool) -> Series:
    """A stretch of one. A panel that has no covariates lends another of its series as one."""
    weights = np.array([panel.weight * (3 if with_covariates and panel.covariates else 1) for panel in panels])
    panel = panels[rng.choice(len(panels), p=weights / weights.sum())]
    row = int(rng.integers(len(panel.values)))
    first, last = np.flatnonzero(~np.isnan(panel.values[row]))[[0, -1]].tolist()
    longest = min(last + 1 - first, LONGEST_WITH_COVARIATES if with_covariates else LONGEST)
    steps = int(log_uniform(rng, longest / (3 if chance(rng, 0.7) else 15), longest + 1))
    start = int(rng.integers(first, last + 2 - steps))
    stretch = slice(start, start + steps)
    series = Series(index=0, values=panel.values[row, stretch].astype(float), candidate_periods=panel.candidate_periods)
    if panel.axis:
        series.axis = TimeAxis(
            int(panel.axis.stamps(start, start + 1).astype(np.int64)[0]), panel.axis.step, None, True
        )
        if panel.holidays and chance(rng, 0.4) and _is_known(panel.holidays):
            series.asked = SeriesOptions(holidays=panel.holidays)
    if with_covariates:
        columns = [own[row, stretch] for own in panel.covariates.values() if chance(rng, 0.8)]
        if not columns or chance(rng, 0.1):
            others = np.delete(np.arange(len(panel.values)), row)
            columns += [panel.values[other, stretch] for other in rng.permutation(others)[: rng.integers(1, 4)]]
        series.covariates = [Covariate(f"x{place}", own.astype(float)) for place, own in enumerate(columns)]
    return series


def planted_series(rng: Generator) -> Series:
    """Sales, load or prices, with effects of many shapes and sizes. Some of its covariates do nothing."""
    seconds, _, shortest, longest, (cycle, longer) = _STEPS[rng.choice(len(_STEPS), p=[own[1] for own in _STEPS])]
    steps, step = (
        int(log_uniform(rng, shortest, longest) if chance(rng, 0.5) else rng.uniform(shortest, longest)),
        Step(seconds * 10**6),
    )
    axis = TimeAxis(int(rng.integers(12_000, 19_000)) * DAY * 10**6, step, None, True)
    country = str(rng.choice(_COUNTRIES))
    noise = log_uniform(rng, 0.01, 0.4)

    logs = (
        log_uniform(rng, 0.03, 0.5)
        * chance(rng, 0.85)
        * parts.season(rng, steps, cycle, smooth=cycle > 7 and chance(rng, 0.6))
    )
    if longer == 168:
        logs = parts.with_days_off(rng, logs, cycle) if logs.any() else logs
    elif longer and chance(rng, 0.4):
        logs += log_uniform(rng, 0.03, 0.4) * parts.season(rng, steps, longer, smooth=True)
    for memory in (log_uniform(rng, 1, 3 * cycle), log_uniform(rng, 3 * cycle, 100 * cycle)):
        logs += noise * log_uniform(rng, 0.1, 3) * chance(rng, 0.65) * parts.wander(rng, steps, memory, 1)
    logs += log_uniform(rng, 0.05, 0.6) * chance(rng, 0.3) * parts.trend(rng, steps)

    covariates, has_covariates = list[Covariate](), chance(rng, 0.6)
    if (calendar := calendar_of(axis, steps, country)) and chance(rng, 0.4 if has_covariates else 1):
        logs += _occasions(rng, calendar)
    for place in range(rng.choice([1, 1, 2, 3, 5]) if has_covariates else 0):
        covariate, effect = (_promotion, _promotion, _price, _category, _driver, _driver)[rng.integers(6)](
            rng, steps, cycle
        )
        if chance(rng, 0.3):  # its effect waxes and wanes
            effect = effect * np.exp(rng.uniform(0.1, 0.6) * parts.wander(rng, steps, log_uniform(rng, 1, steps), 1))
        logs += effect * chance(rng, 0.8) * (1 + 0.5 * np.tanh(logs - logs.mean()) * rng.normal() * chance(rng, 0.3))
        covariate.name = f"x{place}"
        covariates.append(covariate)

    logs = (logs + noise * (parts.noise(rng, steps) if chance(rng, 0.6) else rng.normal(size=steps))).clip(-6, 6)
    values = 100 * (logs + rng.uniform(0, 3)) if chance(rng, 0.25) else np.exp(logs) * log_uniform(rng, 0.5, 1000)
    if values.min() > 0 and chance(rng, 0.35):
        values = rng.poisson(values).astype(float)
    asked = SeriesOptions(holidays=country if chance(rng, 0.5) else None)
    return Series(
        index=0, values=values, axis=axis, candidate_periods=step.candidate_periods, covariates=covariates, asked=asked
    )


def _occasions(rng: Generator, calendar: Calendar) -> Floats:
    """A few occasions, the likelier ones more often. Each occurrence differs a little."""
    by_unit, odds = (
        np.zeros(len(calendar.dates)),
        calendar.priors**1.5 * (np.bincount(calendar.occasions, minlength=len(calendar.priors)) > 0),
    )
    scatter, scale = log_uniform(rng, 0.02, 0.5), log_uniform(rng, 0.15, 1.5)
    for occasion in rng.choice(len(odds), int(log_uniform(rng, 1, 25)), p=odds / odds.sum()):
        units = calendar.units_of(int(occasion))
        by_unit[units] = scale * rng.normal() * (1 + scatter * rng.normal(size=len(units)))
    return by_unit[calendar.unit_of_step]


def _promotion(rng: Generator, steps: int, cycle: float) -> tuple[Covariate, Floats]:
    flag = (parts.events(rng, steps, 1 if chance(rng, 0.4) else log_uniform(rng, 1, max(min(cycle, 24), 2))) != 0) * 1.0
    if chance(rng, 0.4):
        flag = (rng.random(steps) < log_uniform(rng, 0.03, 0.4)) * 1.0
    after = -rng.uniform(0, 0.8) * chance(rng, 0.4)  # what was stocked up on is not bought the next day
    effect = lfilter([1, after], [1, -rng.uniform(0, 0.8) * chance(rng, 0.15)], flag)
    return Covariate("", flag), np.roll(effect, rng.integers(1, 10) * chance(rng, 0.08)) * log_uniform(
        rng, 0.05, 1.5
    ) * rng.choice([1, 1, 1, -1])


def _price(rng: Generator, steps: int, cycle: float) -> tuple[Covariate, Floats]:
    cuts = np.abs(parts.events(rng, steps, log_uniform(rng, 1, 8))) + np.abs(rng.normal(size=steps)) * (
        rng.random(steps) < 0.15 * chance(rng, 0.5)
    )
    logs = 0.04 * parts.regimes(rng, steps) - log_uniform(rng, 0.05, 0.3) * cuts
    return Covariate("", np.exp(logs).round(2)), -rng.uniform(0.5, 3.5) * logs


def _category(rng: Generator, steps: int, cycle: float) -> tuple[Covariate, Floats]:
    count = int(rng.integers(3, 7))
    codes = rng.choice(count, steps, p=rng.dirichlet(np.ones(count))).repeat(rng.choice([1, 1, 3, 7]))[:steps]
    sizes = log_uniform(rng, 0.05, 0.6) * rng.normal(size=count)
    return Covariate("", codes.astype(float), categories=list("abcdef"[:count])), sizes[codes]


def _driver(rng: Generator, steps: int, cycle: float) -> tuple[Covariate, Floats]:
    """Such as temperature or wind. Its effect may bend, and may build up."""
    driver = parts.wander(rng, steps, log_uniform(rng, 0.5, 4 * min(cycle, 24)), 1 + (cycle == 24))
    driver += rng.uniform(0, 1) * parts.wander(rng, steps, steps / 4, 2) + (cycle == 24) * rng.uniform(
        0, 1
    ) * parts.season(rng, steps, cycle, True)
    driver = standard(driver)
    keep = rng.uniform(0, 0.9) * chance(rng, 0.3)
    felt = lfilter([1 - keep], [1, -keep], driver)
    response = (felt, felt, np.abs(felt - rng.normal(0, 0.6)) ** rng.uniform(1, 2), np.maximum(felt - rng.normal(), 0))[
        rng.integers(4)
    ]
    measured = driver + log_uniform(rng, 0.02, 0.7) * chance(rng, 0.5) * parts.wander(rng, steps, 3, 1)
    return Covariate("", measured), standard(response) * log_uniform(rng, 0.03, 0.5) * rng.choice([1, -1])


def _is_known(code: str) -> bool:
    try:
        check_code(code)
    except InvalidInput:
        return False
    return True
