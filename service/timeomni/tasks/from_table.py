"""From a table and its options to the request that they stand for."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from timeomni.schema.estimates import ForecastRequest
from timeomni.schema.flat import Texts, read_options
from timeomni.schema.series import Covariate, SeriesIn, SeriesRequest
from timeomni.series.series import Series
from timeomni.settings import Settings
from timeomni.tables import TableSeries, read_table
from timeomni.tables.sizes import Sizes
from timeomni.tables.starts import start_notices
from timeomni.tables.table import TableLimits
from timeomni.tasks.futures import set_futures_apart

CELLS_PER_POINT = 4  # an id, a time, the value, and one to spare
_SERIES = re.compile(r"series\[(\d+)\]")
_STAMP = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ]\d[\d:.]*\d(?:Z|[-+][\d:]*\d)?)?|(?:(?<=stamp )|(?<=followed by ))[-\d.]*\d"
)


class TableRequest:
    def __init__(
        self,
        kind: type[SeriesRequest],
        file: bytes,
        texts: Texts,
        settings: Settings,
        check_sizes: Callable[[SeriesRequest, Sizes], None] | None = None,
    ) -> None:
        """`check_sizes` may refuse the options and the sizes of the series, before the table is read whole."""
        request, options = read_options(kind, texts)
        most, points = settings.max_series, settings.max_points
        check = partial(check_sizes, request) if check_sizes else None
        limits = TableLimits(settings.max_body_bytes, CELLS_PER_POINT * points, most + 16, most, points, check)
        self._table = table = read_table(file, options, limits, request.timezone, request.on_error == "skip")

        end = request.end
        if isinstance(end, str) and (request.time_unit or not isinstance(table.series[0].timestamps[0], str)):
            with suppress(ValueError):
                end = float(end) if np.isfinite(float(end)) else end
        series = [_sent(one, request.series[0]) for one in table.series]
        timezone = request.timezone or table.timezone
        self.request = request.model_copy(update={"series": series, "timezone": timezone, "end": end})
        set_futures_apart(self.request, table, options.known_covariates)
        starts_itself = kind is ForecastRequest and end is None and not table.is_relayed
        self._of_series = start_notices(table, request.multivariate) if starts_itself else {}

    def add_notices(self, usable: list[Series]) -> None:
        """What was noticed in reading. That about the whole table goes to its first usable series."""
        for one in usable:
            of_table = self._table.notices if one is usable[0] else []
            one.notices = [*of_table, *self._of_series.get(one.index, ()), *one.notices]

    def add_sources(self, series: list[Series]) -> None:
        for one in series:
            one.source = None if self._table.is_relayed else self._table.series[one.index].source

    def with_rows(self, refusal: str) -> str:
        """A refusal of one series, with the rows of the times that it quotes, or else the series' first row."""
        if not (named := _SERIES.match(refusal)):
            return refusal
        one = self._table.series[int(named[1])]
        if one.fault:
            return one.fault
        quoted = set(_STAMP.findall(refusal))
        rows = sorted({int(row) for row, stamp in zip(one.rows, one.timestamps, strict=True) if str(stamp) in quoted})
        if not rows:
            return f"{refusal} The series begins in row {one.rows[0]}."
        return f"{refusal} See row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:8]))}."


def _sent(one: TableSeries, template: SeriesIn) -> SeriesIn:
    """Its arrays stand in for lists. The reader has checked them."""
    covariates = {name: Covariate.model_construct(past=past) for name, past in vars(one)["covariates"].items()}
    fields: dict[str, Any] = {"id": one.id, "values": one.values, "timestamps": one.timestamps}
    return template.model_copy(update=fields | {"covariates": covariates})
