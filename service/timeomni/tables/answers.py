"""A reply as a table, and a table as a file. Clients import this too, so it needs nothing of the server."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

import msgspec
import numpy as np
import pandas as pd

from timeomni.errors import InvalidInput

Entry = dict[str, Any]  # one of a reply's `series`
Rows = Literal["steps", "series", "anomalies", "incidents", "answers"]
Columns = dict[str, Any]  # of equal length
ID, TIME = "unique_id", "ds"
_TIMES = re.compile(rf"{TIME}|start|end|peak_time|crossing_q.*")  # the names of the columns that hold times
_FORMULA = re.compile(r"^(?![-+]?[\d.]+$)(?=\s*[-=+@\uff0b\uff0d\uff1d\uff20]|[\t\r])")


class _Reply(msgspec.Struct):
    series: list[msgspec.Raw]


def entries_of(reply: bytes | msgspec.Raw) -> Iterator[Entry]:
    """One at a time, since parsed numbers take several times the room of their text."""
    return map(msgspec.json.decode, msgspec.json.decode(reply, type=_Reply).series)


def check_rows(route: str, rows: Rows | None) -> None:
    if rows and rows not in _VIEWS[route]:
        raise InvalidInput(f"`rows`: {route} has a row for each of its {' or '.join(_VIEWS[route])}, not {rows}.")


def tabulate(route: str, entries: Iterable[Entry], rows: Rows | None = None) -> pd.DataFrame:
    """A series' rationale and warnings are on its first row. One with warnings and no rows gets a row for them."""
    check_rows(route, rows)
    blocks, heads, lengths = list[Columns](), list[Entry](), list[int]()
    origins = list[Entry]()
    for entry in entries:
        block = {}
        if "error" in entry:
            warnings = [f"skipped: {entry['error']['detail']}"]
        else:
            block = _VIEWS[route][rows or next(iter(_VIEWS[route]))](entry)
            warnings = [f"{warning['code']}: {warning['message']}" for warning in entry["warnings"]]
        blocks.append({name: _array(column) for name, column in block.items()})
        rationale = (entry.get("rationale") or {}).get("text")
        name = len(heads) if entry["id"] is None else entry["id"]
        heads.append({ID: name, "rationale": rationale, "warnings": " | ".join(warnings) or None})
        origins.append(_origin(entry))
        lengths.append(max(len(next(iter(block.values()), ())), min(len(warnings), 1)))

    ids = pd.Series([head[ID] for head in heads])
    table = {ID: (ids.astype("str") if ids.dtype == object else ids).repeat(lengths).reset_index(drop=True)}
    for name in dict.fromkeys(name for block in blocks for name in block):
        parts = [
            block[name] if len(block.get(name, ())) else np.full(length, None)
            for block, length in zip(blocks, lengths, strict=True)
            if length
        ]
        table[name] = _joined(parts)
    for name in dict.fromkeys(name for origin in origins for name in origin if name != ID):
        cells = _joined([np.array([origin.get(name) for origin in origins], object)])
        is_taken = name in table or name in ("rationale", "warnings") or _TIMES.fullmatch(name)
        table[f"id_{name}" if is_taken else name] = cells.repeat(lengths).reset_index(drop=True)
    firsts = {int(end - n): head for head, end, n in zip(heads, np.cumsum(lengths), lengths, strict=True) if n}
    for name in ("rationale", "warnings") if any(head["rationale"] for head in heads) else ("warnings",):
        texts = pd.Series([head[name] for head in firsts.values()], list(firsts), dtype="str")
        table[name] = texts.reindex(range(sum(lengths)))
    return pd.DataFrame(table)


def with_datetimes(table: pd.DataFrame, timezone: str | None = None) -> pd.DataFrame:
    """ISO texts become times. They stay text where only some series have dates, or a UTC offset."""
    names = [name for name in table.columns if _TIMES.fullmatch(name) and table[name].dtype == "str"]
    return table.assign(**{name: _datetimes(table[name], timezone) for name in names})


def _datetimes(column: pd.Series, timezone: str | None) -> Any:
    codes, texts = pd.factorize(column)
    zoned = np.array(texts.str.contains(r"T.*[-+Z]"), bool)
    if not np.all(texts.str.match(r"\d{4}-")) or (zoned.any() and not zoned.all()):
        return column
    times = pd.to_datetime(texts, format="ISO8601", utc=bool(zoned.any()))
    if zoned.any() and (timezone or texts.str[-6:].nunique() == 1):  # offsets that differ stay in UTC
        times = times.tz_convert(timezone or pd.Timestamp(texts[0]).tz)
    return times.take(codes, fill_value=np.nan)


