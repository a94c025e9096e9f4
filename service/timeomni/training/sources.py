"""Where complete series come from: the generator, or the user's own."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from timeomni.arrays import Floats
from timeomni.series.series import Series
from timeomni.training.parts import chance, log_uniform, standard
from timeomni.training.synthetic import draw_calendar, draw_series

# Asked for a number of steps and of bands, it gives at most that many of each, and the cycles of their frequency.
Source = Callable[[Generator, int, int], tuple[Floats, tuple[int, ...]]]


def synthetic_source(rng: Generator, steps: int, bands: int) -> tuple[Floats, tuple[int, ...]]:
    calendar = draw_calendar(rng, steps)
    values = np.stack([standard(draw_series(rng, steps, *calendar)) for _ in range(bands)])
    for band in range(1, bands):
        if chance(rng, 0.75):
            drivers = rng.choice(band, rng.integers(1, min(band, 2) + 1), replace=False)
            driven = standard(rng.normal(size=len(drivers)) @ values[drivers])
            if chance(rng, 0.25):
                driven = standard(np.abs(driven - rng.normal()) ** rng.uniform(1, 2))
            values[band] = driven + log_uniform(rng, 0.03, 2) * values[band]
    return values, tuple(int(period) for period in calendar if period >= 2) if chance(rng, 0.85) else ()


def own_source(series: Sequence[Series], synthetic_share: float = 0.0) -> Source:
    """Random stretches of the user's series, with the longer ones drawn more often."""
    weights = np.sqrt([len(one.values) for one in series])

    def draw(rng: Generator, steps: int, bands: int) -> tuple[Floats, tuple[int, ...]]:
        if chance(rng, synthetic_share):
            return synthetic_source(rng, steps, bands)
        one = series[rng.choice(len(series), p=weights / weights.sum())]
        length = min(steps, round(len(one.values) * rng.uniform(0.5, 1)))
        start = rng.integers(len(one.values) - length + 1)
        return one.values[None, start : start + length], one.calendar

    return draw
