"""All that the patch forecaster is shown: a band's patches, and what the fold's rows say of the patches ahead.

It is worked out in torch, and each patch sees only its past. So in training a GPU makes a forecast from every patch of
a series at once, where the mixer's features allow one forecast a series, on the CPU.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from timeomni.models.mini.layers import compress

STEPS = 32  # of a patch
CYCLES = 12  # how far a row looks back
TOKEN_INPUTS, PIXEL_INPUTS, BASES = 13 * STEPS, 40, 22
_LEAST_STD = 3e-3  # sigmas; float32 cannot tell a smaller one from rounding
_FURTHEST = 8.0  # standard deviations from the mean, for a base forecast


class Queries(NamedTuple):
    """Each field is (bands, tokens). A token forecasts one patch."""

    origin: Tensor  # the last patch that it sees
    skipped: Tensor  # the patches between that one and its own

    def steps(self) -> Tensor:
        """(bands, tokens, STEPS): the steps that each one forecasts."""
        return (self.origin + self.skipped + 1)[..., None] * STEPS + torch.arange(STEPS, device=self.origin.device)


class Past(NamedTuple):
    """What is known at each token's origin. Each field is (bands, tokens, 1 or more), and amounts are in sigmas."""

    count: Tensor  # of observed steps
    mean: Tensor
    std: Tensor
    floor: Tensor
    last: Tensor
    level: Tensor  # the mean of the latest patch
    error: Tensor  # of the rule in `_misses` that has done best
    last_misses: Tensor  # of the four rules that follow a row
    mean_misses: Tensor  # the same, over the latest patch


class Shown(NamedTuple):
    tokens: Tensor  # (bands, tokens, TOKEN_INPUTS)
    past: Past
    rows: Tensor  # (bands, tokens, STEPS, 2, 6): `_rows` for each step to forecast
    distances: Tensor  # (bands, tokens, STEPS, 3): from the origin, in steps and in each cycle

    def from_token(self, first: int) -> "Shown":
        past = Past(*(part[:, first:] for part in self.past))
        return Shown(self.tokens[:, first:], past, self.rows[:, first:], self.distances[:, first:])


def show(values: Tensor, periods: Tensor, queries: Queries) -> Shown:
    """`values` is (bands, a whole number of patches) in sigmas, with NaN where missing. `periods` is (bands, 2)."""
    rows = _rows(values, periods)
    past, inputs = _past(values, _misses(values, rows, periods))
    past, inputs = Past(*(_at(part, queries.origin) for part in past)), _at(inputs, queries.origin)

    # Each step is shown the row as it stood at the row's last step before the origin.
    steps, period = queries.steps()[..., None], periods[:, None, None]
    distance = steps + 1 - (queries.origin[..., None, None] + 1) * STEPS
    cycles = (distance + period - 1) // period
    ahead = torch.stack([_at(rows[:, :, own], (steps - cycles * period)[..., own]) for own in range(2)], -2)
    mean, std = past.mean[..., None, None], past.std[..., None, None]
    ahead = torch.cat([ahead[..., :4].where(~ahead[..., :4].isnan(), mean), ahead[..., 4:].nan_to_num()], -1)

    expected = compress((ahead[..., :4:3] - mean) / std).flatten(2)
    place = [periods[:, None].log().expand(-1, steps.shape[1], -1) / 3, queries.skipped[..., None].log1p()]
    tokens = torch.cat([expected, inputs, *place], -1)
    distances = torch.cat([distance, cycles], -1).float()
    return Shown(F.pad(tokens, (0, TOKEN_INPUTS - tokens.shape[-1])), past, ahead, distances)


def pixels_of(shown: Shown) -> tuple[Tensor, Tensor]:
    """The base forecasts of each step, (bands, tokens, STEPS, BASES), and its inputs, (..., PIXEL_INPUTS)."""
    past = Past(*(part[:, :, None].expand(-1, -1, STEPS, -1) for part in shown.past))
    rows, followed = shown.rows[..., :4].flatten(-2), shown.rows[..., :4:3].flatten(-2)
    distance, cycles = shown.distances[..., :1], shown.distances[..., 1:2]
    levelled = followed + past.mean_misses
    trend = past.level + (past.level - past.mean) / past.count.clamp(min=2 * STEPS) * (2 * distance + STEPS)
    growth = followed[..., :1] + past.mean_misses[..., :1] * cycles
    flat = [past.last, past.level, past.mean, past.floor]
    bases = torch.cat([*flat, trend, growth, rows, followed + past.last_misses, levelled], -1)
    bases = past.mean + (bases - past.mean).clamp(-_FURTHEST * past.std, _FURTHEST * past.std)

    inputs = [
        compress((bases - levelled[..., 1:2]) / past.error) / 2,
        compress((torch.cat([rows, past.last], -1) - past.mean) / past.std),
        (shown.rows[..., 4] / past.std + 0.01).log() / 2,
        shown.rows[..., 5],
        shown.distances.log() / 2,
        1 / distance,
        (past.error / past.std).log() / 2,
    ]
    return bases, torch.cat(inputs, -1)


