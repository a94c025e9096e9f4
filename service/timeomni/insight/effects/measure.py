"""The order of the fits: closures, covariates, the calendar's occasions, the year's shape, and then trees."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from timeomni.arrays import Floats, Mask
from timeomni.bitsi.scale import Scale
from timeomni.insight.effects import trees
from timeomni.insight.effects.closures import Closure, find_closures
from timeomni.insight.effects.link import Adjustment, Link
from timeomni.insight.effects.occasions import measure_occasions
from timeomni.insight.effects.regressors import Regressor, columns_of, is_number, terms_of
from timeomni.insight.effects.ridge import Ridge
from timeomni.insight.effects.smoother import Smoother
from timeomni.insight.effects.yearly import yearly_shape
from timeomni.insight.scores import interpolated
from timeomni.series.calendar import Calendar
from timeomni.series.cycles import Cycles

FEWEST_VALUES = 12
HALF_LIFE, SHORTEST_HALF_LIFE = 0.35, 400  # of a step's weight: as a share of the history, and in steps
LEAST_AGREEMENT = 0.05
MOST_FOR_TREES = 17_520  # observed steps: two years of hours

Kind = Literal["covariate", "holiday", "date", "month", "year", "interactions"]


@dataclass(frozen=True)
class Effect:
    name: str
    kind: Kind
    sizes: Floats  # at every step, on the linked scale
    occurrences: int = 0  # in the history: of an occasion, or years of the yearly shape
    agreeing: int = 0


@dataclass
class Effects:
    closed: Mask
    closures: list[Closure]
    multiplies: bool = False
    unit: float = 1.0  # what one on the linked scale means: an amount, or where effects multiply a share
    interacting: list[str] = field(default_factory=list)  # covariates that the trees found a use for
    noise: float = 1.0  # of one step, on the linked scale
    named: list[Effect] = field(default_factory=list)
    # Up to two: without the trees, and with them. The last is the sum of all the named effects.
    adjustments: list[Adjustment] = field(default_factory=list)


def measure_effects(values: Floats, cycles: Cycles, calendar: Calendar | None, regressors: list[Regressor]) -> Effects:
    closures = list(find_closures(values, regressors, calendar))
    effects = Effects(np.any([np.zeros(len(values), bool), *(closure.steps for closure in closures)], 0), closures)
    observed = ~np.isnan(values) & ~effects.closed
    if not (calendar or regressors) or np.count_nonzero(observed) < FEWEST_VALUES:
        return effects
    if not Scale.of(values[observed]).sigma:  # constant, or as good as that
        return effects

    fitting = _Fitting(np.where(observed, values, np.nan), cycles, calendar)
    if regressors:
        fitting.fit_covariates(regressors)
    if calendar:
        fitting.fit_calendar(calendar)
    if fitting.named:
        effects.adjustments.append(fitting.adjustment())
    if fitting.wants_trees and fitting.fit_trees():
        effects.adjustments.append(fitting.adjustment())
    effects.named, effects.multiplies = fitting.named, fitting.link.multiplies
    effects.unit = 1.0 if effects.multiplies else fitting.link.scale.sigma
    effects.interacting, effects.noise = fitting.interacting, fitting.noise
    return effects


class _Fitting:
    """Each fit works on what the earlier ones have left."""

    def __init__(self, values: Floats, cycles: Cycles, calendar: Calendar | None) -> None:
        self._values, self._calendar, self._observed = values, calendar, ~np.isnan(values)
        self._smoother = Smoother(self._observed, cycles)
        self._day = min([period for period in (*cycles.periods, *cycles.candidate_periods) if period > 6], default=1)
        self._day = self._day if self._day <= self._smoother.period else 1
        self._links = Link.candidates(values)
        self.link, self.named, self.interacting = self._links[0], list[Effect](), list[str]()
        self.noise, self._freedom = 1.0, 0.0
        self._columns: dict[str, Floats] = {}  # of the covariates that the trees get
        self._linked = np.nan_to_num(self.link.forward(values))
        self._effect = np.zeros(len(values))
        age = self._observed[::-1].cumsum()[::-1]  # in observed steps
        self._weights = self._observed * 0.5 ** (age / max(HALF_LIFE * age[0], SHORTEST_HALF_LIFE))
        self._age = age

    @property
    def wants_trees(self) -> bool:
        """A single flag has nothing to interact with but the cycle, which the regression covers."""
        rich = len(self._columns) > 1 or any(map(is_number, self._columns.values()))
        return rich and bool(self._age[0] >= trees.FEWEST_STEPS)

    def fit_covariates(self, regressors: list[Regressor]) -> None:
        smoother, observed = self._smoother, self._observed
        columns = [columns_of(regressor, observed) for regressor in regressors]
        if not any(map(len, columns)):
            return
        residuals = smoother.residuals(self._linked)
        profile = smoother.profile(self._linked, np.arange(len(observed)) % smoother.period)
        ridge = Ridge(terms_of(columns, residuals, profile, smoother, self._day), smoother, self._weights)

        # Whether effects add or multiply is settled by which leaves the smaller errors in the series' own units.
        trials = []
        for link in self._links:
            linked = np.nan_to_num(link.forward(self._values))
            fit = ridge.fit(smoother.residuals(linked))
            error = self._weights @ np.abs(link.backward(linked) - link.backward(linked - fit.misses))
            trials.append((error * (0.98 if link.multiplies else 1), link, linked, fit))
        _, self.link, self._linked, fit = min(trials, key=lambda trial: trial[0])
        self._freedom = fit.freedom
        for owner, sizes in fit.effects.items():
            self._add(Effect(regressors[owner].name, "covariate", sizes))
        strongest = sorted(range(len(columns)), key=lambda owner: -np.std(fit.effects.get(owner, 0.0)))
        self._columns = {regressors[owner].name: columns[owner] for owner in strongest[:12] if len(columns[owner])}

    def fit_calendar(self, calendar: Calendar) -> None:
        rest = self._linked - self._effect
        if shape := yearly_shape(rest, self._observed, calendar):
            self._add(Effect("time of year", "year", shape[0], shape[1], shape[1]))
            rest = self._linked - self._effect
        by_occasion: dict[int, Effect] = {}
        for found in measure_occasions(rest, self._smoother.robust_residuals(rest), self._smoother, calendar):
            kind, name = calendar.describe(found.occasion)
            new = Effect(name, kind, np.zeros(len(rest)), found.occurrences, found.agreeing)
            by_occasion.setdefault(found.occasion, new).sizes[found.steps] += found.sizes
        for effect in by_occasion.values():
            self._add(effect)

    def fit_trees(self) -> bool:
        """False where they foretell too little to be worth a pass of the decoder."""
        residuals, rows = self._smoother.residuals(self._linked - self._effect), self._age <= MOST_FOR_TREES
        inputs = trees.inputs_of(self._columns, self._smoother, self._calendar, self._day)
        weights = self._weights * rows
        sizes, self.interacting = trees.fit_trees(
            [(None, self._effect), *inputs], residuals, weights, max(2 * self._day, 4)
        )
        # On new data the trees' errors are as on the half that they did not see, so this correlation is honest.
        agreement = (weights * sizes) @ residuals / np.sqrt((weights @ sizes**2) * (weights @ residuals**2) + 1e-30)
        if agreement < max(LEAST_AGREEMENT, 3 / np.sqrt(weights.sum())):
            self.interacting = []
            return False
        self._add(Effect("interactions", "interactions", sizes))
        return True

    def adjustment(self) -> Adjustment:
        smoother, rest = self._smoother, self._linked - self._effect
        before, after = (self._weights @ np.abs(smoother.residuals(row)) + 1e-9 for row in (self._linked, rest))
        self.noise = float(after / self._weights.sum())
        level = interpolated(np.where(self._observed, smoother.level(rest), np.nan), np.arange(len(rest)))
        return self.link.adjustment(self._effect, level, 1 - float(after / before) / (1 - self._freedom))

    def _add(self, effect: Effect) -> None:
        self.named.append(effect)
        self._effect = self._effect + effect.sizes
