"""What a cell of text looks like, and the grid that cells come in."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np
import pandas as pd

from timeomni.arrays import Ints, Mask
from timeomni.errors import InvalidInput
from timeomni.schema.replies import Notice
from timeomni.schema.tables import TableSource
from timeomni.tables.spelling import MONTH, are_numbered_names, in_english, span_start

TEXT = pd.StringDtype("pyarrow")
PLACE = np.int32  # of a row or a distinct value. A long table has several arrays of them, so half the room counts
NO_VALUE = ("", "n/a", "na", "n.a.", "nan", "null", "<na>", "#n/a", "\\n")  # even among categories
MISSING = (  # among numbers, as is any cell of punctuation alone
    *NO_VALUE,
    *("none", "missing", "no data", "not available", "n.d.", "nd", "n/d", "n/e", "n.v.", "k.a.", "s/o"),
    *("(na)", "(d)", "(s)", "(x)", "[c]", "[x]", "[z]"),  # of statistical offices
    *("#nv", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
CLOCK = r"(\d{1,2})[:h]([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([ap]m)?"
_CLOCK = re.compile(rf"{CLOCK}(?: ?(?:-|\u2013|to|bis) ?{CLOCK})?(?: uhr)?")
_NUMBER = re.compile(r"[-+\u2212($€£¥₹<>=≤≥ ]*[.,]?\d[\d.,'\u2019 ]*(?:e[-+]?\d+)?[- %$€£¥₹)]*|[-+]?inf(?:inity)?")
_DATE = re.compile(  # once it is `in_english`
    rf"(?:\d{{1,4}}([-/])\d\d?\1\d{{1,4}}|\d\d?\. ?\d\d?\. ?(?:\d\d){{1,2}}|\d{{4}}\.\d\d?\.\d\d?"
    rf"|(?:\d{{1,4}}[-/. ]*)?{MONTH}[-/., ]*\d{{1,4}}(?:(?:[-/.]|,? )\d{{2,4}})?|\d{{4}}[-/ ]{MONTH}\.?"
    r"|\d{4}[-/]\d\d?|\d\d?[-/]\d{4}|\d{4}[-/ ]?[qwm]\d\d?|(?:q\d|k?w ?\d\d?)[-/ ]?\d{4}|\d{8}(?=[t ]\d\d:))"
    r"(?:(?:t|,? +)\d\d?[:h][-+:. \da-z]*)?"
)
_SAMPLE = 64  # cells that tell a column's kind
_LONG = 50_000  # rows


class Kind(Enum):
    EMPTY = auto()
    NUMBER = auto()
    DATE = auto()
    CLOCK = auto()
    TEXT = auto()


def plain(text: str) -> str:
    """Without the differences that a reader's eye passes over: case, width and the spaces around it."""
    return unicodedata.normalize("NFKC", text).strip().lower()


def key(name: str) -> str:
    """What `Unique ID` and `unique_id` share."""
    return re.sub(r"[\W_]+", "", plain(name))


def kind_of(cell: str) -> Kind:
    if len(cell) > 100:
        return Kind.TEXT
    if (text := plain(cell)) in MISSING or all(unicodedata.category(sign)[0] in "PZ" for sign in text):
        return Kind.EMPTY
    if _NUMBER.fullmatch(text):
        return Kind.DATE if _DATE.fullmatch(text) else Kind.NUMBER
    if _CLOCK.fullmatch(text):
        return Kind.CLOCK
    start = span_start(text)
    return Kind.DATE if _DATE.fullmatch(in_english(start)) or (start != text and is_year(start)) else Kind.TEXT


def is_year(text: str) -> bool:
    return bool(re.fullmatch(r"(1[7-9]|2[01])\d\d", text))


def usual_kind(kinds: Iterable[Kind]) -> Kind:
    counts = Counter(kind for kind in kinds if kind is not Kind.EMPTY)
    return max(counts, key=lambda kind: (counts[kind], kind is not Kind.TEXT), default=Kind.EMPTY)


