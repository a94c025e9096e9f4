"""All that the blender is shown: candidate estimates of each pixel, and cues for how far to trust them.

The mixer estimates a band as it is, and again with each estimate of its effects taken out and put back. Two more
candidates serve a band that often rests on its floor. Only quantities with a meaning of their own are passed on, and
none of the mixer's inner state, so a mixer that was fine-tuned or trained further fits the same blender.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from timeomni.arrays import Floats, Ints
from timeomni.models.mini.band_batch import BandBatch
from timeomni.models.mini.base_forecasts import BASE_FORECASTS
from timeomni.models.mini.features import BASES, CUES, SUMMARY, Features
from timeomni.models.mini.layout import MiniPicture
from timeomni.models.mini.neighbours import ALL

VERSIONS = 3  # of a band: as it is, without its effects, and without those of the trees too
CANDIDATES = VERSIONS + 2
_LAGS = (1, 2, 4, 12, 48)
_MOMENTS, _FLOOR_CUES = len(_LAGS) + 5, 9
PIXEL_CUES, BAND_CUES = CUES + _FLOOR_CUES + 27, SUMMARY + _MOMENTS + 14
_LAST, _PLAIN, _SETTLED = map(BASE_FORECASTS.index, ("level:last", "season+level:cycle", "season+level:long"))


class Mixed(NamedTuple):
    """What the mixer made of one version of a band, in that version's sigmas."""

    estimate: Floats  # (3, wanted steps): the location, and the spreads below and above it
    cues: Floats  # (wanted steps, cues)
    summary: Floats


class Candidates[Array](NamedTuple):
    """Amounts are in sigmas."""

    locations: Array  # (pixels, CANDIDATES)
    spreads: Array  # (pixels, CANDIDATES, 2): below and above
    priors: (
        Array  # (pixels, CANDIDATES): the logarithm of each one's weight before learning; very low for an absent one
    )
    floor: Array  # (pixels, 2): the band's lowest value, and the share of values on it nearby, or 0 if it is no atom
    pixel_cues: Array  # (pixels, PIXEL_CUES)
    band_cues: Array  # (bands, BAND_CUES)

    def at(self, pixels: slice) -> Candidates[Array]:
        *of_pixels, band_cues = self
        return Candidates._make([*(part[pixels] for part in of_pixels), band_cues])  # type: ignore[index]


def statistics_of(batch: BandBatch, features: Features[Floats], at: tuple[Ints, Ints]) -> tuple[Floats, Floats]:
    """The cues of the pixels `at`, and the summary of each band, with more that the blender needs."""
    misses = (batch.values - features.base_forecasts[..., _SETTLED]) * batch.observed
    misses /= batch.average(np.abs(misses)) + 1e-6
    tamed, sizes = np.tanh(misses / 2), np.abs(misses)
    power = batch.average(tamed**2) + 1e-6
    a_cycle_ago = np.take_along_axis(tamed, (np.arange(batch.steps) - batch.periods[:, :1]).clip(min=0), 1)
    moments = [
        *((tamed[:, lag:] * tamed[:, :-lag]).sum(1, keepdims=True) / batch.count / power for lag in _LAGS),
        batch.average(tamed * a_cycle_ago * (np.arange(batch.steps) >= batch.periods[:, :1])) / power,
        np.arcsinh(batch.average(misses * sizes)),  # skew
        np.log(batch.average(sizes**2) + 1e-3),  # tails
        4 * batch.average(np.sign(misses)),
        4 * power,
    ]
    cues = np.concatenate([features.cues[at], _floor_cues(batch, at)], axis=1)
    return cues, np.concatenate([features.summary, *moments], axis=1, dtype=np.float32)


