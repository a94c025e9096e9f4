"""The scale on which effects add up: the values themselves, or their logarithm."""

from dataclasses import dataclass

import numpy as np

from timeomni.arrays import Floats
from timeomni.bitsi.scale import Scale

SMALLEST_FACTOR = 0.005


@dataclass(frozen=True)
class Adjustment:
    """One estimate of all effects together, for every step: a value is `factor` times its baseline plus `addend`."""

    factor: Floats
    addend: Floats
    gain: float  # the share of the variation around the level and the cycle that it should explain in new data

    def baseline_of(self, values: Floats) -> Floats:
        """Where next to nothing is left of the baseline, a value does not tell what it was."""
        tells = self.factor > 0.1
        return (values - self.addend) / np.where(tells | ~(tells & ~np.isnan(values)).any(), self.factor, np.nan)


@dataclass(frozen=True)
class Link:
    scale: Scale
    offset: float | None  # that is added before the logarithm, in sigmas; None where effects add

    @classmethod
    def candidates(cls, values: Floats) -> list[Link]:
        """The likelier first. Effects can multiply only a series that is never negative."""
        scale, observed = Scale.of(values), values[~np.isnan(values)]
        if observed.min() < 0:
            return [cls(scale, None)]
        # Near zero a logarithm magnifies noise, the more so the more zeros there are.
        offset = float(observed.mean()) / scale.sigma * (0.1 + float(np.mean(observed == 0)))
        return [cls(scale, offset), cls(scale, None)]

    @property
    def multiplies(self) -> bool:
        return self.offset is not None

    def forward(self, values: Floats) -> Floats:
        if self.offset is None:
            return self.scale.normalise(values)
        return np.log(values / self.scale.sigma + self.offset)

    def backward(self, linked: Floats) -> Floats:
        """To sigmas, up to a constant."""
        return linked if self.offset is None else np.exp(linked.clip(max=50))

    def adjustment(self, effect: Floats, level: Floats, gain: float) -> Adjustment:
        """`effect` and `level` are on the linked scale. The offset is left out of a factor, so that 0 stays 0."""
        if self.offset is None:
            return Adjustment(np.ones(len(effect)), effect * self.scale.sigma, gain)
        offset_share = (self.offset / np.exp(level)).clip(max=0.5)
        factor = (np.exp(effect.clip(max=8)) - offset_share) / (1 - offset_share)
        # That line would reach zero for a fall that is not total, if most of the series is zero anyway.
        least = np.maximum(np.exp(effect.clip(max=0) / (1 - offset_share) ** 2) * (offset_share > 0.2), SMALLEST_FACTOR)
        return Adjustment(np.maximum(factor, least * (effect < 0)), np.zeros(len(effect)), gain)
