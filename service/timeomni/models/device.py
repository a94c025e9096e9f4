"""Where tensors live, and what running out of room there looks like to the pipeline."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def choose_device(stated: str | None) -> str:
    return stated or ("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def memory_errors() -> Iterator[None]:
    """The worker loop has no torch, so it is told in Python's own terms."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        torch.cuda.empty_cache()
        raise MemoryError(str(error)) from None
