"""The variable axis: for each band, the mix of its image's other bands that moves as it does."""

import numpy as np

from timeomni.arrays import Floats, Ints, Mask
from timeomni.models.mini.canvas import Canvas

CHANNELS = 3  # the mix for quick moves, the mix for slow ones, and the share of them that is observed
FEWEST_SHARED = 12  # steps that a fit needs


def companions_of(bands: Floats, periods: Ints) -> Floats:
    """(bands, steps) to (bands, CHANNELS, steps). A band draws only on those that see into its gaps."""
    count, steps = bands.shape
    companions = np.zeros((count, CHANNELS, steps), np.float32)
    observed = ~np.isnan(bands)
    sees_into = (~observed).astype(np.float32) @ observed.T > 0
    if not sees_into.any():
        return companions

    canvas = Canvas(list(bands), periods)
    guess = canvas.season + canvas.in_time.mean(canvas.adjusted, 1)
    filled = np.where(canvas.observed, canvas.values, guess)
    # Each band also offers its square, since demand rises in both heat and cold.
    offers = np.concatenate([filled, np.square(np.tanh(filled / 3) * 3) / 2])[:, -steps:]
    whole = Canvas(list(offers), np.tile(periods, (2, 1)))
    quick = np.diff(offers, prepend=offers[:, :1])
    slow = (whole.adjusted - whole.in_time.mean(whole.adjusted, 8 * whole.span))[:, -steps:]

    for band in np.flatnonzero(sees_into.any(1)):
        others = np.flatnonzero(np.tile(sees_into[band], 2))
        seen = observed[others % count]
        shared = observed[band] & seen.any(0)
        in_a_row = shared & np.roll(shared, 1)
        if in_a_row.sum() < FEWEST_SHARED:
            continue
        weights = np.stack([_fit(moves[others], moves[band], at) for moves, at in ((quick, in_a_row), (slow, shared))])
        if pull := np.abs(weights).sum():
            companions[band, :2] = weights @ offers[others]
            companions[band, 2] = np.abs(weights).sum(0) @ seen / pull
    return companions


def _fit(offers: Floats, target: Floats, steps: Mask) -> Floats:
    """Ridge regression, repeated so that the penalty follows the noise and falls hardest on idle offers."""
    x, y = offers[:, steps].astype(np.float64), target[steps].astype(np.float64)
    gram, reach = x @ x.T, x @ y
    jitter = 1e-6 * np.diag(gram) + 1e-9
    weights: Floats = np.linalg.solve(gram + np.diag(0.01 * np.diag(gram) + jitter), reach)
    for _ in range(3):
        misses = y - weights @ x
        noise = misses @ misses + 1e-12
        # Misses that persist from step to step hold fewer independent observations than their number.
        persistence = float(np.clip(misses[1:] @ misses[:-1] / noise, 0, 0.99))
        independent = max(len(y) * (1 - persistence) / (1 + persistence) - len(x), 2)
        weights = np.linalg.solve(gram + np.diag(2 * noise / independent / (weights**2 + 1e-6) + jitter), reach)
    return weights
