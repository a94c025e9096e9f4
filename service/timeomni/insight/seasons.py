"""The profile of each cycle: the median of each row of the folded grid, around the level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from timeomni.arrays import Floats, Ints, variance
from timeomni.bitsi.grid import fold
from timeomni.series.cycles import moving_level


@dataclass(frozen=True)
class Season:
    profile: Floats  # (period,)
    origin: int  # a position at which the profile begins
    strength: float  # share of the variance around the level that it explains

    @property
    def period(self) -> int:
        return len(self.profile)

    def at(self, times: Ints) -> Floats:
        return self.profile[(times - self.origin) % self.period]


def take_seasons(values: Floats, times: Ints, steps: int, periods: Sequence[int]) -> tuple[list[Season], Floats]:
    """The seasons that repeat at least twice, shortest first, and the observed values without them."""
    seasons = []
    for period in sorted(period for period in periods if 1 < period <= steps / 2):
        swings = values - moving_level(values, times, steps, period)[times]
        phases = (times - steps) % period
        # Gaps and spikes bend the level where they meet a cycle, so it is found again without them.
        rough = row_medians(swings, times, steps, period)[phases]
        misses = swings - rough
        limit = 4 * np.abs(misses).sum() / len(misses)
        calm = values - rough - (misses - misses.clip(-limit, limit))
        swings = values - moving_level(calm, times, steps, period)[times]
        profile = row_medians(swings, times, steps, period)
        strength = 1 - variance(swings - profile[phases]) / (variance(swings) or 1.0)
        seasons.append(Season(profile, steps - period, max(float(strength), 0.0)))
        values = values - profile[phases]
    return seasons, values


def row_medians(values: Floats, times: Ints, steps: int, period: int) -> Floats:
    """0 for a row with no value."""
    spread_out = np.full(steps, np.nan)
    spread_out[times] = values
    rows = np.sort(fold(spread_out, period, np.nan))  # NaN sorts last
    counts, each = (~np.isnan(rows)).sum(1), np.arange(period)
    return np.where(counts, rows[each, (counts - 1) // 2] + rows[each, counts // 2], 0.0) / 2
