"""Drafts: cheap guesses at every pixel. The painter learns how to mix them, and need not learn to copy."""

from typing import Generic, NamedTuple, TypeVar

import numpy as np

from timeomni.arrays import Floats
from timeomni.bitsi.scale import squash
from timeomni.models.mini.canvas import Canvas
from timeomni.models.mini.neighbours import ALL

DRAFTS, NUDGES, CUES, SUMMARY = 26, 7, 14, 34
SETTLED = 7  # the draft that holds the level of the nearest four cycles
SMALLEST_ERROR = 1e-3  # sigmas

Array = TypeVar("Array")


class Sketch(NamedTuple, Generic[Array]):
    """All that the painter is shown. Amounts are in sigmas."""

    anchor: Array  # (bands, steps): the value where observed, else the plainest draft
    drafts: Array  # (bands, steps, DRAFTS)
    nudges: Array  # (bands, steps, NUDGES): what may be added to a draft; the first is the season
    cues: Array  # (bands, steps, CUES): the first is 1 on the band and 0 on its padding
    summary: Array  # (bands, SUMMARY): starts with the log error of each draft on the observed pixels
    periods: Array  # (bands, 2)


def crop(whole: Sketch[Floats], start: int, stop: int) -> Sketch[Floats]:
    anchor, drafts, nudges, cues = (pixels[:, start:stop] for pixels in whole[:4])
    return Sketch(anchor, drafts, nudges, cues, whole.summary, whole.periods)


def sketch(canvas: Canvas, companions: Floats) -> Sketch[Floats]:
    """`companions` is (bands, channels, steps), and zero for a band on its own."""
    values, season, adjusted, span = canvas.values, canvas.season, canvas.adjusted, canvas.span
    in_time, in_row, in_second_row = canvas.in_time, canvas.in_row, canvas.in_second_row
    short, long = np.maximum(span // 6, 3), 4 * span

    line, nearby, local = in_time.means(values, 1, 3, span)
    joined, recent, plain, settled = (season + level for level in in_time.means(adjusted, 1, short, span, long))
    calm, overall = (season + level for level in in_time.means(canvas.reined_in(adjusted, plain - season), span, ALL))
    late_season = in_row.mean(canvas.swings, 3)
    both_seasons = season + canvas.second_season
    second_span = np.maximum(canvas.periods[:, 1:], long)
    late = [late_season + level for level in in_time.means(values - late_season, 1, span)]
    both = [both_seasons + level for level in in_time.means(values - both_seasons, 1, span, second_span)]
    bend = in_time.drifts(values, 1)[0]
    accompanied = np.abs(companions).max((1, 2))[:, None] > 0
    informed = [line, joined, joined, plain, settled]
    if accompanied.any():
        informed = list(np.where(accompanied, _with_companions(canvas, companions), informed))
    drafts = [
        *(line, line + 0.45 * bend, nearby, local),
        *(joined, recent, plain, settled, calm, overall, *late, *both, *informed),
        *in_row.means(values, 1, 4),
        *in_second_row.means(values, 2),
        _best_blend(canvas, line, [line + bend, nearby, joined, late[0], both[0], *informed[:2]]),
        np.zeros_like(values),
        np.broadcast_to(canvas.floor, values.shape),
    ]
    smooth_swings = in_time.mean(canvas.second_swings, np.maximum(canvas.periods[:, 1:] // 40, 1))
    nudges = [season, in_second_row.mean(smooth_swings, ALL), bend, *in_time.drifts(adjusted, short, span, long, ALL)]

    stacked = np.stack(drafts)
    misses = np.abs(stacked - values)
    errors = canvas.average(misses)  # (drafts, bands, 1)
    line_misses, plain_misses = np.abs(line - values), np.abs(plain - values)
    plain_error = canvas.average(plain_misses)
    at_floor = ((values == canvas.floor) & canvas.observed).astype(np.float32)
    cues = [
        canvas.inside,
        canvas.observed,
        2 * squash(values),
        *(np.log(np.minimum(gap, 4096)) / 4 for gap in (in_time.gap_before, in_time.gap_after)),
        *(np.minimum(np.minimum(in_time.gap_before, in_time.gap_after) / cycle, 2) for cycle in (span, second_span)),
        _log_ratio(in_time.mean(line_misses, 6), canvas.average(line_misses)),
        _log_ratio(in_time.mean(plain_misses, span), plain_error),
        _log_ratio(in_row.mean(plain_misses, 16), plain_error),
        in_time.mean(at_floor, 4),
        in_row.mean(at_floor, 16),
        np.isinf(in_time.gap_after),
        companions[:, 2],
    ]
    summary = [
        *np.log(errors + SMALLEST_ERROR),
        *np.log(canvas.periods.T[:, :, None]) / 3,
        *np.log1p(canvas.count / canvas.periods.T[:, :, None]).clip(max=6) / 2,
        np.log(np.minimum(canvas.count, 4096)) / 3,
        canvas.average(at_floor),
        np.arcsinh(canvas.floor),
        accompanied,
    ]
    return Sketch(
        anchor=np.where(canvas.observed, values, plain),
        drafts=stacked.transpose(1, 2, 0),
        nudges=np.stack(nudges).transpose(1, 2, 0),
        cues=np.stack(cues, dtype=np.float32).transpose(1, 2, 0),
        summary=np.concatenate(summary, axis=1, dtype=np.float32),
        periods=canvas.periods.astype(np.float32),
    )


def _with_companions(canvas: Canvas, companions: Floats) -> list[Floats]:
    """Follow the other bands, and draft only what they leave unexplained."""
    quick, slow = companions[:, 0], companions[:, 1]
    drafts: list[Floats] = [quick + canvas.in_time.mean(canvas.values - quick, 1)]
    for companion, reaches in ((quick, [1]), (slow, [1, canvas.span, 4 * canvas.span])):
        known = companion + canvas.season_of(canvas.values - companion)
        drafts += [known + level for level in canvas.in_time.means(canvas.values - known, *reaches)]
    return drafts


def _best_blend(canvas: Canvas, base: Floats, others: list[Floats]) -> Floats:
    """The blend that best predicts each observed pixel from its neighbours, which is what a short gap needs."""
    offers, misses = np.stack(others, axis=1) - base[:, None], canvas.values - base
    # Large misses count for less, as in a fit of absolute errors.
    weighted = offers * (canvas.observed / (np.abs(misses) + canvas.average(np.abs(misses)) + 1e-6))[:, None]
    gram = np.einsum("bis,bjs->bij", weighted, offers, dtype=np.float64)
    gram += np.eye(len(others)) * (gram * (0.01 + 8 / canvas.count[..., None]) + 1e-4)
    shares = np.linalg.solve(gram, np.einsum("bis,bs->bi", weighted, misses)[..., None])
    blend: Floats = base + (shares.astype(np.float32) * offers).sum(1)
    return blend


def _log_ratio(error: Floats, usual: Floats) -> Floats:
    return np.log((error + SMALLEST_ERROR) / (usual + SMALLEST_ERROR) + 0.05)
