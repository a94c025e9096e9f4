"""Continuing each band by its own autoregression, which knows its momentum and how soon it forgets."""

from itertools import pairwise

import numpy as np
from scipy.signal import lfilter

from timeomni.arrays import Floats, Ints, Mask

# Each regressor is the mean over the lags from one of these up to the next, so that twelve reach far back.
_LAG_EDGES = np.array([1, 2, 3, 4, 6, 9, 14, 22, 35, 56, 90, 150, 256])
_STEPS_PER_LAG = 6  # observed steps that a band needs for each step that it looks back
_ROUNDS = 2  # of fitting, each with the weights that the one before left
_WILDEST = 1e3  # sigmas; a fit that explodes is cut off here


def extrapolated(filled: Floats, observed: Mask) -> tuple[Floats, Floats]:
    """Continues each of (bands, steps) from its last observed step. Also returns the error to expect at each step.

    `filled` has a guess at every step that is not observed.
    """
    counts = observed.sum(1, keepdims=True)
    means = (filled * observed).sum(1, keepdims=True, dtype=np.float64) / counts
    centred = filled - means
    is_used = _LAG_EDGES[1:] <= np.maximum(counts // _STEPS_PER_LAG, 2)
    edges = _LAG_EDGES[: 1 + is_used.sum(1).max()]
    coefficients, one_step_errors = _fit_windows(centred, observed, edges, is_used[:, : len(edges) - 1])

    estimates, errors = centred.copy(), np.repeat(one_step_errors, filled.shape[1], 1)
    origins = filled.shape[1] - observed[:, ::-1].argmax(1)
    for band, (origin, used) in enumerate(zip(origins.tolist(), is_used.sum(1).tolist(), strict=True)):
        widths = np.diff(edges[: used + 1])
        polynomial = np.append(1, -np.repeat(coefficients[band, :used] / widths, widths))
        recent = centred[band, max(origin - len(polynomial), 0) : origin]
        # The first row replays the latest steps and runs on. The second is the response to one surprise.
        shocks = np.zeros((2, len(recent) + filled.shape[1] - origin + 1))
        shocks[0, : len(recent)] = np.convolve(recent, polynomial)[: len(recent)]
        shocks[1, len(recent)] = 1
        path, response = lfilter([1], polynomial, shocks)[:, len(recent) : -1].clip(-_WILDEST, _WILDEST)
        estimates[band, origin:] = path
        errors[band, origin:] *= np.sqrt(np.square(response).cumsum())
    return np.nan_to_num(estimates + means), np.nan_to_num(errors, nan=_WILDEST)


def _fit_windows(centred: Floats, observed: Mask, edges: Ints, is_used: Mask) -> tuple[Floats, Floats]:
    """Each window's coefficient, and (bands, 1) mean absolute errors. With little to go by, it is a random walk."""
    (bands, steps), longest, count = centred.shape, int(edges[-1]), len(edges) - 1
    sums = np.concatenate([centred[:, :1].repeat(longest, 1), centred], 1).cumsum(1)
    rows = np.empty((bands, count + 1, steps))  # each window's sum, and then the value itself
    for place, (near, far) in enumerate(pairwise(edges.tolist())):
        np.subtract(sums[:, longest - near : -near], sums[:, longest - far : -far], out=rows[:, place])
    rows[:, count] = centred
    # The change from the last value is fitted, on that value and on how each window's mean differs from it.
    to_terms = np.diag(np.append(1 / np.diff(edges), 1))
    to_terms[1:, 0] = -1
    to_terms = to_terms * np.append(is_used, np.ones((bands, 1)), 1)[..., None]

    scored = observed.copy()
    scored[:, 0], scored[:, 1:] = False, scored[:, 1:] & observed[:, :-1]
    counts = scored.sum(1, keepdims=True).clip(min=1)
    weights, identity = scored.astype(np.float64), np.eye(count)
    for _ in range(_ROUNDS):
        products = to_terms @ ((rows * weights[:, None]) @ rows.mT) @ to_terms.mT
        gram = products[:, :count, :count]
        gram = gram + identity * (gram * (2 / counts[..., None] + 1e-4) + 1e-6)
        coefficients = np.linalg.solve(gram, products[:, :count, count:]).mT
        misses = np.abs((to_terms[:, count:] - coefficients @ to_terms[:, :count]) @ rows)[:, 0]
        errors = (misses * scored).sum(1, keepdims=True) / counts
        weights = scored / (misses + 2 * errors + 1e-4)  # large misses count for less
    coefficients = coefficients[:, 0]
    coefficients[:, 0] = 1 + coefficients[:, 0].clip(max=0) - coefficients[:, 1:].sum(1)
    return coefficients, errors
