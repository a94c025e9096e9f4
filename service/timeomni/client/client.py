"""The Python client: a table in, and a frame out."""

import json
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, Literal, Self, Unpack

import httpx
import msgspec
from pydantic import ValidationError

from timeomni.client.frames import like
from timeomni.client.progress import ProgressLines
from timeomni.errors import InvalidInput, TimeOmniError, Unavailable
from timeomni.schema.arguments import BacktestArguments, ForecastArguments, ImputeArguments, UnderstandArguments
from timeomni.schema.service import Models, ServedModel
from timeomni.tables import Source, Table, TableOptions, TableSeries, answers, read_table, relay
from timeomni.tables.answers import Entry, Rows
from timeomni.tables.starts import start_notices

type Route = Literal["forecast", "impute", "understand", "backtest"]
type Frame = Any  # of the library that the data came in
PART_POINTS, PART_SERIES = 1_000_000, 5000  # of one request; it is halved again if the server's limits are lower
JOB_POINTS, JOB_SERIES = 100_000, 100  # above either, a request is a job, which outlives its connection


class ServiceError(TimeOmniError):
    """The service refused or failed. The text is its explanation."""

    def __init__(self, detail: str, status: int = 500, code: str = "", request_id: str | None = None) -> None:
        super().__init__(detail)
        self.status, self.code, self.request_id = status, code, request_id


class _Job(msgspec.Struct):
    status: str
    progress: float
    result: msgspec.Raw = msgspec.Raw()
    error: dict[str, Any] = {}


