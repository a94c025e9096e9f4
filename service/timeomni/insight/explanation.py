"""An answer taken apart into its effects, and the sentences that name them."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct, field

from timeomni.arrays import Floats, Mask
from timeomni.insight.effects import Effects
from timeomni.insight.effects.measure import Kind
from timeomni.insight.rationale import Estimate, Rationale
from timeomni.insight.wording import counted, percent
from timeomni.series.axis import TimeAxis
from timeomni.series.step import DAY

NOTABLE = 0.03  # of the usual value, or of the series' range where that may be negative
MOST_NAMED = 4
_OCCASIONS = ("holiday", "date", "month")
_RESERVED = ("baseline", "closed", "guidance")


class Part(Struct):
    name: str
    kind: Kind
    sizes: np.ndarray  # at the painted steps: shares of the baseline where effects multiply, and else amounts
    occurrences: int
    agreeing: int


class Shut(Struct):
    cause: str  # a clause, such as "on 25 December"
    steps: int  # of the painted ones
    occurrences: int


class Explanation(Struct, omit_defaults=True):
    """The effects that bear on the painted steps."""

    multiplies: bool = False
    parts: list[Part] = field(default_factory=list)
    closures: list[Shut] = field(default_factory=list)
    idle: list[str] = field(default_factory=list)  # covariates that made no difference

    @classmethod
    def of(cls, effects: Effects, wanted: Mask, covariates: list[str]) -> Explanation:
        explanation = cls(effects.multiplies)
        for closure in effects.closures:
            if steps := int(np.count_nonzero(closure.steps & wanted)):
                cause = f'where "{closure.name}" says so' if closure.name in covariates else f"on {closure.name}"
                explanation.closures.append(
                    Shut(cause if closure.name else "at some times of the week", steps, closure.occurrences)
                )
        if effects.named:
            # The sizes add up on the linked scale. Each gets its share of what all of them do to the series.
            whole, total = effects.adjustments[-1], sum(effect.sizes[wanted] for effect in effects.named)
            change = (whole.factor - 1 if effects.multiplies else whole.addend)[wanted]
            slope = np.divide(change, total, out=np.full(len(change), effects.unit), where=np.abs(total) > 1e-6)
            for effect in effects.named:
                if (sizes := effect.sizes[wanted] * slope).any():
                    explanation.parts.append(Part(effect.name, effect.kind, sizes, effect.occurrences, effect.agreeing))
        used = {effect.name for effect in effects.named if effect.kind == "covariate"} | set(effects.interacting)
        explanation.idle = [name for name in covariates if name not in used | {c.name for c in effects.closures}]
        return explanation

    def amounts(self, baseline: Floats, trust: Floats) -> list[Floats]:
        """Of each part, in the series' units. `trust` is the weight that the decoder gave the effects."""
        weight = trust * baseline.clip(min=0) if self.multiplies else trust
        return [part.sizes * weight for part in self.parts]


def add_effect(effects: dict[str, Floats], name: str, amounts: Floats) -> None:
    """Under a name of its own, since users name their covariates and events freely."""
    while name in effects or name in _RESERVED:
        name += " (2)"
    effects[name] = amounts


@dataclass(frozen=True)
class _Ahead:
    """Where an effect is strongest."""

    part: Part
    step: int  # among the painted ones
    amount: float  # for an occasion, with all others that fall on its day
    own_amount: float
    share: float | None  # of what would be expected without it; None where that is not positive


