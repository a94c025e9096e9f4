"""What the tasks that paint share: series become pictures, and paintings become numbers."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from timeomni.arrays import Floats, Mask
from timeomni.errors import InvalidInput
from timeomni.insight import cumulative
from timeomni.insight.effects import Effects
from timeomni.insight.explanation import add_effect, say_effects
from timeomni.insight.facts import measure
from timeomni.insight.paths import quantiles_of
from timeomni.insight.rationale import Estimate, Rationale
from timeomni.models.base import Ability, Band, Completion, Model, Picture
from timeomni.schema.estimates import EstimateOptions, Estimates
from timeomni.schema.replies import Answered, Notice
from timeomni.series.axis import TimeAxis
from timeomni.series.holidays import check_code
from timeomni.series.series import Series
from timeomni.tasks.base import Task, View, described, images_of
from timeomni.tasks.findings import Findings, examine

SHORT_HISTORY = 12  # observed values
DRAWN_NUMBERS = 24_000  # for one series' statistics, so a long horizon gets fewer paths
FEWEST_DRAWS, MOST_DRAWS = 128, 1000


@dataclass
class Result:
    """What one view gave for one series."""

    values: Floats  # all that could be seen
    wanted: Mask
    findings: Findings
    band: Band  # what was painted: the series, or its increments
    rows: Floats  # at the band's wanted steps: the median, and then each level
    paths: Floats | None
    thought: str | None
    drivers: dict[str, float]  # the other variates that mattered, and the share that each explains
    notices: list[Notice]
    amounts: list[Floats]  # of each part of the explanation
    is_open: Mask | bool  # at the band's wanted steps; True where none is closed
    effects: dict[str, Floats] = field(default_factory=dict)  # by name: those, closures and guidance
    bounds: tuple[float, float] = (-np.inf, np.inf)

    def estimate(self, levels: tuple[float, ...]) -> Estimate:
        return Estimate(np.flatnonzero(self.wanted), self.rows[0], self.rows[1:], levels)


class Estimating(Task):
    asked: EstimateOptions

    @property
    def levels(self) -> tuple[float, ...]:
        return self.options.levels or ()

    def masks(self, series: Series) -> list[tuple[Floats, Mask]]:
        """For each view: the values that the model may see, and the steps that it is to paint."""
        raise NotImplementedError

    def answer(self, series: Series, results: list[Result]) -> Answered:
        raise NotImplementedError

    def paths_for(self, series: Series, wanted: int) -> int:
        """How many paths the answer needs."""
        return 0

    def amend(self, series: Series, result: Result) -> None:
        """Change what was painted, before it is added up and bounded."""

    def settle(self, model: Model[Any]) -> None:
        super().settle(model)
        if self.asked.holidays:
            model.require(Ability.EFFECTS, "holidays")
            check_code(self.asked.holidays)

    def check(self, series: Series, model: Model[Any]) -> None:
        if series.asked.holidays:
            model.require(Ability.EFFECTS, "holidays")
            check_code(series.asked.holidays)
        if (series.asked.holidays or self.asked.holidays) and not isinstance(series.axis, TimeAxis):
            raise InvalidInput("`holidays` needs its dates. Send its `timestamps`, or `start` and `freq`.")
        if series.asked.threshold and self.name != "forecast":
            raise InvalidInput("only a forecast takes a `threshold`. Leave it out.")

    def painting_cost(self, model: Model[Any], group: list[Series], steps: int, wanted: int) -> float:
        """For one view of `steps` steps, with `wanted` to paint in each series."""
        painting = model.cost(len(group), steps, len(group) * wanted, self.options)
        return painting + sum(
            model.extra_cost(steps, len(series.covariates), self.paths_for(series, wanted) * wanted) for series in group
        )

    def prepare[P: Picture](self, model: Model[P], group: list[Series]) -> list[View[P]]:
        views = []
        for masks in zip(*map(self.masks, group), strict=True):
            findings, bands = self.examined(model, group, masks)
            views.append(View([own.cycles for own in findings], model.lay_out(bands, self.options), findings))
        return views

    def examined(
        self, model: Model[Any], group: list[Series], masks: tuple[tuple[Floats, Mask], ...]
    ) -> tuple[list[Findings], list[Band]]:
        asked, fits_effects = self.asked, Ability.EFFECTS in model.abilities
        examined = [
            examine(series, values, wanted, self.options.horizon, asked.period, asked.holidays, fits_effects)
            for series, (values, wanted) in zip(group, masks, strict=True)
        ]
        findings = [own for own, _ in examined]
        return findings, self._bands(group, masks, findings, [effects for _, effects in examined])

    def finish[P: Picture](self, model: Model[P], group: list[Series], views: list[View[P]]) -> list[Answered]:
        results: list[list[Result]] = [[] for _ in group]
        for view, masks in zip(views, zip(*map(self.masks, group), strict=True), strict=True):
            bands = self._bands(group, masks, view.findings, [None] * len(group))
            thoughts = {index: picture.thought for picture in view.pictures for index in picture.bands}
            completions = model.read(bands, view.pictures, self.options)
            for index, series in enumerate(group):
                result = _result(
                    masks[index], view.findings[index], bands, index, completions[index], thoughts.get(index)
                )
                self.amend(series, result)
                self._add_up_and_bound(series, result)
                results[index].append(result)
        entries = [self.answer(series, own) for series, own in zip(group, results, strict=True)]
        for index, entry in enumerate(entries) if self.asked.images else ():
            entry["images"] = images_of(model, views[-1].pictures, index)
        return entries

    def explained(self, series: Series, result: Result, verb: str) -> Rationale | None:
        """What the history does, and what moves the answer."""
        if not self.asked.rationale:
            return None
        findings, steps = result.findings, len(series.values)
        history = findings.studied(result.values, np.zeros(len(result.values), bool))[0][:steps]
        facts, expected = measure(history, findings.cycles.periods), {*findings.explained, *findings.hidden}
        # After a leap day, a yearly cycle expects each holiday a day off its date, and so misjudges the day beside it.
        if any(360 < period < 370 for period in findings.cycles.periods):
            expected |= {index + beside for index in expected for beside in (-1, 1)}
        outliers = tuple(outlier for outlier in facts.outliers if outlier.index not in expected)
        rationale = described(series, dataclasses.replace(facts, outliers=outliers))
        if findings.is_cumulative:
            rationale.running_total()
        if findings.disruption:
            rationale.disrupted(*findings.disruption)
        if findings.shift:
            rationale.shifted(findings.shift.start)
        rationale.drivers(result.drivers)
        if not findings.is_cumulative:
            say_effects(rationale, findings.explanation, result.amounts, result.estimate(self.levels), verb)
        return rationale

    def _bands(
        self,
        group: list[Series],
        masks: tuple[tuple[Floats, Mask], ...],
        findings: list[Findings],
        effects: list[Effects | None],
    ) -> list[Band]:
        """The series, then their past-only covariates, which may lead them. Known ones act through the effects."""
        bands, covariates, horizon = [], [], self.options.horizon
        for series, mask, own, measured in zip(group, masks, findings, effects, strict=True):
            values, wanted = own.shown(*mask)
            count = int(np.count_nonzero(wanted))
            paths = max(self.paths_for(series, count), draws_for(count) * own.is_cumulative)
            # What was not asked to be random is the same for every seed.
            seed = self.options.seed if self.paths_for(series, count) else 0
            name = series.name if series.id is None else str(series.id)
            bands.append(Band(values, wanted, own.cycles, name, measured, paths, seed))
            for covariate in series.covariates:
                if covariate.categories is None and not covariate.is_known(len(values), horizon):
                    shown = covariate.over(len(values), horizon)
                    if not np.isnan(shown).all():
                        covariates.append(Band(shown, np.zeros(len(values), bool), own.cycles, covariate.name))
        return bands + covariates

    def _add_up_and_bound(self, series: Series, result: Result) -> None:
        readings = result.findings.readings(result.values)
        if result.findings.is_cumulative and result.wanted.any():
            assert result.paths is not None
            result.paths = cumulative.accumulate(result.paths, readings, result.wanted)
            result.rows = quantiles_of(result.paths, (0.5, *self.levels))
            forecasts = bool(self.options.horizon)  # a gap must meet its next reading, whatever the effects
            result.effects = {
                name: amounts.cumsum()[-self.options.horizon :] for name, amounts in result.effects.items() if forecasts
            }
        low, high = series.asked.bounds or (None if (readings < 0).any() else 0.0, None)
        result.bounds = -np.inf if low is None else low, np.inf if high is None else high
        if not series.asked.bounds and low == 0 and (result.rows < 0).any():
            result.notices += _floor_notices(readings)
        result.rows = np.ascontiguousarray(result.rows.clip(*result.bounds))
        if result.paths is not None:
            result.paths = np.ascontiguousarray(result.paths.clip(*result.bounds))


def draws_for(steps: int) -> int:
    """Enough paths for a total, a threshold or a running total, over this many steps."""
    return min(max(DRAWN_NUMBERS // max(steps, 1), FEWEST_DRAWS if steps <= 10_000 else 32), MOST_DRAWS)


def estimates(series: Series, start: int, values: Floats, quantiles: Floats, levels: tuple[float, ...]) -> Estimates:
    return {
        "timestamps": series.axis.labels(start, start + len(values)) if series.axis else None,
        "values": values,
        "quantiles": dict(zip(map(repr, levels), quantiles, strict=True)),
    }


def taken_apart(median: Floats, effects: dict[str, Floats]) -> dict[str, Floats]:
    """The baseline is what the named effects leave, so the parts add up to the median."""
    named = {name: amounts for name, amounts in effects.items() if amounts.any()}
    return {"baseline": median - sum(named.values(), np.zeros(len(median))), **named}


def _result(
    mask: tuple[Floats, Mask],
    findings: Findings,
    bands: list[Band],
    index: int,
    completion: Completion,
    thought: str | None,
) -> Result:
    band, rows, paths = bands[index], np.vstack([completion.median, completion.quantiles]), completion.paths
    if not np.isfinite(rows).all():
        raise FloatingPointError("the model returned a value that is not finite")
    drivers = {bands[other].name: share for other, share in completion.drivers.items()}
    notices = [*findings.notices, *completion.notices, *_doubts(band)]
    amounts: list[Floats] = [np.zeros(rows.shape[1]) for _ in findings.explanation.parts]
    if completion.baseline is not None and completion.trust is not None:
        amounts = findings.explanation.amounts(completion.baseline, completion.trust)
    is_open = ~np.isin(np.flatnonzero(band.wanted), findings.closed) if len(findings.closed) else True
    while_open = [own * is_open for own in amounts]
    result = Result(*mask, findings, band, rows, paths, thought, drivers, notices, while_open, is_open)
    for part, own in zip(findings.explanation.parts, result.amounts, strict=True):
        add_effect(result.effects, part.name, own)
    if len(findings.closed):
        result.rows = np.where(is_open, rows, 0.0)
        result.paths = None if paths is None else np.where(is_open, paths, 0.0)
        result.effects["closed"] = np.where(is_open, 0.0, sum(amounts) - rows[0].clip(min=0))
    return result


def _floor_notices(readings: Floats) -> list[Notice]:
    """A price may go negative, though it never has. A count that has been near zero is known to stop there."""
    lowest = float(np.nanmin(readings))
    is_count = lowest <= 5 and not np.nan_to_num(readings % 1).any()
    if is_count or lowest <= 0.02 * np.nanmedian(readings):
        return []
    message = (
        f"The answer was cut off at 0, because the history is never negative; its lowest value is {lowest:,.6g}. "
        "Set `bounds` to [null, null] if it can go below 0."
    )
    return [Notice("floor_assumed", message)]


def _doubts(band: Band) -> list[Notice]:
    observed = int(np.count_nonzero(~np.isnan(band.values)))
    if observed >= SHORT_HISTORY or not band.wanted.any():
        return []
    spread = (
        "The intervals are rough"
        if np.nanmin(band.values) < np.nanmax(band.values)
        else "They show no spread to size an interval by"
    )
    return [Notice("short_history", f"Observed values: only {observed}. {spread}, so treat the answer as a guess.")]