class Client:
    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        api_key: str | None = None,
        *,
        patience_s: float = 300,
        progress: Callable[[int, int], None] | bool = True,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        """`patience_s` is how long a busy service is retried.

        A long call shows its progress on standard error, unless `progress` is False. A function in its place is told
        the series done, and their number.
        """
        key = api_key or os.environ.get("TIMEOMNI_API_KEY")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        timeout = httpx.Timeout(600, connect=10)
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout, transport=transport)
        self._patience_s, self._progress, self._has_answered = patience_s, progress, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def forecast(self, data: Source, horizon: int, **options: Unpack[ForecastArguments]) -> Frame:
        """A row for each step ahead: the median as `forecast`, and a column for each quantile."""
        return self._frame("forecast", data, None, {"horizon": horizon, **options})

    def impute(self, data: Source, **options: Unpack[ImputeArguments]) -> Frame:
        """A row for each step of the history: `y`, and whether it was `filled`."""
        return self._frame("impute", data, None, options)

    def understand(self, data: Source, rows: Rows = "series", **options: Unpack[UnderstandArguments]) -> Frame:
        """A row for each of the `series`, `anomalies`, `incidents` or `answers`."""
        return self._frame("understand", data, rows, options)

    def backtest(
        self, data: Source, horizon: int, rows: Rows = "series", **options: Unpack[BacktestArguments]
    ) -> Frame:
        """A row of scores for each of the `series`, or a row for each of the windows' `steps`."""
        return self._frame("backtest", data, rows, {"horizon": horizon, **options})

    def models(self) -> list[ServedModel]:
        """The served models, with the default first."""
        return Models.model_validate_json(self._send("GET", "/v1/models").content).models

    def entries(self, route: Route, data: Source | Table, **options: Any) -> Iterator[Entry]:
        """Each series' whole reply as docs/api.md describes it, with its facts and images, as the parts arrive."""
        table = data if isinstance(data, Table) else read(data, options)
        query = {name: _query_value(value) for name, value in options.items() if value is not None}
        query = {name: value for name, value in query.items() if name not in TableOptions.model_fields}
        query |= relay.options_for(table.series[0]) | {"known_covariates": options.get("known_covariates") or []}
        if table.timezone:
            query.setdefault("timezone", table.timezone)
        # These take all series together to settle their common axis.
        whole = bool(options.get("multivariate") or (options.get("absent") == "zero" and not options.get("freq")))
        starts_itself = route == "forecast" and options.get("end") is None
        of_series = start_notices(table, bool(options.get("multivariate"))) if starts_itself else {}
        of_table, done = table.notices, 0
        progress = ProgressLines(route) if self._progress is True else self._progress

        def report(more: float) -> None:
            if progress:
                progress(done + int(more), len(table.series))

        for part in [table.series] if whole else _parts(table.series):
            for entry in self._answer(route, part, query, whole, report):
                # The service saw only a clean copy, so what the table itself showed is added here.
                entry["source"] = (one := table.series[done]).source
                if "error" in entry:
                    entry["error"]["detail"] = one.fault or entry["error"]["detail"]
                else:
                    entry["warnings"][:0], of_table = msgspec.to_builtins([*of_table, *of_series.get(done, ())]), []
                done += 1
                yield entry
            report(0)

    def _frame(self, route: Route, data: Source, rows: Rows | None, options: Mapping[str, Any]) -> Frame:
        answers.check_rows(route, rows)
        table = read(data, options)
        frame = answers.tabulate(route, self.entries(route, table, **options), rows)
        names = {answers.ID: table.id_column, answers.TIME: table.time_column}
        if (
            table.id_column in frame
            and table.id_column != answers.ID
            and frame[table.id_column].equals(frame[answers.ID])
        ):
            frame = frame.drop(columns=table.id_column)  # `unique_id` takes its name, and keeps its place
        frame = answers.with_datetimes(frame, options.get("timezone") or table.timezone)
        own_names = {ours: theirs for ours, theirs in names.items() if theirs and theirs not in frame}
        return like(data, frame.rename(columns=own_names))

    def _answer(
        self, route: Route, part: list[TableSeries], query: Entry, whole: bool, report: Callable[[float], None]
    ) -> Iterator[Entry]:
        """Too much to wait for becomes a job, and too much for a job is halved."""
        body, is_small = (
            relay.as_parquet(part),
            len(part) <= JOB_SERIES and sum(len(s.values) for s in part) <= JOB_POINTS,
        )
        for waits in (True, False) if is_small else (False,):
            headers = {"Content-Type": "application/vnd.apache.parquet"}
            headers |= {} if waits else {"Prefer": "respond-async", "Idempotency-Key": secrets.token_hex(16)}
            try:
                response = self._send("POST", f"/v1/{route}", content=body, params=query, headers=headers)
            except ServiceError as error:
                if error.status == 413 and whole and not waits:
                    advice = (
                        "The client splits a table itself, unless it has `multivariate`, or `absent` without `freq`."
                    )
                    raise ServiceError(f"{error} {advice}", error.status, error.code, error.request_id) from None
                if error.status != 413 or (len(part) == 1 and not waits):
                    raise
            else:
                if waits:
                    return answers.entries_of(response.content)
                # Behind a proxy, `Location` holds a path prefix that the base URL has too.
                job = "/v1/jobs/" + response.headers["Location"].rpartition("/v1/jobs/")[2]
                return answers.entries_of(self._result(job, lambda share: report(share * len(part))))
        halves = part[: len(part) // 2], part[len(part) // 2 :]
        return chain.from_iterable(self._answer(route, half, query, whole, report) for half in halves)

    def _result(self, location: str, report: Callable[[float], None]) -> msgspec.Raw:
        started = time.monotonic()
        try:
            while (job := msgspec.json.decode(self._send("GET", location).content, type=_Job)).status != "succeeded":
                if job.status not in ("queued", "running"):
                    raise _refusal(job.error or {"detail": f"The job was {job.status}.", "status": 409})
                report(job.progress)
                time.sleep(min(0.05 + (time.monotonic() - started) / 30, 2))
            return job.result
        finally:  # which frees a result, and cancels work that nobody waits for any more
            with suppress(httpx.HTTPError):
                self._http.delete(location, timeout=5)

    def _send(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        deadline, pause_s = time.monotonic() + self._patience_s, 0.5
        while True:
            error: TimeOmniError
            try:
                response = self._http.request(method, path, **arguments)
            except httpx.TransportError as cause:
                place = self._http.base_url.copy_with(userinfo=b"")
                error, wait_s = Unavailable(f"No answer from {place}: {cause}. Is the service running there?"), pause_s
                if not self._has_answered:  # more likely a wrong address than a restart
                    raise error from cause
            else:
                self._has_answered = True
                if response.is_success:
                    return response
                error, asked = _refusal(_problem(response)), response.headers.get("Retry-After", "")
                if response.status_code not in (429, 502, 503, 504):
                    raise error
                wait_s = float(asked) if asked.isdecimal() else pause_s
            if time.monotonic() + wait_s > deadline:
                raise error
            time.sleep(wait_s)
            pause_s = min(2 * pause_s, 15)


def read(data: Source, options: Mapping[str, Any]) -> Table:
    """The table, by those of the options that are the reader's."""
    stated = {name: options[name] for name in TableOptions.model_fields if options.get(name) is not None}
    for name, value in stated.items():
        if isinstance(value, str) and TableOptions.model_fields[name].default == []:
            stated[name] = [value]
    skips = options.get("on_error") == "skip"
    try:
        return read_table(data, TableOptions(**stated), timezone=options.get("timezone"), skips=skips)
    except ValidationError as error:
        raise InvalidInput(" ".join(f"`{fault['loc'][0]}`: {fault['msg']}." for fault in error.errors())) from None


def _parts(series: list[TableSeries]) -> Iterator[list[TableSeries]]:
    part, points = list[TableSeries](), 0
    for one in series:
        size = len(one.values) * (1 + len(one.covariates))
        if part and (points + size > PART_POINTS or len(part) == PART_SERIES):
            yield part
            part, points = [], 0
        part.append(one)
        points += size
    yield part


def _query_value(value: Any) -> Any:
    """As `schema.flat` reads it: numbers share one text, and a value with fields of its own is JSON."""
    if isinstance(value, Mapping):
        return json.dumps(dict(value), default=str)
    if isinstance(value, str) or not isinstance(value, Iterable):
        return value
    items = list(value)
    if items and all(isinstance(item, str | Mapping) for item in items):
        return [_query_value(item) for item in items]
    return ",".join("" if number is None else repr(float(number)) for number in items)


def _problem(response: httpx.Response) -> dict[str, Any]:
    if response.headers.get("Content-Type") == "application/problem+json":
        return dict(response.json())
    detail = f"The answer was {response.status_code} {response.reason_phrase}, and not from timeomni. Check the URL."
    return {"detail": detail, "status": response.status_code}


def _refusal(problem: dict[str, Any]) -> ServiceError:
    return ServiceError(problem["detail"], problem["status"], problem.get("code", ""), problem.get("request_id"))