def say_effects(
    rationale: Rationale, explanation: Explanation, amounts: list[Floats], estimate: Estimate, verb: str
) -> None:
    """`verb` is "forecast" or "estimated"."""
    words, facts = rationale.words, []
    for shut in explanation.closures:
        rationale.say(
            f"It is {verb} as 0 {shut.cause} ({counted(shut.steps, 'step')}), as it was all "
            f"{shut.occurrences:,} times before."
        )
        facts.append({"name": "closed", "cause": shut.cause, "steps": shut.steps, "occurrences": shut.occurrences})
    parts = list(zip(explanation.parts, amounts, strict=True))
    of_occasions = np.sum([own for part, own in parts if part.kind in _OCCASIONS], axis=0)
    found = [_strongest(part, own, of_occasions, estimate, rationale) for part, own in parts]
    notable = [
        ahead
        for ahead in found
        if ahead.part.kind != "interactions"
        and _own_share(ahead) > 0.1
        and (abs(ahead.amount) > NOTABLE * words.reach if ahead.share is None else abs(ahead.share) > NOTABLE)
    ]
    # A day is named once, after the occasion that moves it most.
    days = {ahead.step: ahead for ahead in sorted(notable, key=_own_share) if ahead.part.kind in _OCCASIONS}
    notable = [*days.values(), *(ahead for ahead in notable if ahead.part.kind not in _OCCASIONS)]
    for ahead in sorted(notable, key=lambda ahead: -abs(ahead.amount))[:MOST_NAMED]:
        position, part = int(estimate.positions[ahead.step]), ahead.part
        size = words.size(ahead.amount) if ahead.share is None else percent(ahead.share)
        if part.kind in ("covariate", "year"):
            subject = (
                f'"{part.name}"'
                if part.kind == "covariate"
                else f"The time of year, as {part.occurrences} years show it,"
            )
            moves = "raises" if ahead.amount > 0 else "lowers"
            rationale.say(f"{subject} {moves} the answer most {words.at(position)}, by {size}.")
        else:
            side = "above" if ahead.amount > 0 else "below"
            subject = part.name[0].upper() + part.name[1:]
            date = "" if part.name[0].isdigit() else f", {words.at_day(position)},"
            rationale.say(f"{subject}{date} is {verb} {size} {side} a usual {words.day(position)}, {_evidence(part)}.")
        facts.append(
            {"name": part.name, "amount": ahead.amount, "share": ahead.share, **rationale.place(position)}
            | ({"occurrences": part.occurrences, "agreeing": part.agreeing} if part.occurrences else {})
        )
    if explanation.idle:
        names = ", ".join(f'"{name}"' for name in explanation.idle[:5])
        more = f" and {len(explanation.idle) - 5} more" if len(explanation.idle) > 5 else ""
        rationale.say(f"In the history, {names}{more} made no difference.", idle_covariates=explanation.idle)
    if facts:
        rationale.facts["effects"] = facts


def _own_share(ahead: _Ahead) -> float:
    return ahead.own_amount / ahead.amount if ahead.amount else 0.0


def _strongest(part: Part, amounts: Floats, of_occasions: Floats, estimate: Estimate, rationale: Rationale) -> _Ahead:
    """An occasion is judged by its whole day, since one holiday's part may oppose what all holidays share."""
    step, axis = int(np.abs(amounts).argmax()), rationale.words.axis
    steps = np.array([step])
    if part.kind in _OCCASIONS and isinstance(axis, TimeAxis) and axis.step.seconds < DAY:
        first, last = estimate.positions[[0, -1]]
        days = axis.on_clock(True, first, last + 1).astype("M8[D]")[estimate.positions - first]
        steps = np.flatnonzero(days == days[step])
    amount = float((of_occasions if part.kind in _OCCASIONS else amounts)[steps].mean())
    without = float(estimate.median[steps].mean()) - amount
    is_positive = rationale.facts.get("low", -1) >= 0 and without > 0.01 * rationale.words.reach
    return _Ahead(part, step, amount, float(amounts[steps].mean()), amount / without if is_positive else None)


def _evidence(part: Part) -> str:
    if part.occurrences == 1:
        return "as it was the one time before"
    unit = "years" if part.kind == "date" else "cases"
    if part.agreeing < part.occurrences:
        return f"as in {part.agreeing:,} of {part.occurrences:,} past {unit}"
    return f"as in both past {unit}" if part.occurrences == 2 else f"as in all {part.occurrences:,} past {unit}"
