"""From `mini`'s paintings back to numbers in each band's own units."""

import zlib
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from timeomni.arrays import Floats, median
from timeomni.models.base import Band, Completion, ModelOptions
from timeomni.models.mini.frame import Frame
from timeomni.models.mini.layout import EFFECT_ROWS, MiniPicture, frames_of
from timeomni.schema.replies import Notice

LONG_CONSTANT = 30  # equal values, after which the next is taken to be the same
COARSE = 0.8  # the share of a history in readings that recur, from which its answers keep to its readings
_NUMBERS_AT_ONCE = 1 << 20  # an imputation may have 25 million, and rounding takes five times their room
TRAINED_LEVELS = (0.001, 0.999)


def read(bands: Sequence[Band], pictures: Sequence[MiniPicture], options: ModelOptions) -> list[Completion]:
    levels, painted = options.levels or (), {picture.bands[0]: picture for picture in pictures}
    frames = [picture.frame for picture in pictures] if len(painted) == len(bands) else frames_of(bands, options)
    completions = []
    for index, (band, frame) in enumerate(zip(bands, frames, strict=True)):
        assert frame
        steps, picture, count = np.flatnonzero(band.wanted), painted.get(index), 1 + len(levels) + band.paths
        if picture is None:
            rows = frame.from_sigmas(np.zeros((count, len(steps))), steps) + _doubt(band, frame, levels, len(steps))
        else:
            assert picture.painting is not None
            rows = _on_observed_values(picture.painting[:count], picture, band, frame)
        completion = Completion(rows[0], rows[1 : 1 + len(levels)], _notices(frame, band, options))
        completion.paths = rows[1 + len(levels) :] if band.paths else None
        if picture and picture.painting is not None:
            completion.drivers = picture.drivers
            if picture.adjusted:
                baseline, completion.trust = picture.painting[-EFFECT_ROWS:].astype(np.float64)
                completion.baseline = frame.from_sigmas(baseline, steps)
        completions.append(completion)
    return completions


def _on_observed_values(sigmas: Floats, picture: MiniPicture, band: Band, frame: Frame) -> Floats:
    """What was painted on the floor is exactly the floor, small counts stay whole, and coarse readings stay coarse."""
    rows = frame.from_sigmas(sigmas, np.flatnonzero(band.wanted))
    if frame.slope:
        return rows
    values = band.values[frame.start :]
    floor = np.fmin.reduce(values)
    rows[sigmas == np.fmin.reduce(picture.pixels)] = floor
    if unit := _unit_of_counts(values, float(floor)):
        return floor + unit * ((rows - floor) / unit).round()
    return rows if picture.adjusted else _on_usual_readings(rows, values)  # an effect may lead to a new value


def _unit_of_counts(values: Floats, floor: float) -> float:
    """0 unless the values often rest on their floor, and else lie a few whole units above it."""
    excesses = values[values > floor] - floor
    if len(excesses) < 3 or np.count_nonzero(values == floor) < len(excesses) / 3:
        return 0.0
    counts = excesses / excesses.min()
    return float(excesses.min()) if counts.mean() <= 20 and np.abs(counts - counts.round()).max() <= 1e-3 else 0.0


def _on_usual_readings(rows: Floats, values: Floats) -> Floats:
    """Where the same few readings keep coming back, an answer between two neighbouring ones becomes the nearer."""
    observed = values[~np.isnan(values)]
    readings, counts = np.unique(observed, return_counts=True)
    recurring = counts[counts >= 3]
    if len(recurring) < 2 or recurring.sum() < COARSE * counts.sum():
        return rows
    moves = np.abs(np.diff(observed))
    # Two readings that lie further apart than the series usually moves may have unseen ones between them.
    widest = 1.5 * median(moves[moves > 0])
    for part in np.array_split(rows, -(-rows.size // _NUMBERS_AT_ONCE), axis=1):
        above = np.searchsorted(readings, part).clip(1, len(readings) - 1)
        low, high = readings[above - 1], readings[above]
        is_between = (low < part) & (part < high) & (high - low < widest)
        np.copyto(part, np.where(part - low < high - part, low, high), where=is_between)
    return rows


def _doubt(band: Band, frame: Frame, levels: tuple[float, ...], steps: int) -> Floats | float:
    """What is added to each row of a short constant. One value gets half its size as its spread, and more get less."""
    observed = np.count_nonzero(~np.isnan(band.values))
    if frame.slope or frame.scale.sigma or observed >= LONG_CONSTANT:
        return 0.0
    spread = (abs(frame.scale.centre) / 2 or 1.0) * (1 - (observed - 1) / (LONG_CONSTANT - 1)) ** 2
    # Half of the doubt is about the level, which all steps share. Each path has its mirror image.
    rng = np.random.default_rng([band.seed, zlib.crc32(band.values.tobytes())])
    noise = rng.standard_normal((-(-band.paths // 2), 1 + steps))
    paths = np.kron((noise[:, :1] + noise[:, 1:]) / np.sqrt(2), [[1], [-1]])[: band.paths]
    return spread * np.vstack([ndtri([0.5, *levels])[:, None].repeat(steps, 1), paths])


def _notices(frame: Frame, band: Band, options: ModelOptions) -> list[Notice]:
    notices = []
    if not np.isnan(band.values[: frame.start]).all():
        used = len(band.values) - options.horizon - frame.start
        message = f"The decoder saw the last {used:,} steps. Earlier ones count through the effects and the reasoner."
        notices.append(Notice("history_cut", message))
    low, high = TRAINED_LEVELS
    if any(not low <= level <= high for level in options.levels or ()):
        notices.append(Notice("extreme_quantile", f"Levels outside {low} to {high} extend the model's tails."))
    return notices
