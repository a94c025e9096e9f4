"""Real series that were measured side by side, at one step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from timeomni.arrays import Floats, Mask
from timeomni.series.axis import TimeAxis

HELD_BACK_EVERY = 12  # one series in this many is never trained on, and judges the training


@dataclass(frozen=True)
class Panel:
    values: Floats  # (series, steps), with NaN where missing
    candidate_periods: tuple[int, ...]
    weight: float  # how often it is drawn, beside other panels
    axis: TimeAxis | None = None
    covariates: dict[str, Floats] = field(default_factory=dict)  # each is shaped as `values`
    holidays: str | None = None

    def only(self, rows: Mask) -> Panel:
        covariates = {name: values[rows] for name, values in self.covariates.items()}
        return replace(self, values=self.values[rows], covariates=covariates)


def split(panels: Sequence[Panel]) -> tuple[list[Panel], list[Panel]]:
    """The series to train on, and those that are held back. They are counted through all panels."""
    training, held_back, counted = [], [], 0
    for panel in panels:
        is_held = (counted + 1 + np.arange(len(panel.values))) % HELD_BACK_EVERY == 0
        counted += len(panel.values)
        if not is_held.all():
            training.append(panel.only(~is_held))
        if is_held.any():
            held_back.append(panel.only(is_held))
    return training, held_back
