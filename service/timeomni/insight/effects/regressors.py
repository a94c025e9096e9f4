"""Covariates, as the terms of a regression."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter1d

from timeomni.arrays import Floats, Mask
from timeomni.insight.effects.smoother import Smoother
from timeomni.insight.scores import interpolated

MOST_CATEGORIES = 32  # of one covariate; rarer ones count as the commonest
MOST_EXPANDED = 8  # covariates that get every term; the rest get their own values alone
LONGEST_LAG = 400  # steps
REACH = 0.25  # of its past range, by which a covariate may leave that range and still be followed


@dataclass(frozen=True)
class Regressor:
    """A covariate that is known at the steps to be estimated."""

    name: str
    values: Floats  # at every step, with NaN where it is missing
    categories: list[str] | None = None


class Term(NamedTuple):
    """Columns that are shrunken together. Each is about 0 at a usual step."""

    owner: int  # the place of its covariate
    columns: Floats  # (columns, steps)


def columns_of(regressor: Regressor, observed: Mask) -> Floats:
    """(columns, steps): a number in standard deviations from its median, or a flag for each category but one."""
    values = regressor.values
    past = values[observed & ~np.isnan(values)]
    if len(past) < 4 or (low := past.min()) == (high := past.max()):
        return np.zeros((0, len(values)), np.float32)
    if regressor.categories is not None or ((past == low) | (past == high)).all():
        states, counts = np.unique(past, return_counts=True)
        others = states[np.argsort(-counts, kind="stable")[1:MOST_CATEGORIES]]
        if regressor.categories is None:  # a number that has so far had two values may yet take one between
            usual = low + high - others[0]
            return np.nan_to_num((values.clip(low, high) - usual) / (others[0] - usual))[None].astype(np.float32)
        return (values == others[:, None]).astype(np.float32)
    if np.isnan(values).any():
        values = interpolated(values, np.arange(len(values)))
    margin, centre = REACH * (high - low), np.median(past)
    spread = np.std((past - centre) / (high - low)) * (high - low)
    return ((values.clip(low - margin, high + margin) - centre) / spread)[None].astype(np.float32)


def is_number(columns: Floats) -> bool:
    return len(columns) == 1 and bool(((columns != 0) & (columns != 1)).mean() > 0.02)


def terms_of(columns: list[Floats], residuals: Floats, profile: Floats, smoother: Smoother, day: int) -> list[Term]:
    """`profile` is the series' cycle, and `day` is the steps in its shortest one, or 1."""
    terms = [Term(owner, own) for owner, own in enumerate(columns) if len(own)]
    cleared = [smoother.residuals(term.columns) for term in terms]
    correlations = [_cross_correlations(own, residuals, int(smoother.observed.sum())) for own in cleared]
    strongest = sorted(range(len(terms)), key=lambda place: -correlations[place].max())[:MOST_EXPANDED]
    plenty = np.count_nonzero(smoother.observed) > 200
    for place in strongest:
        owner, own = terms[place]
        more = [_shifted(own, 1), _shifted(own, -1), *_at_lags(own, correlations[place])]
        if is_number(own):
            more.append(_bends(own[0], smoother.observed, 4 if plenty else 2))
            if day > 12:  # heat builds up over hours and days
                for width in (day // 4, day, 3 * day):
                    mean = uniform_filter1d(own[0], width, mode="nearest", origin=(width - 1) // 2)
                    more.append(np.vstack([mean, _bends(mean, smoother.observed, 3)]))
        if day > 1 and plenty and len(own) <= 4:
            angles = 2 * np.pi / day * np.arange(own.shape[1], dtype=np.float32)
            waves = [np.cos(angles), np.sin(angles), np.cos(2 * angles), np.sin(2 * angles)] if day > 12 else []
            more.append(np.vstack([own * wave for wave in (profile, *waves)]))
        terms += [Term(owner, columns) for columns in more]
    paired = [terms[place] for place in strongest[:4] if len(terms[place].columns) <= 3]
    for place, first in enumerate(paired):
        for second in paired[:place]:
            terms.append(Term(first.owner, np.vstack([row * second.columns for row in first.columns])))
    return terms


def _bends(column: Floats, observed: Mask, count: int) -> Floats:
    """Hinges at its quantiles, each opening away from the median. Demand rises in both heat and cold."""
    knots = np.quantile(column[observed][::3], np.linspace(0.12, 0.88, count)).astype(np.float32)[:, None]
    return np.where(knots < 0, np.minimum(column - knots, 0), np.maximum(column - knots, 0))


def _shifted(columns: Floats, lag: int) -> Floats:
    """Each step gets the columns of `lag` steps before it."""
    steps = columns.shape[1]
    return columns[:, (np.arange(steps) - lag).clip(0, steps - 1)]


def _cross_correlations(cleared: Floats, residuals: Floats, count: int) -> Floats:
    """(lags,): the strongest of any column, in standard errors. Differences are compared, so that a lag is sharp."""
    moves, responses = np.diff(cleared), np.diff(residuals).astype(np.float32)
    longest = min(count // 4, LONGEST_LAG)
    size = fft.next_fast_len(len(responses) + longest, real=True)
    sums = fft.irfft(fft.rfft(responses, size) * fft.rfft(moves, size).conj(), size)[:, : longest + 1]
    norms = np.linalg.norm(moves, axis=1, keepdims=True) * np.linalg.norm(responses) + 1e-9
    return (np.abs(sums) / norms).max(0) * np.sqrt(count)


def _at_lags(columns: Floats, correlations: Floats) -> list[Floats]:
    """The columns at each later lag that clearly matters."""
    clear = np.flatnonzero(correlations > max(4.5, 0.25 * float(correlations.max())))
    strongest = clear[np.argsort(-correlations[clear])]
    return [_shifted(columns, lag) for lag in strongest[strongest > 1][:4].tolist()]
