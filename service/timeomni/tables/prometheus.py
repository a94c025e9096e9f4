"""The JSON of Prometheus' `/api/v1/query_range`, as a table."""

import hashlib
import json
import re
from codecs import BOM_UTF8

import msgspec
import numpy as np

from timeomni.errors import InvalidInput, Malformed
from timeomni.schema.replies import Notice
from timeomni.schema.tables import TableSource
from timeomni.tables.table import LONGEST_NAME, Table, TableLimits, TableSeries

# The whole reply, its `data` or its `result`, with keys in any order. No request has a field of these names.
_OPENING = re.compile(rb'\s*(\{\s*"(status|data|result|resultType)"|\[\s*\{\s*"metric")\s*:')
_LAST_SECOND = 253_370_764_800  # before the year 9999


class _Result(msgspec.Struct):
    metric: dict[str, str]
    values: msgspec.Raw = msgspec.Raw(b"[]")  # parsed a series at a time, since samples take far more room than text


class _Reply(msgspec.Struct, rename="camel"):
    data: _Reply | None = None
    error: str = ""
    warnings: list[str] = []
    result_type: str = "matrix"
    result: msgspec.Raw = msgspec.Raw()


def is_prometheus(data: bytes) -> bool:
    return bool(_OPENING.match(data[:256].removeprefix(BOM_UTF8)))


def read_prometheus(data: bytes, limits: TableLimits) -> Table:
    """Samples that are NaN or infinite, as a ratio is while nothing happens, are missing values."""
    data, results = data.removeprefix(BOM_UTF8), data.count(b'"metric"')
    limits.check(series=results, points=max(data.count(b"[") - results - 2, data.count(b'":') // 2))
    try:
        is_bare = data[:256].lstrip().startswith(b"[")
        reply = _Reply(result=msgspec.Raw(data)) if is_bare else msgspec.json.decode(data, type=_Reply)
        if reply.error:
            raise InvalidInput(f"Prometheus answered with an error, and no samples: {reply.error[:300]}")
        if (inner := reply.data or reply).result_type != "matrix":
            raise InvalidInput(f"Prometheus' answer is a {inner.result_type[:60]}. Ask it for /api/v1/query_range.")
        found = msgspec.json.decode(inner.result or b"null", type=list[_Result])
        series = [one for result in found if (one := _series(result))]
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise Malformed(f"The JSON is neither a request nor an answer of Prometheus' query_range: {error}.") from None
    if not series:
        raise InvalidInput("Prometheus' answer holds no samples. Check the query, and its `start` and `end`.")
    notices = [Notice("prometheus_warned", f"Prometheus warned: {text[:300]}") for text in reply.warnings[:8]]
    if left_out := len(found) - len(series):
        notices.append(
            Notice("rows_skipped", f"Series with no numbers among their samples were skipped: {left_out:,}.")
        )
    return Table(series, notices)


def _series(result: _Result) -> TableSeries | None:
    samples = np.array(msgspec.json.decode(result.values, type=list[tuple[float, str | float]]), object).reshape(-1, 2)
    seconds, values = samples.astype(float).T
    if not np.isfinite(values).any():
        return None
    if not ((seconds >= 0) & (seconds < _LAST_SECOND)).all():
        raise ValueError("its times are not seconds since 1970")
    moments = np.round(seconds * 1000).astype("M8[ms]")
    stamps = np.datetime_as_string(moments, "ms" if (seconds % 1).any() else "s", "UTC").tolist()
    source = TableSource(layout="prometheus", ids=dict(result.metric))
    known = np.where(np.isfinite(values), values, np.nan)
    return TableSeries(_selector(result.metric), known, stamps, np.arange(1, len(values) + 1), source)


def _selector(labels: dict[str, str]) -> str:
    """As PromQL writes it. One that is too long for an id ends in its digest."""
    pairs = [f"{name}={json.dumps(labels[name], ensure_ascii=False)}" for name in sorted(labels.keys() - {"__name__"})]
    name = labels.get("__name__", "")
    text = name if name and not pairs else f"{name}{{{','.join(pairs)}}}"
    digest = hashlib.sha256(text.encode()).hexdigest()[:12]
    return text if len(text) <= LONGEST_NAME else f"{text[: LONGEST_NAME - len(digest) - 3]}...{digest}"
