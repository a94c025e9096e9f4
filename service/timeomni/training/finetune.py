"""Adapting `mini` to a user's series, judged on a tail of each that training never sees."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from timeomni.errors import InvalidInput
from timeomni.insight.scores import seasonal_difference
from timeomni.models.base import Band, Options, with_horizon
from timeomni.models.mini.folder import WEIGHTS
from timeomni.models.mini.model import Mini
from timeomni.series.cycles import detect
from timeomni.series.series import Series
from timeomni.training.sources import own_source
from timeomni.training.trainer import Recipe, train

HELD_BACK = 0.2  # of each series, at most
FEWEST_VALUES = 24  # before the tail
MOST_WINDOWS = 600  # in all
SYNTHETIC_SHARE = 0.25  # of the samples, so that the model forgets little


@dataclass(frozen=True)
class Verdict:
    """Errors are the mean MASE of forecasts over the held-back tails."""

    before: float
    after: float
    series: int
    windows: int

    @property
    def improved(self) -> bool:
        return self.after < self.before


def finetune(
    series: Sequence[Series],
    base: Path,
    out: Path,
    horizon: int | None,
    recipe: Recipe,
    device: str,
    watch: Callable[[Iterator[tuple[int, dict[str, float]]]], None],
) -> Verdict:
    """`out` gets the better weights. `watch` must run the training steps that it is handed."""
    if (out / WEIGHTS).exists():
        raise InvalidInput(f"{out} already holds a model. Choose a new folder.")
    horizon = horizon or min((series[0].calendar or (12,))[0], max(int(HELD_BACK * len(series[0].values)), 1))
    if horizon > Mini.limits.horizon:
        raise InvalidInput(f"The longest horizon is {Mini.limits.horizon:,} steps.")
    heads, windows = _split(series, horizon)
    before = _error(base, windows, horizon, device)
    with tempfile.TemporaryDirectory() as run:
        watch(train(recipe, Path(run), base, own_source(heads, SYNTHETIC_SHARE), device))
        verdict = Verdict(before, _error(Path(run), windows, horizon, device), len(heads), len(windows))
        out.mkdir(parents=True, exist_ok=True)
        shutil.copyfile((Path(run) if verdict.improved else base) / WEIGHTS, out / WEIGHTS)
    return verdict


def _split(series: Sequence[Series], horizon: int) -> tuple[list[Series], list[tuple[Series, int]]]:
    """What may be trained on, and each held-back window's series and start."""
    heads, windows = [], []
    for one in series:
        count = max(min(int(HELD_BACK * len(one.values)) // horizon, MOST_WINDOWS // len(series)), 1)
        cut = max(len(one.values) - count * horizon, 0)
        observed = one.values[:cut][~np.isnan(one.values[:cut])]
        if len(observed) >= FEWEST_VALUES and np.ptp(observed):
            heads.append(replace(one, values=one.values[:cut]))
            starts = range(cut, len(one.values), horizon)
            windows += [(one, start) for start in starts if not np.isnan(one.values[start : start + horizon]).all()]
    if not windows:
        raise InvalidInput(
            f"No series has {FEWEST_VALUES} varying values and then a tail of {horizon:,} steps to hold back. "
            "Send more history, or lower --horizon."
        )
    return heads, windows[:: -(-len(windows) // MOST_WINDOWS)]


def _error(folder: Path, windows: list[tuple[Series, int]], horizon: int, device: str) -> float:
    model = Mini(folder)
    options = model.settle(Options(horizon=horizon))
    reasoner, generator = model.load_reasoner(device, None), model.load_generator(device)
    errors = []
    for one, start in windows:
        history, actual = one.values[:start], one.values[start : start + horizon]
        bands = [Band(*with_horizon(history, horizon), detect(history, one.calendar))]
        if strips := model.lay_out(bands, options):
            strips[0].thought = reasoner.think(strips)[0]
            strips[0].painting = generator.paint(strips)[0]
        misses = np.abs(model.read(bands, strips, options)[0].median - actual)
        unit = seasonal_difference(history, bands[0].cycles.period) or np.nanstd(history)
        errors.append(np.nanmean(misses) / unit)
    return float(np.mean(errors))
