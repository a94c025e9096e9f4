"""The sizes of a request's series, as they show before its times and numbers are read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

_MOST_SAMPLED = 150_000  # stamps of one request; reading that many takes a fifth of a second


@dataclass(frozen=True)
class Sizes:
    lengths: Sequence[int]  # the values that were sent for each series
    covariates: Sequence[int] | int = 0
    samples: Mapping[int, Sequence[str | float]] = field(default_factory=dict)  # equally many stamps, by series
    ids: Sequence[str | int | None] | None = None


CheckSizes = Callable[[Sizes], None]  # it may refuse the request


def sample_size(series: int) -> int:
    """How many stamps of each series are looked at: its first ones, and its last."""
    return min(max(_MOST_SAMPLED // max(series, 1), 4), 16)
