"""A batch of Bi-TSI bands at one pixel per step, and its parts, which both branches read."""

from collections.abc import Sequence
from functools import cached_property
from weakref import proxy

import numpy as np

from timeomni.arrays import Floats, Ints
from timeomni.models.mini.neighbours import ALL, Neighbours

PATCH = 16  # pixels per token of the mixer
TILE = 3072  # the most pixels of a band that the mixer attends over at once


class BandBatch:
    """Bands end together and are padded on the left, as a fold is. Padding changes no band's result."""

    def __init__(self, bands: Sequence[Floats], periods: Ints) -> None:
        """Each band is in sigmas, with NaN where masked. `periods` is (bands, 2): the fold, and a second cycle."""
        self.periods = periods
        lengths = np.array([len(band) for band in bands])
        self.steps = -(-int(lengths.max()) // PATCH) * PATCH
        self.inside = np.arange(self.steps, 0, -1) <= lengths[:, None]  # False on the padding
        padded = self.pad(bands, np.nan)
        self.observed = ~np.isnan(padded)
        self.values = np.where(self.observed, padded, np.float32(0))
        self.floor = np.fmin.reduce(padded, axis=1, keepdims=True)
        self.count = self.observed.sum(1, keepdims=True).astype(np.float32)
        self.in_time = Neighbours(self.observed, np.ones(len(bands), int))
        self.in_row = Neighbours(self.observed, periods[:, 0])
        # How far a level looks to each side: whole cycles, and at least eight steps.
        self.span = periods[:, :1] * -(-8 // periods[:, :1])

    def pad(self, bands: Sequence[Floats], padding: float = 0.0) -> Floats:
        """Line up one array per band, each (..., its steps), as (bands, ..., steps)."""
        padded = np.full((len(bands), *bands[0].shape[:-1], self.steps), padding, np.float32)
        for row, band in zip(padded, bands, strict=True):
            row[..., self.steps - band.shape[-1] :] = band
        return padded

    def average(self, pixels: Floats) -> Floats:
        """(..., bands, steps) to (..., bands, 1), over the observed pixels."""
        mean: Floats = (pixels * self.observed).sum(-1, keepdims=True) / self.count
        return mean

    @cached_property
    def parts(self) -> Parts:
        return Parts(self, self.values)

    @cached_property
    def in_second_row(self) -> Neighbours:
        return Neighbours(self.observed, self.periods[:, 1])

    @cached_property
    def in_joint_row(self) -> Neighbours:
        """Where both cycles come round together, as the weekday and the season do after 364 days."""
        first, second = self.periods.T
        joint = np.maximum(np.rint(second / first).astype(int), 2) * first
        return self.in_second_row if np.array_equal(joint, second) else Neighbours(self.observed, joint)

    def reined_in(self, values: Floats, expected: Floats) -> Floats:
        """The values, no further from what is expected than twice their mean distance from it."""
        surprise = values - expected
        limit = 2 * self.average(np.abs(surprise))
        return expected + np.minimum(np.maximum(surprise, -limit), limit)


class Parts:
    """Values of a batch, taken apart into a level and two seasons."""

    def __init__(self, batch: BandBatch, values: Floats) -> None:
        self.batch: BandBatch = proxy(batch)  # the batch keeps its parts, and a cycle would keep both in memory
        in_row = batch.in_row
        self.swings = values - batch.in_time.mean(values - in_row.mean(values, ALL), batch.span)
        self.season = in_row.mean(batch.reined_in(self.swings, in_row.mean(self.swings, ALL)), ALL)
        self.adjusted = values - self.season

    @cached_property
    def second_swings(self) -> Floats:
        batch = self.batch
        return self.adjusted - batch.in_time.mean(self.adjusted, np.maximum(batch.periods[:, 1:], batch.span))

    @cached_property
    def second_season(self) -> Floats:
        return self.batch.in_second_row.mean(self.second_swings, ALL)
