"""Boosted trees, for what covariates do together, or only at some times."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from timeomni.arrays import Floats
from timeomni.insight.effects.regressors import is_number
from timeomni.insight.effects.smoother import Smoother, noise_of
from timeomni.series.calendar import Calendar
from timeomni.series.step import DAY

FEWEST_STEPS = 300
ROUNDS = 50
_PARAMETERS = {"learning_rate": 0.15, "num_leaves": 20, "min_data_in_leaf": 15, "lambda_l2": 10.0, "max_bin": 48}
_PARAMETERS |= {"feature_fraction": 0.6, "num_threads": 1, "verbosity": -1, "force_col_wise": True}
_PARAMETERS |= {"bin_construct_sample_cnt": 1500}  # enough rows to place 48 bins


type Input = tuple[str | None, Floats]  # the covariate that it comes from, if any, and its value at each step


def inputs_of(columns: dict[str, Floats], smoother: Smoother, calendar: Calendar | None, day: int) -> list[Input]:
    steps = np.arange(len(smoother.observed))
    times: list[np.ndarray] = [steps % day, steps % smoother.period // day]
    if calendar:
        day_of_year = (calendar.dates - calendar.dates.astype("M8[Y]")).astype(int)[calendar.unit_of_step]
        times = [*np.divmod(calendar.time_of_week, DAY), day_of_year]
    inputs: list[Input] = [(None, time.astype(np.float32)) for time in times]
    for name, own in columns.items():
        if is_number(own):
            usual, lately = (
                uniform_filter1d(own[0], size, mode="nearest") for size in (2 * smoother.width, max(day, 3))
            )
            inputs += [(name, row) for row in (own[0], own[0] - usual, np.gradient(own[0]), lately)]
        else:
            inputs.append((name, np.arange(1, len(own) + 1) @ own))
    return inputs


def fit_trees(inputs: list[Input], targets: Floats, weights: Floats, block: int) -> tuple[Floats, list[str]]:
    """The prediction at every step, and the covariates that it leans on.

    The history is dealt into two halves in blocks of `block` steps, and each half is predicted by the trees of the
    other. So the decoder sees errors as large as new data will bring.
    """
    import lightgbm  # slow to import, and most series have no covariates

    table, observed = np.stack([row for _, row in inputs], axis=1, dtype=np.float32), weights > 0
    limit = 4 * noise_of(targets[observed])
    half = np.arange(len(targets)) // block % 2
    predictions, gains = np.zeros(len(targets)), np.zeros(len(inputs))
    for fold in (0, 1):
        rows = observed & (half == fold)
        if np.count_nonzero(rows) < FEWEST_STEPS // 4:
            return np.zeros(len(targets)), []
        data = lightgbm.Dataset(
            table[rows], targets[rows].clip(-limit, limit), weight=weights[rows], params=_PARAMETERS
        )
        trees = lightgbm.train(_PARAMETERS, data, ROUNDS)
        predictions[~rows] += np.asarray(trees.predict(table[~rows], num_threads=1)) * np.where(observed[~rows], 1, 0.5)
        gains += trees.feature_importance("gain")
    leaned_on = [name for (name, _), gain in zip(inputs, gains, strict=True) if name and gain > 0.15 * gains.sum()]
    return predictions, leaned_on
