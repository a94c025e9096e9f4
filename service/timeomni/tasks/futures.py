"""A table's last rows may hold its covariates' future, and no values."""

from contextlib import suppress
from copy import copy
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd

from timeomni.errors import InvalidInput, TooLarge
from timeomni.schema.estimates import BacktestRequest
from timeomni.schema.series import Covariate, SeriesIn, SeriesRequest
from timeomni.series import covariate as placed
from timeomni.series.placement import Placer, placer_for
from timeomni.series.series import Series
from timeomni.series.stamps import Stamp
from timeomni.tables import Table, TableSeries
from timeomni.tables.cells import key

Future = tuple[set[Stamp], dict[str, np.ndarray]]  # the stamps after the last value, and each covariate's steps ahead


def set_futures_apart(request: SeriesRequest, table: Table, known_covariates: list[str]) -> None:
    """Changes the request's series."""
    horizon = getattr(request, "horizon", 0)
    if not horizon or getattr(request, "task", "forecast") != "forecast" or not table.series[0].covariates:
        return
    placer = placer_for(request)
    endless = copy(placer)
    endless.end = None
    # A multivariate request's series are padded to one axis, so all their futures begin after the latest value of any.
    shared_last = _last_value_at(table.series) if request.multivariate and request.end is None else None
    if shared_last is not None and not placer.resample:
        placer.end = shared_last

    found: list[tuple[SeriesIn, TableSeries, Future]] = []
    for sent, one in zip(request.series, table.series, strict=True):
        with suppress(InvalidInput, TooLarge):  # then intake names the series, or skips it
            if placer.resample:
                last = _last_value_at([one]) if shared_last is None else shared_last
                found.append((sent, one, _gathered_future(one, last, placer, endless, horizon)))
            else:
                found.append((sent, one, _future(one, placer, endless, horizon)))
    helds = [{name for name, future in futures.items() if pd.notna(future).any()} for _, _, (_, futures) in found]
    group_holds = request.multivariate and any(helds)
    # A backtest's window sees ahead in any covariate that has a future, so there the user must name them.
    is_backtest = isinstance(request, BacktestRequest)
    known = {key(name) for names in known_covariates for name in (names, *names.split(","))} if is_backtest else set()
    for (sent, one, (later, futures)), held in zip(found, helds, strict=True):
        used = {name: futures[name] for name in futures if key(name) in known or (name in held and not is_backtest)}
        _resend(sent, one, later if (held or known or group_holds) and request.end is None else set(), used)


def _last_value_at(series: list[TableSeries]) -> Stamp | None:
    return max(chain.from_iterable(compress(one.timestamps, np.isfinite(one.values)) for one in series), default=None)


def _future(one: TableSeries, placer: Placer, endless: Placer, horizon: int) -> Future:
    rows = _rows_on_grid(one, endless)
    steps = _steps_to_last_value(one, rows) if placer.end is None else len(_rows_on_grid(one, placer))
    ahead = np.append(rows[steps:], np.full(horizon, -1))[:horizon]
    later = {one.timestamps[row] for row in rows[steps:] if row >= 0}
    return later, {name: _at(cells, ahead) for name, cells in one.covariates.items()}


def _gathered_future(one: TableSeries, last: Stamp | None, placer: Placer, endless: Placer, horizon: int) -> Future:
    """With `resample`, a step has many rows, and those ahead are gathered as the past's are."""
    stamps = np.array(one.timestamps, object)
    is_later = stamps > (stamps.max() if last is None else last)
    if is_later.all():  # it begins after the others' last value, and so has none
        return set(), {}
    past = Series(index=0, values=one.values[~is_later])
    placer.place(past, stamps[~is_later].tolist(), None)
    covariates = [placed.Covariate.of(name, cells, None) for name, cells in one.covariates.items()]
    endless.resample = "last"  # a sum would drop a last step that is only partly there
    endless.place(Series(index=0, values=one.values, covariates=covariates), one.timestamps, None)
    futures = {}
    for covariate in covariates:
        ahead = np.append(covariate.past[len(past.values) :], np.full(horizon, np.nan))[:horizon]
        if covariate.categories is not None:
            ahead = _at(np.array(covariate.categories, object), np.nan_to_num(ahead, nan=-1).astype(int))
        futures[covariate.name] = ahead
    return set(stamps[is_later]), futures


def _steps_to_last_value(one: TableSeries, rows: np.ndarray) -> int:
    valued = np.flatnonzero(~np.isnan(np.append(one.values, np.nan)[rows]))
    return int(valued[-1]) + 1 if len(valued) else len(rows)


def _resend(sent: SeriesIn, one: TableSeries, later: set[Stamp], futures: dict[str, Any]) -> None:
    """Arrays stand in for lists."""
    past = np.array([stamp not in later for stamp in one.timestamps])
    sent.timestamps = [stamp for stamp in one.timestamps if stamp not in later]
    sent.values = one.values[past]  # type: ignore[assignment]
    sent.covariates = {
        name: Covariate.model_construct(past=values[past], future=futures.get(name))  # type: ignore[arg-type]
        for name, values in one.covariates.items()
    }


def _at(cells: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Numbers or texts, which are missing where the row is -1."""
    return np.append(cells, [None] if cells.dtype == object else [np.nan])[rows]


def _rows_on_grid(one: TableSeries, placer: Placer) -> np.ndarray:
    """The row of each step, or -1."""
    numbering = placed.Covariate("", np.arange(len(one.values), dtype=float))
    placer.place(Series(index=0, values=one.values, covariates=[numbering]), one.timestamps, None)
    return np.nan_to_num(numbering.past, nan=-1).astype(int)
