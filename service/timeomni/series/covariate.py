"""A covariate: numbers, or the codes of categories."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec import Struct

from timeomni.arrays import Floats
from timeomni.errors import InvalidInput
from timeomni.schema.common import LARGEST

type Entries = Sequence[Any] | np.ndarray  # as they were sent, with None or NaN where one is missing


class Covariate(Struct):
    name: str
    past: np.ndarray  # on the series' grid
    future: np.ndarray | None = None
    categories: list[str] | None = None  # then each value is a place in this list

    @classmethod
    def of(cls, name: str, past: Entries, future: Entries | None) -> Covariate:
        """One text makes all of its entries categories. Booleans alone are 0 and 1."""
        if not _has_text(past) and (future is None or not _has_text(future)):
            ahead = None if future is None else as_numbers(future, f"{name!r} future")
            return cls(name, as_numbers(past, f"{name!r} past"), ahead)
        entries = pd.Series([*past, *(() if future is None else future)], dtype=object)
        codes, categories = pd.factorize(entries.map(_label, na_action="ignore").replace("", None))
        numbers = np.where(codes < 0, np.nan, codes)
        return cls(name, numbers[: len(past)], None if future is None else numbers[len(past) :], categories.tolist())

    def over(self, steps: int, horizon: int) -> Floats:
        """What may be seen of it in a view of `steps` steps, the last `horizon` of which lie ahead."""
        known = (
            self.past[: steps - horizon] if self.future is None else np.concatenate([self.past, self.future])[:steps]
        )
        return np.pad(known, (0, steps - len(known)), constant_values=np.nan)

    def is_known(self, steps: int, horizon: int) -> bool:
        """Whether it has a value at any step of the horizon. In an imputation, every covariate is known."""
        return not horizon or (self.future is not None and not np.isnan(self.over(steps, horizon)[-horizon:]).all())


def _has_text(entries: Entries) -> bool:
    return not (isinstance(entries, np.ndarray) and entries.dtype.kind in "fiub") and str in set(map(type, entries))


def _label(entry: str | float) -> str:
    """Retail exports write 0 beside "a" and "b", at times as a number and at times as text."""
    return entry.strip() if isinstance(entry, str) else str(entry).lower().removesuffix(".0")


def as_numbers(entries: Entries, name: str) -> Floats:
    numbers = np.array(entries, np.float64)
    if (wild := np.abs(numbers) > LARGEST).any():
        raise InvalidInput(f"{name}[{wild.argmax()}] is infinite or beyond {LARGEST:g}. Send null for a missing value.")
    return numbers
