"""The flow that carries normal noise to the masked pixels' values. diffusers' Euler scheduler steps both of its legs.

The first leg acts on a whole path. It turns independent noise into noise whose steps move together as real errors do.
The second acts on each step, and gives it its skew and its tails. That one keeps order, so the normal distribution's
q-quantile arrives at the step's q-quantile: any level can be had with no sampling, and paths agree with it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from diffusers.schedulers.scheduling_flow_match_euler_discrete import FlowMatchEulerDiscreteScheduler
from torch import Tensor, nn

from timeomni.models.mini.layers import mlp

CONDITION = 96
SHARED_NOISES = 2  # that a whole path has beside its steps' own: one for its level, and one for how wild it is
_SPREAD_AT = 1.2816  # the normal 90% quantile, which is where a spread ends
_TAIL = 2.0  # beyond about this many spreads, the flow works on the logarithm
_STRETCH = math.asinh(1 / _TAIL) / _SPREAD_AT
# Between each two of these, the second leg stretches evenly.
_KNOTS = torch.tensor([-math.inf, -2, -_SPREAD_AT, -0.6, 0, 0.6, _SPREAD_AT, 2, math.inf])
_WINDOWS = (2, 4, 12, 48, 200)  # steps
_TERMS = len(_WINDOWS) + 6
_LEAST_LEVEL = 1e-12


class LocationScale(NamedTuple):
    """Each field is (pixels,), in sigmas."""

    location: Tensor
    below: Tensor  # from the location down to about the 10% quantile
    above: Tensor

    def value_at(self, normal: Tensor) -> Tensor:
        """A two-piece sinh-arcsinh distribution's quantile, at that of the normal distribution."""
        spreads = torch.sinh((normal * _STRETCH).clamp(-12, 12)) * _TAIL
        return self.location + spreads * torch.where(normal < 0, self.below, self.above)

    def share_below(self, value: Tensor) -> Tensor:
        offset = value - self.location
        spreads = offset / torch.where(offset < 0, self.below, self.above)
        return torch.special.ndtr(torch.asinh(spreads / _TAIL) / _STRETCH)


class Expectation(NamedTuple):
    """What the flow is told of each pixel."""

    off_floor: LocationScale  # of its value, given that it is not on the floor
    floor: Tensor  # the band's lowest value
    on_floor: Tensor  # the chance of exactly that
    condition: Tensor  # (pixels, CONDITION)

    def at(self, pixels: slice | Tensor) -> Expectation:
        off_floor = LocationScale(*(part[pixels] for part in self.off_floor))
        return Expectation(off_floor, self.floor[pixels], self.on_floor[pixels], self.condition[pixels])


class Flow(nn.Module):
    def __init__(self, path_cues: int) -> None:
        super().__init__()
        # Each gives the gates of a velocity's terms: their values at time 0, and their change by time 1.
        self.marginal = nn.Linear(CONDITION, 2 * (len(_KNOTS) - 1))
        self.joint = mlp(CONDITION + path_cues, 64, 2 * _TERMS)
        for last in (self.marginal, self.joint[-1]):
            for parameter in last.parameters():
                nn.init.zeros_(parameter)
        self._scheduler = FlowMatchEulerDiscreteScheduler(num_train_timesteps=1)

    def quantiles(self, expectation: Expectation, levels: Tensor, steps: int) -> Tensor:
        """(pixels, levels). A point mass on the floor takes its place among the rest of the distribution."""
        if not expectation.on_floor.any():
            return self.off_floor(expectation, torch.special.ndtri(levels).float(), steps)
        chance = expectation.on_floor[:, None].double()
        either = torch.cat([levels - chance, levels.expand(len(chance), -1)], 1) / (1 - chance)
        noise = torch.special.ndtri(either.clamp(_LEAST_LEVEL, 1 - _LEAST_LEVEL)).float()
        if_above, if_below = self.off_floor(expectation, noise, steps).chunk(2, 1)
        if_above, if_below = if_above.where(levels > chance, -math.inf), if_below.where(levels < 1 - chance, math.inf)
        return expectation.floor[:, None].clamp(if_above, if_below)

    def off_floor(self, expectation: Expectation, noise: Tensor, steps: int) -> Tensor:
        """The second leg. `noise` is (points,) or (pixels, points), and the result is the latter."""
        start, change = (2 * torch.tanh(self.marginal(expectation.condition) / 2)).chunk(2, -1)
        knots = _KNOTS.to(noise.device)
        low, high = knots[:-1], knots[1:]

        def velocity(x: Tensor, time: Tensor) -> Tensor:
            # As the mean rate over the step, so that no step, however long, folds the line over.
            rates = torch.expm1((start + change * (time - 0.5)) / steps) * steps
            return -((x[..., None].clamp(low, high) - torch.zeros_like(low).clamp(low, high)) @ rates[..., None])[
                ..., 0
            ]

        # The flow gives the shape. The location and the spreads keep their meaning, so their ends are carried along.
        ends = noise.new_tensor([-_SPREAD_AT, _SPREAD_AT]).expand(len(start), -1)
        x = self._integrate(velocity, torch.cat([ends, noise.expand(len(start), -1)], 1), steps)
        low_end, high_end, x = x[:, :1], x[:, 1:2], x[:, 2:]
        shaped = x * _SPREAD_AT / torch.where(x < 0, -low_end, high_end)
        return LocationScale(*(part[:, None] for part in expectation.off_floor)).value_at(shaped)

    def correlate(self, noise: Tensor, cues: Tensor, periods: list[int], steps: int) -> Tensor:
        """The first leg: (bands, paths, SHARED_NOISES + pixels) to (bands, paths, pixels).

        `cues` is (bands, pixels, cues). A pixel's velocity depends on earlier pixels alone, so a longer horizon only
        continues a path. The scale of the result means nothing; only its order among the paths is used.
        """
        start, change = self.joint(cues).permute(2, 0, 1)[:, :, None].chunk(2)
        level, wildness, x = noise.split([1, 1, noise.shape[-1] - SHARED_NOISES], -1)
        counts = torch.arange(1, x.shape[-1] + 1, device=x.device)

        def velocity(x: Tensor, time: Tensor) -> Tensor:
            sums = x.cumsum(-1)
            terms = [
                x,
                level,
                x * torch.tanh(wildness),
                *((sums - _delayed(sums, width)) / counts.clamp(max=width).sqrt() for width in _WINDOWS),
                sums / counts.sqrt(),
                sums / counts,
                torch.stack([_delayed(own, period) for own, period in zip(x, periods, strict=True)]),
            ]
            gates = start + change * (time - 0.5)
            total = torch.zeros_like(x)
            for gate, term in zip(gates, terms, strict=True):
                total = total.addcmul(gate, term, value=-1)
            return total

        return self._integrate(velocity, x, steps)

    def _integrate(self, velocity: Callable[[Tensor, Tensor], Tensor], x: Tensor, steps: int) -> Tensor:
        """From time 1, which is noise, to 0."""
        self._scheduler.set_timesteps(sigmas=np.linspace(1, 0, steps, endpoint=False).tolist(), device=x.device)
        self._scheduler.set_begin_index(0)
        for time in self._scheduler.timesteps:
            # Asking half a step ahead makes Euler's rule second-order in time.
            x = self._scheduler.step(velocity(x, time - 0.5 / steps), time, x).prev_sample
        return x


def _delayed(x: Tensor, steps: int) -> Tensor:
    return F.pad(x, (min(steps, x.shape[-1]), 0))[..., : x.shape[-1]]
