"""All that the mixer is shown: the base forecasts, how well each has done, and cues about each pixel's place."""

from typing import NamedTuple

import numpy as np

from timeomni.arrays import Floats, Ints, Mask
from timeomni.bitsi.scale import squash
from timeomni.models.mini.band_batch import PATCH, BandBatch
from timeomni.models.mini.base_forecasts import BASE_FORECASTS, BaseForecaster
from timeomni.models.mini.fits import fits_of

BASES = len(BASE_FORECASTS)
CUES, SUMMARY = 14, BASES + 9
_LAST, _PLAIN = map(BASE_FORECASTS.index, ("level:last", "season+level:cycle"))
SMALLEST_ERROR = 1e-3  # sigmas
_MISSES_AT_ONCE = 1 << 21


class Features[Array](NamedTuple):
    """Amounts are in sigmas."""

    anchor: Array  # (bands, steps): the value where observed, else the plainest base forecast
    base_forecasts: Array  # (bands, steps, BASES)
    corrections: Array  # (bands, steps, corrections)
    fits: Array  # (bands, steps, FITS)
    fit_errors: Array
    cues: Array  # (bands, steps, CUES): the first is 0 on padding, and the second is 1 where observed
    misses: Array  # (bands, patches, BASES): absolute errors, summed over the patch's observed pixels
    summary: Array  # (bands, SUMMARY): starts with the log error of each base forecast on the observed pixels
    periods: Array  # (bands, 2)
    waves: Array  # (bands, 1): the logarithm of how often the longest candidate period has come round


def crop(whole: Features[Floats], start: int, stop: int) -> Features[Floats]:
    of_pixels = ("anchor", "base_forecasts", "corrections", "fits", "fit_errors", "cues")
    cropped = {name: getattr(whole, name)[:, start:stop] for name in of_pixels}
    return whole._replace(**cropped, misses=whole.misses[:, start // PATCH : stop // PATCH])


def features_of(batch: BandBatch, regressions: Floats, is_forecast: Mask, waves: Ints) -> Features[Floats]:
    """`regressions` is (bands, channels, steps), and zero for a band on its own. `fits_of` tells of `waves`."""
    fits, fit_errors = fits_of(batch, regressions, is_forecast, waves)  # first, while there is little else in memory
    values, forecaster = batch.values, BaseForecaster(batch, is_forecast)
    in_time, in_row = forecaster.in_time, forecaster.in_row
    is_regressed = np.abs(regressions[:, :2]).max((1, 2))[:, None] > 0
    base_forecasts, corrections = forecaster.stacked(regressions, is_regressed)

    last_misses, plain_misses = _misses(base_forecasts[[_LAST, _PLAIN]], batch)
    by_patch = _misses_by_patch(base_forecasts, batch)
    errors = by_patch.sum(-1, keepdims=True) / batch.count  # (BASES, bands, 1)
    at_floor = ((values == batch.floor) & batch.observed).astype(np.float32)
    gaps = np.stack([in_time.gap_before, in_time.gap_after])
    cycles = batch.span, np.asarray(forecaster.reaches["second"])
    cues = [
        batch.inside,
        batch.observed,
        2 * squash(values),
        *np.log(np.minimum(gaps, 4096)) / 4,
        *(np.minimum(gaps.min(0) / cycle.astype(np.float32), 2) for cycle in cycles),
        _log_ratio(in_time.mean(last_misses, 6), errors[_LAST]),
        _log_ratio(in_time.mean(plain_misses, batch.span), errors[_PLAIN]),
        _log_ratio(in_row.mean(plain_misses, 16), errors[_PLAIN]),
        in_time.mean(at_floor, 4),
        in_row.mean(at_floor, 16),
        np.isinf(in_time.gap_after),
        regressions[:, 2],
    ]
    summary = [
        *np.log(errors + SMALLEST_ERROR),
        *np.log(batch.periods.T[:, :, None]) / 3,
        *np.log1p(batch.count / batch.periods.T[:, :, None]).clip(max=6) / 2,
        np.log(np.minimum(batch.count, 4096)) / 3,
        batch.average(at_floor),
        np.arcsinh(batch.floor),
        is_regressed,
        is_forecast[:, None],
    ]
    return Features(
        anchor=np.where(batch.observed, values, base_forecasts[_PLAIN]),
        base_forecasts=base_forecasts.transpose(1, 2, 0),
        corrections=corrections.transpose(1, 2, 0),
        fits=fits.transpose(1, 2, 0),
        fit_errors=fit_errors.transpose(1, 2, 0),
        cues=np.stack(cues, dtype=np.float32).transpose(1, 2, 0),
        misses=by_patch.transpose(1, 2, 0),
        summary=np.concatenate(summary, axis=1, dtype=np.float32),
        periods=batch.periods.astype(np.float32),
        waves=np.log(batch.count / waves[:, None]).clip(-3, 2).astype(np.float32),
    )


def _misses(forecasts: Floats, batch: BandBatch) -> Floats:
    """Absolute errors, and 0 where nothing was observed."""
    misses = forecasts - batch.values
    np.abs(misses, out=misses)
    misses *= batch.observed
    return misses


def _misses_by_patch(base_forecasts: Floats, batch: BandBatch) -> Floats:
    """(BASES, bands, patches). Those of a long band are worked out a few forecasts at a time, to save room."""
    parts = np.array_split(base_forecasts, min(-(-base_forecasts.size // _MISSES_AT_ONCE), BASES))
    sums = [_misses(part, batch).reshape(-1, PATCH) @ np.ones(PATCH, np.float32) for part in parts]
    return np.concatenate(sums).reshape(*base_forecasts.shape[:2], -1)


def _log_ratio(error: Floats, usual: Floats) -> Floats:
    return np.log((error + SMALLEST_ERROR) / (usual + SMALLEST_ERROR) + 0.05)
