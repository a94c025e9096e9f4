"""Requests whose right answers are known, and the check of a reply against them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

PERIOD, NOISE = 24, 0.1  # the noise is a share of the cycle's amplitude
# Of the amplitude, as a mean over the estimated steps. A flat line through the middle would err by 0.64.
LARGEST_ERROR = 0.45
GAP = 12


class WrongAnswer(Exception):
    pass


@dataclass(frozen=True)
class Case:
    """Hourly series with a daily cycle. Each has its own level, so that another's answer cannot pass as its own."""

    values: np.ndarray  # (series, points), with NaN in the gaps
    truth: np.ndarray  # (series, points + horizon), without noise
    amplitudes: np.ndarray  # (series, 1)
    horizon: int  # 0 for an imputation

    @classmethod
    def draw(cls, random: np.random.Generator, series: int, points: int, horizon: int) -> Case:
        amplitudes = 10 ** random.uniform(0, 3, (series, 1))
        turns = np.arange(points + horizon) / PERIOD + random.random((series, 1))
        truth = amplitudes * (random.uniform(3, 30, (series, 1)) + np.sin(2 * np.pi * turns))
        values = (truth[:, :points] + NOISE * amplitudes * random.standard_normal((series, points))).round(3)
        if not horizon:
            for row in values:
                for start in random.integers(points - GAP, size=3):
                    row[start : start + GAP] = np.nan
        return cls(values, truth, amplitudes, horizon)

    @property
    def route(self) -> str:
        return "/v1/forecast" if self.horizon else "/v1/impute"

    @property
    def body(self) -> dict[str, Any]:
        """For orjson, which writes NaN as null."""
        series = [{"id": n, "start": "2026-01-01", "values": row} for n, row in enumerate(self.values.tolist())]
        return {"series": series, "freq": "h", "quantiles": [0.1, 0.9]} | (
            {"horizon": self.horizon} if self.horizon else {}
        )

    def check(self, reply: dict[str, Any]) -> None:
        entries = reply["series"]
        _require([entry["id"] for entry in entries] == list(range(len(self.values))), "series missing or out of order")
        truth = self.truth[:, -self.horizon :] if self.horizon else self.truth
        lines = [[entry["quantiles"]["0.1"], entry["values"], entry["quantiles"]["0.9"]] for entry in entries]
        _require({len(line) for three in lines for line in three} == {truth.shape[1]}, "wrong length")
        low, median, high = np.array(lines, float).swapaxes(0, 1)
        _require(((low <= median) & (median <= high)).all(), "null values or crossed quantiles")
        _require(all(entry["rationale"]["text"] for entry in entries), "no rationale")

        estimated = np.ones(truth.shape, bool) if self.horizon else np.isnan(self.values)
        _require(self.horizon or (median == self.values)[~estimated].all(), "observed values changed")
        errors = np.mean(np.abs(median - truth) / self.amplitudes, axis=1, where=estimated)
        _require(errors.max() <= LARGEST_ERROR, "far from the truth")


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise WrongAnswer(fault)
