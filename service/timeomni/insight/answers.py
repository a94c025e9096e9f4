"""The six understanding tasks, answered by rule. Replies check models against these, and training learns them."""

import numpy as np
from scipy.ndimage import median_filter

from timeomni.arrays import Floats, median
from timeomni.bitsi import image
from timeomni.bitsi.grid import cycles_in, fold
from timeomni.bitsi.scale import Scale
from timeomni.errors import InvalidInput
from timeomni.insight.question import Question, Said
from timeomni.insight.seasons import row_medians
from timeomni.insight.wording import Words

SHAPES = {
    "flat": "is flat",
    "rises": "rises",
    "falls": "falls",
    "peaks": "peaks in its middle",
    "dips": "dips in its middle",
}
FEWEST_CYCLES = 4  # to say what is usual
UNUSUAL = 3.0  # times the usual cycle's distance from the profile


def measure_answer(values: Floats, variables: int, question: Question, words: Words) -> Said:
    """`values` is the asked band, and `variables` is how many share its image."""
    period, cycles = question.period, cycles_in(len(values), question.period)
    match question.kind:
        case "count":
            return Said(f"The number of bands in the image is {variables}.", variables)
        case "range":
            rows = image.band_rows(question.variable, variables)
            return Said(f"Variable {question.variable} occupies pixel rows {rows[0]} to {rows[1]}.", list(rows))
        case "box":
            if not image.fits(variables, period, cycles):
                raise InvalidInput(
                    f"{cycles:,} cycles of {period:,} steps do not fit the image, so no cycle has a box. Send "
                    "less history."
                )
            assert question.cycle
            box = image.cycle_box(question.variable, variables, question.cycle, cycles)
            return Said(f"Cycle {question.cycle} occupies the box from {box[:2]} to {box[2:]}.", list(box))
        case "compare":
            means = {
                number: float(np.nanmean(cycle_of(values, period, number)))
                for number in (question.cycle, question.other_cycle)
                if number
            }
            high, *_, low = [*sorted(means, key=lambda number: -means[number])] * 2
            verb = "is higher than" if means[high] > means[low] else "is as high as"
            return Said(
                f"Cycle {high} {verb} cycle {low}: their means are {words.amount(means[high])} and "
                f"{words.amount(means[low])}.",
                high,
            )
        case "anomaly":
            found = anomalous_cycles(departures(values, period))
            listed = f"Of {cycles:,} cycles, these are anomalous: {', '.join(map(str, found))}."
            return Said(listed if found else f"None of the {cycles:,} cycles is anomalous.", found)
        case _:
            assert question.cycle
            return _trend(values, period, question.cycle, words)


def cycle_of(values: Floats, period: int, number: int) -> Floats:
    """One column of the fold."""
    cycle = fold(values, period, np.nan)[:, number - 1]
    if np.isnan(cycle).all():
        raise InvalidInput(f"cycle {number} has no observed value. Ask about another.")
    return cycle


def departures(values: Floats, period: int) -> Floats:
    """(period, cycles): each pixel's distance from its row and its neighbouring cycles, in units of the usual one."""
    times = np.flatnonzero(~np.isnan(values))
    grid = fold(values, period, np.nan)
    filled = np.flatnonzero(~np.isnan(grid).all(0))
    if len(filled) < FEWEST_CYCLES:
        raise InvalidInput(
            f"it has {len(filled)} cycles, and telling which are anomalous takes {FEWEST_CYCLES}. Send more history."
        )
    grid = grid - row_medians(values[times], times, len(values), period)[:, None]
    levels = np.nanmedian(grid[:, filled], axis=0)
    ramp = median(np.diff(levels)) * np.arange(len(levels))
    grid[:, filled] -= median_filter(levels - ramp, 5, mode="mirror") + ramp
    grid -= row_medians(grid.T.ravel()[-len(values) :][times], times, len(values), period)[:, None]
    usual = median(np.sqrt(np.nanmean(grid[:, filled] ** 2, axis=0)))
    return grid / (max(usual, 0.02 * Scale.of(values).sigma) or 1.0)


def anomalous_cycles(departed: Floats) -> list[int]:
    """Those that stray as a whole, or in one step by far."""
    squares, counts = np.nan_to_num(departed) ** 2, np.count_nonzero(~np.isnan(departed), axis=0)
    strays = squares.sum(0) > UNUSUAL**2 * counts + 16
    return (np.flatnonzero(strays | (squares.max(0) > (2.5 * UNUSUAL) ** 2)) + 1).tolist()


def shape_of(cycle: Floats, sigma: float) -> str:
    """By the means of its thirds."""
    observed = cycle[~np.isnan(cycle)]
    first, middle, last = (part.mean() for part in np.array_split(observed.repeat(3), 3))
    bend, rise = middle - (first + last) / 2, last - first
    if max(abs(bend), abs(rise)) <= 0.25 * sigma:
        return "flat"
    if abs(bend) > 0.75 * abs(rise):
        return "peaks" if bend > 0 else "dips"
    return "rises" if rise > 0 else "falls"


def _trend(values: Floats, period: int, number: int, words: Words) -> Said:
    cycle = cycle_of(values, period, number)
    shape, observed = shape_of(cycle, Scale.of(values).sigma), cycle[~np.isnan(cycle)]
    start = len(values) - (cycles_in(len(values), period) - number + 1) * period
    high, low = (
        f"{words.amount(cycle[i])} {words.at(start + int(i))}" for i in (np.nanargmax(cycle), np.nanargmin(cycle))
    )
    ends = f"It starts at {words.amount(observed[0])} and ends at {words.amount(observed[-1])}."
    return Said(f"Cycle {number} {SHAPES[shape]}. {ends} Its high is {high}, and its low is {low}.", shape)
