"""Series from the textbook's stochastic processes. They widen what a network sees beyond the likenesses of real ones."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from timeomni.arrays import Floats
from timeomni.training import parts
from timeomni.training.parts import chance, log_uniform, standard
from timeomni.training.synthetic import draw_periods


def process_source(rng: Generator, steps: int, bands: int) -> tuple[Floats, tuple[int, ...]]:
    """Its bands are independent."""
    periods = draw_periods(rng, steps)
    kinds = [(_arima, _gaussian_process, _exponential_smoothing)[kind] for kind in rng.integers(3, size=bands)]
    values = np.stack([standard(kind(rng, steps, *periods)) for kind in kinds])
    if chance(rng, 0.35):
        values = np.exp(rng.uniform(0.1, 0.9) * values.clip(-5, 5))
    return values, tuple(int(period) for period in periods if period >= 2)


def _arima(rng: Generator, steps: int, cycle: float, longer: float) -> Floats:
    period, burn_in = round(cycle), 200
    roots = [rng.uniform(-0.5, 1) for _ in range(rng.integers(3))]
    turn = (1 - log_uniform(rng, 0.005, 0.5)) * np.exp(2j * np.pi / log_uniform(rng, 3, 200))
    ar = np.atleast_1d(np.poly([*roots, *[turn, turn.conjugate()] * chance(rng, 0.35)]).real)
    values = lfilter([1, rng.uniform(-0.9, 0.6) * chance(rng, 0.6)], ar, parts.noise(rng, steps + burn_in))[burn_in:]
    if period > 1 and chance(rng, 0.7):
        size = values.std()
        rows = np.pad(values, (0, -steps % period)).reshape(-1, period)
        values = lfilter([1, -rng.uniform(0.2, 0.95)], [1, -rng.uniform(0.7, 1)], rows, axis=0).ravel()[:steps]
        values += size * log_uniform(rng, 0.2, 8) * parts.season(rng, steps, period, chance(rng, 0.5))
    if chance(rng, 0.35):
        level = lfilter([1, rng.uniform(-0.8, 0.3)], [1, -1], parts.noise(rng, steps) + rng.normal(0.05, 0.15))
        values += values.std() * log_uniform(rng, 0.03, 1) * level
    return values


def _gaussian_process(rng: Generator, steps: int, cycle: float, longer: float) -> Floats:
    """A spectral mixture: a Matérn kernel, and waves that hold their phase for a while."""
    frequencies = np.fft.rfftfreq(2 * steps)  # twice as long, so that its end does not lead back to its start

    def drawn(power: Floats) -> Floats:
        spectrum = np.sqrt(power) * (rng.standard_normal(len(power)) + 1j * rng.standard_normal(len(power)))
        return standard(np.fft.irfft(spectrum)[:steps])

    values = drawn((1 + (frequencies * log_uniform(rng, 3, 3 * steps)) ** 2) ** -rng.uniform(0.6, 2.5))
    others = [log_uniform(rng, 3, max(steps / 3, 4)) for _ in range(rng.integers(3))]
    for period in [own for own in (cycle, cycle / 2, longer) if own >= 2 and chance(rng, 0.5)] + others:
        width = 1 / period / log_uniform(rng, 4, 300)
        values += log_uniform(rng, 0.2, 4) * drawn(1 / (1 + ((frequencies - 1 / period) / width) ** 2) ** 2)
    return standard(values) + log_uniform(rng, 0.01, 0.8) * parts.noise(rng, steps)


def _exponential_smoothing(rng: Generator, steps: int, cycle: float, longer: float) -> Floats:
    """A level, a damped slope and a season, which one series of shocks moves."""
    shocks = parts.noise(rng, steps)
    slope = lfilter([log_uniform(rng, 0.002, 0.3) * chance(rng, 0.5)], [1, -rng.uniform(0.7, 0.99)], shocks)
    drift = rng.normal(0.5, 1) * log_uniform(rng, 2, 40) / steps * chance(rng, 0.7)
    level = (log_uniform(rng, 0.02, 1.2) * shocks + slope + drift).cumsum()
    season = log_uniform(rng, 0.3, 10) * chance(rng, 0.7) * parts.season(rng, steps, cycle, chance(rng, 0.4))
    values: Floats = np.append(0, level[:-1]) + season + shocks
    return values
