"""Where complete series come from: the generator, the corpus of real series, or the user's own."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.random import Generator

from timeomni.arrays import Floats
from timeomni.series.series import Series
from timeomni.training.panel import Panel
from timeomni.training.parts import chance, log_uniform, standard
from timeomni.training.synthetic import draw_periods, draw_series

# Asked for a number of steps and of bands, it gives at most that many of each, and the cycles of their frequency.
Source = Callable[[Generator, int, int], tuple[Floats, tuple[int, ...]]]

_SLOW = ((52,), (12,), (4,))  # the candidate periods of weeks, months and quarters
# By a panel's candidate periods: how many steps make a longer one, and the candidate periods at that step.
_COARSER: dict[tuple[int, ...], list[tuple[int, tuple[int, ...]]]] = {
    (60, 1440, 10080): [(5, (288, 2016))],
    (288, 2016): [(3, (96, 672)), (12, (24, 168))],
    (96, 672): [(4, (24, 168))],
    (48, 336): [(2, (24, 168))],
    (24, 168): [(24, (7, 365))],
    (7, 365): [(7, (52,))],
}


def synthetic_source(rng: Generator, steps: int, bands: int) -> tuple[Floats, tuple[int, ...]]:
    candidate_periods = draw_periods(rng, steps)
    values = np.stack([standard(draw_series(rng, steps, *candidate_periods)) for _ in range(bands)])
    for band in range(1, bands):
        if chance(rng, 0.75):
            drivers = rng.choice(band, rng.integers(1, min(band, 2) + 1), replace=False)
            driven = standard(rng.normal(size=len(drivers)) @ values[drivers])
            if chance(rng, 0.25):
                driven = standard(np.abs(driven - rng.normal()) ** rng.uniform(1, 2))
            values[band] = driven + log_uniform(rng, 0.03, 2) * values[band]
    return values, tuple(int(period) for period in candidate_periods if period >= 2) if chance(rng, 0.85) else ()


def corpus_source(panels: Sequence[Panel], synthetic_share: float = 0.4) -> Source:
    """Stretches of real series, varied so that the network cannot learn them by heart."""
    panels = [*panels, *(coarser for panel in panels if panel.axis for coarser in _coarser(panel))]
    spans = [[np.flatnonzero(~np.isnan(series))[[0, -1]] for series in panel.values] for panel in panels]
    lengths = np.array([np.median(np.diff(span)) for span in spans])
    sizes = np.array([panel.values.size for panel in panels])
    weights = np.array([panel.weight for panel in panels], float)
    shortest_cycles = np.array([min(panel.candidate_periods, default=1) for panel in panels])
    # Open data are mostly hourly and daily, but people forecast far more slow series than that suggests.
    weights *= np.where([panel.candidate_periods in _SLOW for panel in panels], 2.5, 1)

    def draw(rng: Generator, steps: int, bands: int) -> tuple[Floats, tuple[int, ...]]:
        if chance(rng, synthetic_share):
            return synthetic_source(rng, steps, bands)
        # A panel suits if it is about long enough, holds many such stretches, and its cycle shows in one.
        suits = weights * (lengths > 0.7 * steps) * np.minimum(sizes / (20 * steps), 1)
        suits *= np.minimum(steps / (10 * shortest_cycles.clip(min=12) - 80), 1)
        if not suits.any():
            return synthetic_source(rng, steps, bands)
        index = rng.choice(len(panels), p=suits / suits.sum())
        table, candidate_periods = panels[index].values, panels[index].candidate_periods
        rows = (rng.integers(len(table)) + rng.permutation(min(len(table), 2 * bands))[:bands]) % len(table)
        first, last = spans[index][rows[0]]
        start = rng.integers(first, max(last + 2 - steps, first + 1))
        stretch = slice(start, min(start + steps, last + 1))
        values = table[rows, stretch].astype(float)
        if bands == 1 and chance(rng, 0.2):  # a total of a few series, which is smoother than each
            others = table[rng.integers(len(table), size=rng.integers(1, 5)), stretch]
            values += others[~np.isnan(others).any(1)].sum(0)
        values = np.stack([_varied(rng, band, candidate_periods) for band in values])
        return values, candidate_periods if chance(rng, 0.9) else ()

    return draw


def _coarser(panel: Panel) -> Iterator[Panel]:
    """The panel's means over longer steps, as far as enough of those remain."""
    for size, candidate_periods in _COARSER.get(panel.candidate_periods, ()):
        steps = panel.values.shape[1] // size
        means = panel.values[:, : steps * size].reshape(len(panel.values), steps, size).mean(2)
        if (kept := (~np.isnan(means)).sum(1) >= max(steps / 2, 100)).any():
            yield Panel(means[kept], candidate_periods, panel.weight / 2)


def _varied(rng: Generator, values: Floats, candidate_periods: tuple[int, ...]) -> Floats:
    """As if measured elsewhere: through another response curve, mixed with another series, or as counts."""
    if np.isnan(values).all() or not (reach := np.nanmax(values) - (floor := np.nanmin(values))):
        return values
    values = (values - floor) / reach
    if chance(rng, 0.3):
        values = (values + log_uniform(rng, 0.01, 1)) ** log_uniform(rng, 0.3, 2.5)
    if chance(rng, 0.2):
        other = standard(draw_series(rng, len(values), *(*candidate_periods, 0)[:2] if candidate_periods else (1, 0)))
        size = log_uniform(rng, 0.1, 1)
        values = (
            values * np.exp(0.3 * size * other.clip(-5, 5))
            if chance(rng, 0.5)
            else values + size * np.nanstd(values) * other
        )
    if chance(rng, 0.08):
        rates = np.nan_to_num(values.clip(min=0) / np.nanmean(np.abs(values))) * log_uniform(rng, 0.5, 300)
        values = np.where(np.isnan(values), np.nan, rng.poisson(rates))
    return -values if chance(rng, 0.05) else values


def own_source(series: Sequence[Series], synthetic_share: float = 0.0) -> Source:
    """Random stretches of the user's series, with the longer ones drawn more often."""
    weights = np.sqrt([len(one.values) for one in series])

    def draw(rng: Generator, steps: int, bands: int) -> tuple[Floats, tuple[int, ...]]:
        if chance(rng, synthetic_share):
            return synthetic_source(rng, steps, bands)
        one = series[rng.choice(len(series), p=weights / weights.sum())]
        length = min(steps, round(len(one.values) * rng.uniform(0.5, 1)))
        start = rng.integers(len(one.values) - length + 1)
        return one.values[None, start : start + length], one.candidate_periods

    return draw