def distinct(column: pd.Series) -> tuple[Ints, pd.Index]:
    """Each row's place among the column's values, and those values. An absent one is a value too."""
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return codes.astype(PLACE), pd.Index(np.asarray(values)) if isinstance(values, pd.CategoricalIndex) else values


def texts_of(values: pd.Index) -> list[str]:
    return values.astype(TEXT).fillna("").tolist()


def quoted(texts: Iterable[object]) -> str:
    """Users' names or cells, few and short enough for a message."""
    shown = [repr(str(text)[:60]) for text in texts]
    return ", ".join(shown[:8]) + (f" and {len(shown) - 8:,} more" if len(shown) > 8 else "")


def told_apart(names: Iterable[str]) -> list[str]:
    """The second column named "Sales" becomes "Sales (2)"."""
    counts, unique = Counter[str](), dict[str, None]()
    for name in names:
        counts[name] += 1
        while (numbered := name if counts[name] == 1 else f"{name} ({counts[name]})") in unique:
            counts[name] += 1
        unique[numbered] = None
    return list(unique)


@dataclass(frozen=True)
class Grid:
    """The cells below the header. A file's are text, and those of Parquet or a DataFrame have types."""

    names: list[str]  # no two alike
    columns: list[pd.Series]
    rows: Ints  # the number of each, as a spreadsheet shows it
    typed: bool = False
    delimiter: str | None = None
    notices: list[Notice] = field(default_factory=list)
    source: TableSource = field(default_factory=TableSource)  # what all of its series share

    @cached_property
    def kinds(self) -> list[Kind]:
        return [_column_kind(column) for column in self.columns]

    @cached_property
    def _places_by_key(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place, name in enumerate(self.names):
            places.setdefault(key(name), []).append(place)
        return places

    def find(self, option: str, names: Iterable[str]) -> list[int]:
        """The columns that an option names."""
        found = []
        for name in names:
            alike = self._places_by_key.get(key(name), [])
            alike = [place for place in alike if self.names[place] == name] or alike
            if not alike and "," in name:
                found += self.find(option, name.split(","))
            elif len(alike) != 1:
                count = "more than one" if alike else "no"
                raise InvalidInput(f"`{option}`: there is {count} column {name[:60]!r} among {quoted(self.names)}.")
            found += alike
        return list(dict.fromkeys(found))

    def sample(self, place: int) -> list[str]:
        return _sample(self.columns[place])

    def only(self, kept: Mask) -> Grid:
        if kept.all():
            return self
        return replace(self, columns=[column[kept] for column in self.columns], rows=self.rows[kept])

    def fault(self, column: int, row: int, complaint: str) -> InvalidInput:
        cell = self.columns[column].iloc[row]
        place = f"Row {self.rows[row]}, column {self.names[column][:60]!r}"
        return InvalidInput(f"{place}: {'' if pd.isna(cell) else str(cell)[:60]!r} {complaint}")


def _column_kind(column: pd.Series) -> Kind:
    if column.dtype.kind == "M":
        return Kind.DATE
    if column.dtype.kind in "iuf":
        return Kind.NUMBER if column.notna().any() else Kind.EMPTY
    cells = _sample(column)
    kinds = list(map(kind_of, cells))
    if sum(kind is not Kind.EMPTY for kind in kinds) < len(cells) / 4:  # too sparse for a sample to tell
        kinds = [kind_of(text) for text in texts_of(distinct(column)[1][:_SAMPLE])]
    kind = usual_kind(kinds)
    return Kind.TEXT if kind is Kind.DATE and are_numbered_names([plain(cell) for cell in cells if cell]) else kind


def _sample(column: pd.Series) -> list[str]:
    """Cells from its first row to its last, as text."""
    spread = np.linspace(0, len(column) - 1, min(len(column), _SAMPLE)).astype(int)
    # Arrow's `take` first joins a column's chunks, which copies all of a long one.
    cells = map(column.array.__getitem__, spread) if len(column) > _LONG else column.array.take(spread)
    return ["" if pd.isna(cell) else str(cell) for cell in cells]
