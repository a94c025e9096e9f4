"""A question about one band of a Bi-TSI image."""

from typing import Literal

from msgspec import Struct

# The paper's six tasks, a question in the user's own words, and a request for the model's plain description.
Kind = Literal["count", "range", "box", "compare", "anomaly", "trend", "free", "describe"]

# count: how many bands. range: [first row, last row]. box: [x1, y1, x2, y2]. compare: the higher cycle's number.
# anomaly: the numbers of the anomalous cycles. trend: "flat", "rises", "falls", "peaks" or "dips".
Value = int | list[int] | str


class Question(Struct, frozen=True, kw_only=True):
    """Variables and cycles count from 1. The image is the whole of each band, folded by `period`."""

    kind: Kind
    variable: int = 1
    period: int = 1
    cycle: int | None = None
    other_cycle: int | None = None
    text: str | None = None


class Said(Struct, frozen=True):
    """A model's answer."""

    text: str
    value: Value | None = None  # None where the text holds nothing that can be checked
