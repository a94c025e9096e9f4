"""A series on its regular grid, as the stages see it."""

import numpy as np
from msgspec import Struct, field

from timeomni.series.axis import Axis

MOST_STEPS = 1_000_000  # of one series, on its grid


class Notice(Struct, frozen=True):
    """A warning in the reply."""

    code: str
    message: str


class Series(Struct, kw_only=True):
    index: int  # its place in the request
    id: str | int | None = None
    values: np.ndarray  # float64, with NaN where missing
    axis: Axis | None = None
    calendar: tuple[int, ...] = ()  # the cycles that its frequency suggests
    bounds: tuple[float | None, float | None] | None = None
    notices: list[Notice] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"series[{self.index}]" if self.id is None else f"series[{self.index}] ({self.id!r})"

    def pad(self, before: int, after: int, filler: float) -> None:
        if before or after:
            self.values = np.pad(self.values, (before, after), constant_values=filler)