def _rows(values: Tensor, periods: Tensor) -> Tensor:
    """(bands, steps, 2, 6): what each step's row of either fold holds, up to and with that step.

    That is its latest value, the one before, the mean of four, a trimmed mean of `CYCLES`, their mean distance from
    that, and the share of them that is observed.
    """
    steps, cycles = (torch.arange(count, device=values.device) for count in (values.shape[1], CYCLES))
    earlier = _at(values[..., None], steps - (periods[:, :, None] * cycles)[..., None])[
        ..., 0
    ]  # (bands, 2, CYCLES, steps)
    is_seen, filled = ~earlier.isnan(), earlier.nan_to_num()
    count, total = is_seen.sum(2), filled.sum(2)
    extremes = earlier.nan_to_num(-torch.inf).amax(2) + earlier.nan_to_num(torch.inf).amin(2)
    typical = torch.where(count > 3, (total - extremes) / (count - 2), total / count)
    recent = filled[:, :, :4].sum(2) / is_seen[:, :, :4].sum(2)
    recent = recent.where(~recent.isnan(), typical)
    latest, previous = (earlier[:, :, back].where(is_seen[:, :, back], recent) for back in range(2))
    deviation = ((filled - typical[:, :, None]).abs() * is_seen).sum(2) / count
    return torch.stack([latest, previous, recent, typical, deviation, count / CYCLES], -1).transpose(1, 2)


def _misses(values: Tensor, rows: Tensor, periods: Tensor) -> Tensor:
    """(bands, steps, 5): how far each value lay from its rows' latest and typical ones, and from the step before."""
    steps = torch.arange(values.shape[1], device=values.device)
    in_rows = [_at(rows[:, :, own, :4:3], steps - periods[:, own, None]) for own in range(2)]
    return values[..., None] - torch.cat([*in_rows, F.pad(values, (1, -1), value=torch.nan)[..., None]], -1)


def _past(values: Tensor, misses: Tensor) -> tuple[Past, Tensor]:
    """For each patch as an origin: the summary of its past, and its own inputs, which are scaled by that."""
    patches, is_seen = values.nan_to_num().unflatten(1, (-1, STEPS)), ~values.isnan().unflatten(1, (-1, STEPS))
    own_count, own_total = is_seen.sum(2, keepdim=True), patches.sum(2, keepdim=True)
    count = own_count.cumsum(1).clamp(min=1).float()
    mean = own_total.cumsum(1) / count
    std = (patches.square().sum(2, keepdim=True).cumsum(1) / count - mean.square()).clamp(min=_LEAST_STD**2).sqrt()
    floor = patches.where(is_seen, torch.inf).amin(2, keepdim=True).cummin(1).values.minimum(mean)
    places = torch.arange(values.shape[1], device=values.device).view(-1, STEPS)
    latest = (places * is_seen).amax(2).cummax(1).values
    last, last_misses = _at(values[..., None], latest).nan_to_num(), _at(misses, latest).nan_to_num()
    level = torch.where(own_count > 0, own_total / own_count, last)
    swing = (((patches - level).abs() * is_seen).sum(2, keepdim=True) + std / 2) / (own_count + 0.5)

    known, misses = (~misses.isnan()).unflatten(1, (-1, STEPS)).sum(2), misses.nan_to_num().unflatten(1, (-1, STEPS))
    sizes = misses.abs().sum(2)
    errors = (sizes.cumsum(1) + std) / (known.cumsum(1) + 1) + std / 200
    own_errors, mean_misses = (sizes + errors) / (known + 1), misses.sum(2) / known.clamp(min=1)
    is_first = own_count.cumsum(1) == own_count
    inputs = [
        compress((patches - mean) / std) * is_seen,
        compress((patches - last) / swing) * is_seen / 2,
        is_seen.float(),
        ((patches == floor) & is_seen).float(),
        compress(misses[..., :4] / errors[:, :, None, :4]).flatten(2) / 2,
        (torch.cat([errors, swing], -1) / std).log(),
        (own_errors / errors).log() * 2,
        compress(mean_misses / errors) * 2,
        compress((torch.cat([last, level, floor], -1) - mean) / std),
        compress(8 * (mean - mean.roll(1, 1)) / std) * ~is_first,
        compress(8 * (std / std.roll(1, 1)).log()) * ~is_first,
        count.log() / 2,
    ]
    error = errors.amin(-1, keepdim=True)
    past = Past(count, mean, std, floor, last, level, error, last_misses[..., :4], mean_misses[..., :4])
    return past, torch.cat(inputs, -1)


def _at(table: Tensor, places: Tensor) -> Tensor:
    """(bands, entries, channels) at (bands, ...) gives (bands, ..., channels), with NaN before the first entry."""
    index = places.clamp(min=0).flatten(1)[..., None].expand(-1, -1, table.shape[-1])
    return table.gather(1, index).unflatten(1, places.shape[1:]).where(places[..., None] >= 0, torch.nan)