def candidates_of(picture: MiniPicture, versions: Sequence[Mixed]) -> Candidates[Floats]:
    plain, count = versions[0], versions[0].estimate.shape[1]
    estimates = np.empty((CANDIDATES, 3, count), np.float32)
    estimates[:VERSIONS] = plain.estimate
    effects, log_units, gains = np.zeros((VERSIONS, count), np.float32), np.zeros(VERSIONS), np.zeros(VERSIONS)
    for place, (adjusted, mixed) in enumerate(zip(picture.adjusted, versions[1:], strict=True), 1):
        estimates[place:VERSIONS] = mixed.estimate * adjusted.slope  # an absent version repeats the one before it
        estimates[place:VERSIONS, 0] += adjusted.intercept
        effects[place:], gains[place:] = adjusted.effect, adjusted.gain
        log_units[place:] = np.log(np.median(adjusted.slope))
    floor, floor_cues = np.fmin.reduce(picture.pixels), plain.cues[:, CUES:]
    floor_share, excesses = floor_cues[:, 0], floor_cues[:, -2:].T
    estimates[VERSIONS:] = excesses[:, None] * np.array([[0.8], [0.5], [1.2]]) + np.array([[floor], [0], [0]])

    locations, spreads = estimates[:, 0], estimates[:, 1:].clip(min=1e-4)
    unit = np.exp(np.log(spreads[:VERSIONS]).mean((0, 1)))
    middle, widths = locations[:VERSIONS].mean(0), np.log(spreads[:VERSIONS].sum(1).mean(0))
    differences = (locations - middle) / unit
    errors = [np.array([own.summary[:BASES].min(), own.summary[_LAST], own.summary[_PLAIN]]) for own in versions]
    errors = [errors[min(place, len(versions) - 1)] + log_units[place] for place in range(VERSIONS)]
    ahead, horizon = np.arange(count), picture.options.horizon
    pixel_cues = [
        *np.arcsinh(differences),
        *np.arcsinh(effects[1:] / unit),
        *np.log(spreads / unit).reshape(-1, count) / 2,
        np.arcsinh(middle),
        np.arcsinh((middle - floor) / unit) / 2,
        np.log(unit) / 2,
        (np.log(unit) - errors[-1][0]) / 2,
        widths - widths[0],
        np.tanh(np.diff(widths, prepend=widths[0]) * 5),
        np.arcsinh((middle - middle.mean()) / unit),
        np.arcsinh((middle - picture.pixels[~np.isnan(picture.pixels)][-1]) / unit) * bool(horizon),
        np.log1p(ahead) / 3 * bool(horizon),
        (ahead + 1) / count * bool(horizon),
    ]
    summary = versions[-1].summary
    band_cues = [
        np.tanh(summary[:BASES] - summary[:BASES].min()) * 2,
        summary[BASES:SUMMARY] / 2,
        summary[SUMMARY:],
        *(np.tanh(2 * (own - errors[0])) * 2 for own in errors[1:]),
        3 * gains[1:].clip(-0.5, 1),
        np.arcsinh(np.abs(differences[1:VERSIONS] - differences[:2]).mean(1)),
        [len(versions) > 1, len(versions) > 2, np.log1p(horizon) / 3, picture.regressions is not None],
    ]
    priors = np.full((count, CANDIDATES), -30, np.float32)
    priors[:, : len(versions)] = np.minimum(np.arange(len(versions)), 1)
    # Where the versions differ by far more than the effect ahead, the plain one echoes an effect of the past.
    echo = (np.abs(locations[0] - locations[1]) - np.abs(effects[1])) / spreads[1].mean(0)
    priors[:, 0] -= (echo - 3).clip(0, 5)
    # Effects that explain nearly everything lie outside what the blender was trained on, so they win by rule.
    # They also tell when the band is on its floor, which its history alone does not.
    decisive = (spreads[0].mean(0) / spreads[1].mean(0) - 10).clip(0, 15)
    priors[:, 0] -= decisive
    floor_share = floor_share * (decisive < 5)
    # So does a rare effect that moves its step by hundreds of the plain version's spreads.
    priors[:, 0] -= (np.abs(effects[1]) / spreads[0].mean(0) / 25 - 2).clip(0, 15)
    return Candidates(
        locations.T,
        spreads.transpose(2, 0, 1),
        priors,
        np.stack([np.full(count, floor), floor_share], axis=1, dtype=np.float32),
        np.concatenate(
            [np.stack(pixel_cues, 1), plain.cues[:, :-2], np.log(excesses.T + 1e-3) / 3], 1, dtype=np.float32
        ),
        np.concatenate(band_cues, dtype=np.float32)[None],
    )


def _floor_cues(batch: BandBatch, at: tuple[Ints, Ints]) -> Floats:
    """(pixels, _FLOOR_CUES), all 0 for a band whose lowest value is not one that it returns to.

    First come the shares of values on the floor, and last the mean height of the others: nearby, and overall.
    """
    cues = np.zeros((len(at[0]), _FLOOR_CUES), np.float32)
    on_floor = ((batch.values == batch.floor) & batch.observed).astype(np.float32)
    ties = on_floor.sum(1)
    has_atom = ((ties >= 2) & (ties >= 0.01 * batch.count[:, 0]))[at[0]]
    if not has_atom.any():
        return cues
    in_time, heights = batch.in_time, (batch.values - batch.floor) * batch.observed
    last, near, far, overall = (share[at] for share in in_time.means(on_floor, 1, 16, 64, ALL))
    in_row, latest_in_row = (share[at] for share in batch.in_row.means(on_floor, 16, 3))
    mean_height = (batch.average(heights) / batch.average(1 - on_floor).clip(min=1e-6))[at[0], 0]
    near_height = (in_time.mean(heights, 32)[at] + mean_height / 32) / (1 - in_time.mean(on_floor, 32)[at] + 1 / 32)
    seen, off_floor = batch.observed.cumsum(1), batch.observed & (on_floor == 0)
    resting = (seen - np.maximum.accumulate(seen * off_floor, axis=1))[at]  # observed steps since it left the floor
    # With no cycle, a row is the latest few steps too. Those say little of an item that sells once in ten.
    rarity = ((overall - 0.6) / 0.2).clip(0, 1) * (batch.periods[at[0], 0] == 1)
    near, in_row = near + rarity * (far - near), in_row + rarity * (overall - in_row)
    blended = (0.4 * near + 0.4 * in_row + 0.2 * overall).clip(0.005, 0.995)
    columns = blended, last, latest_in_row, far, overall, np.log1p(resting) / 3, np.log1p(resting * (1 - overall)) / 2
    cues[has_atom] = np.stack([*columns, near_height, mean_height], axis=1)[has_atom]
    return cues