def as_csv(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it, in a column's name too."""
    guarded = table.copy(deep=False)
    for name in [name for name in table.columns if name != TIME and table[name].dtype == "str"]:
        codes, texts = pd.factorize(table[name])
        guarded[name] = np.array([*map(_as_text, texts), None])[codes]
    return guarded.to_csv(index=False, header=list(map(_as_text, table.columns)), lineterminator="\n").encode()


def _as_text(text: str) -> str:
    return _FORMULA.sub("'", text).replace("\r", "\n")


def as_parquet(table: pd.DataFrame) -> bytes:
    file = io.BytesIO()
    with_datetimes(table).to_parquet(file, index=False)
    return file.getvalue()


def _origin(entry: Entry) -> Entry:
    """The series' cells in its table's id columns, and the column of its values where its id is made of both."""
    source = entry.get("source") or {}
    cells, column = source.get("ids", {}), source.get("value_column")
    is_joined = cells and column and entry["id"] == "/".join([*(str(c) for c in cells.values() if c != ""), column])
    return cells | {"value_column": column} if is_joined else cells


def _array(cells: Any) -> np.ndarray:
    first = next((cell for cell in cells if cell is not None), 0.0)
    return np.array(cells, float if isinstance(first, float) else object)


def _joined(parts: list[np.ndarray]) -> pd.Series:
    column = pd.Series(np.concatenate(parts) if parts else [], dtype=None if parts else float)
    if column.dtype != object:
        return column
    kind = pd.api.types.infer_dtype(column)
    types = {"integer": "Int64", "boolean": "boolean", "floating": float, "mixed-integer-float": float, "empty": float}
    column = column.astype(types.get(kind, "str"))  # type: ignore[call-overload]
    return column.astype(column.dtype.numpy_dtype) if kind in ("integer", "boolean") and not column.hasnans else column


def _estimates(part: Entry, name: str, **between: Any) -> Columns:
    stamps = part["timestamps"] or range(first := part.get("start", 0) + 1, first + len(part["values"]))
    quantiles = {f"q{level}": values for level, values in part["quantiles"].items()}
    return {TIME: stamps, name: part["values"], **between, **quantiles}


def _effects(entry: Entry) -> Columns:
    effects = entry.get("effects") or {}
    return {name if name == "baseline" else f"effect_{name}": steps for name, steps in effects.items()}


def _forecast(entry: Entry) -> Columns:
    columns = _estimates(entry, "forecast") | ({"mean": entry["mean"]} if entry.get("mean") else {})
    steps = len(entry["values"])
    if total := entry.get("total"):
        sums = {"mean": total["mean"], "median": total["median"]} | {f"q{q}": x for q, x in total["quantiles"].items()}
        columns |= {f"total_{name}": [x] * steps for name, x in sums.items()}
    if crossing := entry.get("crossing"):
        firsts = crossing["quantiles"] if entry["timestamps"] else crossing["steps"]  # as `ds` counts them
        columns |= {"crossing_probability": crossing["probability"]}
        columns |= {f"crossing_q{level}": [first] * steps for level, first in firsts.items()}
    paths = {f"path_{number}": path for number, path in enumerate(entry.get("paths") or (), 1)}
    return columns | _effects(entry) | paths


def _imputed(entry: Entry) -> Columns:
    filled = np.isin(np.arange(len(entry["values"])), entry["filled"]).tolist()
    return _estimates(entry, "y", filled=filled) | _effects(entry)


def _scores(entry: Entry) -> Columns:
    baseline = {"baseline" if name == "name" else f"baseline_{name}": cell for name, cell in entry["baseline"].items()}
    return {name: [cell] for name, cell in ({"period": entry["period"]} | entry["scores"] | baseline).items()}


def _windows(entry: Entry) -> Columns:
    windows = [
        {"window": [number] * len(window["values"])}
        | _estimates(window, "estimate", actual=window["actual"], baseline=window["baseline"])
        for number, window in enumerate(entry["windows"], 1)
    ]
    return {name: [cell for window in windows for cell in window[name]] for name in windows[0]}


def _summary(entry: Entry) -> Columns:
    answers = {f"answer_{number}": [answer["text"]] for number, answer in enumerate(entry["answers"], 1)}
    incidents = {"incidents": [len(entry.get("incidents", ()))]}  # a job that an older release stored has none
    return {"period": [entry["period"]], "anomalies": [len(entry["anomalies"])], **answers, **incidents}


def _when(found: Entry, time: str, index: str) -> Any:
    """A series with no times counts its steps from 1."""
    return found[index] + 1 if found[time] is None and found[index] is not None else found[time]


def _anomalies(entry: Entry) -> Columns:
    found, names = entry["anomalies"], ("value", "expected", "low", "high", "score")
    return {TIME: [_when(one, "time", "index") for one in found]} | {n: [one[n] for one in found] for n in names}


def _incidents(entry: Entry) -> Columns:
    found = entry.get("incidents", ())
    times = {"start": "start_index", "end": "end_index", "peak_time": "peak_index"}
    columns = {"kind": [one["kind"] for one in found]}
    columns |= {time: [_when(one, time, index) for one in found] for time, index in times.items()}
    return columns | {name: [one[name] for one in found] for name in ("peak_value", "open")}


def _answers(entry: Entry) -> Columns:
    names = ("task", "source", "text", "measured_text", "model_text", "agrees")
    return {name: [answer.get(name) for answer in entry["answers"]] for name in names}


_VIEWS: dict[str, dict[Rows, Callable[[Entry], Columns]]] = {  # the first is the default
    "forecast": {"steps": _forecast},
    "impute": {"steps": _imputed},
    "backtest": {"series": _scores, "steps": _windows},
    "understand": {"series": _summary, "anomalies": _anomalies, "incidents": _incidents, "answers": _answers},
}
