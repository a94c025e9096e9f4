"""Questions about a sample, with their rule-derived answers."""

import numpy as np
from numpy.random import Generator

from timeomni.arrays import Floats
from timeomni.bitsi.grid import cycles_in
from timeomni.errors import InvalidInput
from timeomni.insight.answers import measure_answer
from timeomni.insight.question import Kind, Question, Said
from timeomni.insight.wording import Words


def draw_question(
    rng: Generator, values: Floats, period: int, kinds: tuple[Kind, ...], variable: int = 1, variables: int = 1
) -> tuple[Question, Said] | None:
    """None where the sample cannot answer the question drawn."""
    period = period if period > 1 else int(rng.integers(4, 25))
    cycles, kind = cycles_in(len(values), period), kinds[rng.integers(len(kinds))]
    if cycles < 2:
        return None
    first, second = (rng.choice(cycles, 2, replace=False) + 1).tolist()
    question = Question(
        kind=kind,
        variable=variable,
        period=period,
        cycle=first if kind in ("box", "compare", "trend") else None,
        other_cycle=second if kind == "compare" else None,
    )
    try:
        return question, measure_answer(
            values, variables, question, Words(None, float(np.nanmax(values) - np.nanmin(values)))
        )
    except InvalidInput:
        return None
