"""Placing values on their regular grid, by the request's rules for absent and repeated stamps."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace

from timeomni.arrays import Ints
from timeomni.errors import InvalidInput, TooLarge
from timeomni.schema.replies import Notice
from timeomni.schema.series import SeriesRequest
from timeomni.series.axis import Axis, Form, NumberAxis, TimeAxis
from timeomni.series.fitting import ROUNDING, Fit, check_size, fit_numbers, fit_times, grid_through, locate
from timeomni.series.resample import Bins, Rule, bins_of
from timeomni.series.series import MOST_STEPS, Series
from timeomni.series.stamps import LATEST, Stamp, read_stamps
from timeomni.series.step import HOUR, Step, parse_freq


@dataclass
class Placer:
    """Holds one request's rules. Its errors begin in lower case, to follow the name of the series."""

    step: Step | None = None
    timezone: str | None = None
    time_unit: str | None = None
    end: Stamp | None = None
    absent: Literal["missing", "zero"] = "missing"
    duplicates: Literal["error", "last"] = "error"
    resample: Rule | None = None
    _latest_bins: tuple[Sequence[Stamp], Bins] | None = field(default=None, init=False)
    _number_step: float | None = field(default=None, init=False)
    _latest: tuple[Sequence[Stamp], Fit] | None = field(default=None, init=False)

    def agree_on_step(self, every_stamp: Sequence[Stamp]) -> None:
        """Infer one step from all series together. A product that rarely sells cannot tell its own."""
        with suppress(InvalidInput, TooLarge):  # then each series is judged on its own
            axis = self._fit(every_stamp).axis if every_stamp else None
            if isinstance(axis, TimeAxis):
                self.step = axis.step
            elif axis:
                self._number_step = axis.step
        self._latest = None

    def place(self, series: Series, timestamps: Sequence[Stamp] | None, start: Stamp | None) -> None:
        """Give the series its axis, and spread its values over it."""
        if timestamps is not None and start is not None:
            raise InvalidInput("it has both `timestamps` and `start`. Send one of them.")
        if timestamps is not None:
            if len(timestamps) != len(series.values):
                raise InvalidInput(
                    f"it has {len(series.values):,} values and {len(timestamps):,} timestamps. Send as many of each."
                )
            if self.resample:
                self._gather(series, timestamps, self.resample)
            else:
                self._spread(series, timestamps)
        elif self.resample:
            raise InvalidInput("`resample` needs its `timestamps`. Send them, or leave out `resample`.")
        elif start is not None:
            series.axis = self._fit([start]).axis
        step = series.axis.step if isinstance(series.axis, TimeAxis) else self.step
        series.candidate_periods = step.candidate_periods if step else ()
        if self.end is not None:
            self._end(series, self.end)
        check_reach(series, 0)

    def align(self, group: Sequence[Series], most_points: int) -> int:
        """Pad the series of a multivariate request to one axis, and return its length."""
        if all(series.axis for series in group):
            longest = max(group, key=lambda series: len(series.values))  # its step is the best attested
            axes, leads = _on_one_grid(longest, group)
            steps = max(lead + len(series.values) for lead, series in zip(leads, group, strict=True))
            if steps > min(MOST_STEPS, most_points // sum(1 + len(series.covariates) for series in group)):
                raise TooLarge(
                    f"On one axis, each series would span {steps:,} steps, which is past the limits. Check their times."
                )
            for axis, lead, series in zip(axes, leads, group, strict=True):
                if added := steps - len(series.values):
                    message = f"Steps that only other series have were added as {self.absent}: {added:,}."
                    series.notices.append(Notice("padded_to_group", message))
                    series.reframe(lead, steps, self._filler)
                series.axis, series.candidate_periods = axis, longest.candidate_periods
        for series in group:
            if len(series.values) != len(group[0].values):
                raise InvalidInput(
                    f"{series.name} has {len(series.values):,} steps and {group[0].name} has {len(group[0].values):,}. "
                    "With `multivariate`, give them equal lengths, or give each its timestamps."
                )
        return len(group[0].values)

    @property
    def _filler(self) -> float:
        return 0.0 if self.absent == "zero" else np.nan

    def _fit(self, stamps: Sequence[Stamp]) -> Fit:
        if not self._latest or self._latest[0] != stamps:  # the series of a panel mostly share their stamps
            sparse = self.absent == "zero"
            if self.time_unit or str in map(type, stamps):
                self._latest = stamps, fit_times(stamps, self.step, self.timezone, self.time_unit, sparse)
            else:
                self._latest = stamps, fit_numbers(stamps, sparse, self._number_step)
        return self._latest[1]

    def _gather(self, series: Series, stamps: Sequence[Stamp], rule: Rule) -> None:
        assert self.step
        if not self._latest_bins or self._latest_bins[0] != stamps:
            self._latest_bins = stamps, bins_of(stamps, self.step, self.timezone, self.time_unit)
        bins = self._latest_bins[1]
        series.axis, series.notices = bins.fit.axis, [*bins.fit.notices, *series.notices]
        self._note_absent(series, np.bincount(bins.fit.positions))
        series.values = bins.gather(series.values, rule, self._filler)
        for covariate in series.covariates:
            covariate.past = bins.gather(covariate.past, "last" if covariate.categories else "mean")
        if rule == "sum" and bins.partial:
            series.values[bins.partial] = np.nan
            named = " and ".join(bins.fit.axis.when(position) for position in bins.partial)
            series.notices.append(Notice("partial_steps", f"Totals of only part of a step were left out: {named}."))
            if bins.partial[-1] and self.end is None:  # it is still under way, so a forecast begins with it
                series.reframe(0, bins.partial[-1], np.nan)

    def _spread(self, series: Series, stamps: Sequence[Stamp]) -> None:
        fit = self._fit(stamps)
        series.axis, series.notices = fit.axis, [*fit.notices, *series.notices]
        positions, counts = fit.positions, np.bincount(fit.positions)
        if repeats := int((counts - 1).clip(min=0).sum()):
            repeated = stamps[int(np.argmax(counts[positions] > 1))]
            if self.duplicates == "error":
                is_naive = isinstance(axis := series.axis, TimeAxis) and not axis.zone and axis.step.seconds <= HOUR
                raise InvalidInput(
                    f'the stamp {repeated} is repeated. Remove one, or set `duplicates` to "last", or set `resample`.'
                    + " If the clocks went back then, set `timezone`." * is_naive
                )
            series.notices.append(
                Notice(
                    "duplicates_dropped",
                    f"Of repeated stamps, the last was kept: {repeats:,} dropped, the first at {repeated}.",
                )
            )
        self._note_absent(series, counts)
        sources = np.full(len(counts), -1)
        sources[positions] = np.arange(len(positions))  # of repeated positions, numpy keeps the last
        series.rearrange(sources, self._filler)

    def _note_absent(self, series: Series, counts: Ints) -> None:
        if absent := int(np.count_nonzero(counts == 0)):
            taken_as = "zero" if self.absent == "zero" else "missing"
            series.notices.append(
                Notice(
                    "missing_timestamps",
                    f"Steps with no timestamp were taken as {taken_as}: {absent:,} of {len(counts):,}.",
                )
            )

    def _end(self, series: Series, end: Stamp) -> None:
        if series.axis is None:
            raise InvalidInput("`end` needs its `timestamps` or `start`. Send one of them, or leave out `end`.")
        steps, had = self._steps_through(series.axis, end), len(series.values)
        if steps < 1:
            raise InvalidInput(f"it begins after `end`, {end}. Move `end`, or leave the series out.")
        check_size(steps)
        if steps < had:
            series.notices.append(Notice("cut_at_end", f"Steps after `end` were left out: {had - steps:,}."))
        elif steps > had:
            series.notices.append(
                Notice("padded_to_end", f"Steps up to `end` were added as {self.absent}: {steps - had:,}.")
            )
        series.reframe(0, steps, self._filler)

    def _steps_through(self, axis: Axis, end: Stamp) -> int:
        if isinstance(axis, NumberAxis):
            if isinstance(end, str):
                raise InvalidInput("its times are plain numbers, and `end` is not. Send `end` as a number.")
            return int(np.clip(np.floor((end - axis.first) / axis.step + 1e-9), -1, 1e15)) + 1
        if not isinstance(end, str) and not self.time_unit:
            raise InvalidInput("its times are dates, and `end` is a number. Send `end` as a date.")
        reading = read_stamps([end], axis.zone, self.time_unit)
        if reading.utc is None and not axis.on_wall_clock:
            raise InvalidInput(f"`end`, {end}, never occurred in {axis.zone}, where the clocks went forward. Move it.")
        last = (reading.wall if axis.on_wall_clock else reading.instants)[0]
        if axis.step.micros:
            return (int(last.astype(np.int64)) - axis.first) // axis.step.micros + 1
        return int(np.searchsorted(grid_through(axis.step, np.datetime64(axis.first, "us"), last), last, "right"))


def placer_for(request: SeriesRequest) -> Placer:
    if request.timezone is not None:
        try:
            ZoneInfo(request.timezone)
        except KeyError, ValueError, OSError:
            raise InvalidInput(
                f"timezone: {request.timezone!r} is not an IANA zone. Use one such as Europe/Berlin."
            ) from None
    if request.resample and request.freq is None:
        raise InvalidInput("resample: it needs `freq`, which is the step to gather rows into. Set that too.")
    placer = Placer(
        None if request.freq is None else parse_freq(request.freq),
        **request.model_dump(include={"timezone", "time_unit", "end", "absent", "duplicates", "resample"}),
    )
    if request.absent == "zero" and request.freq is None:
        placer.agree_on_step(list(dict.fromkeys(stamp for sent in request.series for stamp in sent.timestamps or ())))
    return placer


def check_reach(series: Series, horizon: int) -> None:
    """ISO 8601 has four digits for the year."""
    axis = series.axis
    if isinstance(axis, TimeAxis):
        last = axis.first + (len(series.values) - 1 + horizon) * axis.step.seconds * 1e6
        if last > LATEST.astype(int):
            raise InvalidInput("its last step would lie beyond the year 9998. Check `freq` and `horizon`.")


def _on_one_grid(model: Series, group: Sequence[Series]) -> tuple[list[Axis], list[int]]:
    """Each series' axis on the grid of `model`, from the earliest time of all, and the steps before its first value."""
    base, axes = model.axis, [series.axis for series in group]
    if isinstance(base, TimeAxis):
        dated = [axis for axis in axes if isinstance(axis, TimeAxis)]
        first = min(int(axis.on_clock(base.on_wall_clock, 0, 1).astype(np.int64)[0]) for axis in set(dated))
        base = replace(base, first=first)
        shared: list[Axis] = [replace(base, zone=axis.zone, form=_finer(axis.form, base.form)) for axis in dated]
    else:
        assert base
        base = replace(base, first=min(axis.first for axis in axes if isinstance(axis, NumberAxis)))
        shared = [base] * len(group)
    lead_of = cache(partial(_lead, base))  # the series of a panel mostly share their stamps
    leads = []
    for series in group:
        if (lead := lead_of(series.axis, len(series.values))) is None:
            other = model if series is not model else next(other for other in group if other.axis != model.axis)
            raise InvalidInput(
                f"{series.name} and {other.name} are on different time grids. "
                "With `multivariate`, set `freq`, and `resample` if need be."
            )
        leads.append(lead)
    return shared, leads


def _finer(own: Form, shared: Form) -> Form:
    return "iso" if own == "date" and shared != "date" else own


def _lead(base: Axis, axis: Axis | None, length: int) -> int | None:
    """Where an axis begins on the base's grid, or None unless all its steps are consecutive ones of that grid."""
    if isinstance(base, NumberAxis) and isinstance(axis, NumberAxis):
        first, steps = (axis.first - base.first) / base.step, (length - 1) * axis.step / base.step
        lead = round(min(first, 1e15))
        return lead if max(abs(first - lead), abs(steps - length + 1)) <= ROUNDING else None
    if isinstance(base, TimeAxis) and isinstance(axis, TimeAxis) and (axis.zone or base.on_wall_clock):
        positions = locate(base.step, np.datetime64(base.first, "us"), axis.on_clock(base.on_wall_clock, 0, length))
        if positions is not None and (np.diff(positions) == 1).all():
            return int(positions[0])
    return None
