"""Counting the commas, colons or line ends of a text that may be hundreds of megabytes long."""

from collections.abc import Iterator
from mmap import mmap

import numpy as np
from msgspec import Raw

Text = bytes | mmap | Raw
_BLOCK = 1 << 18  # bytes that stay in the processor's cache from one mark to the next
_SHORT = 2048  # bytes, below which numpy takes longer to start than `bytes.count` to finish


def count_marks(text: Text, marks: bytes) -> int:
    """Of these bytes in the text. On a long one, numpy is several times as fast as `bytes.count`, and needs no copy."""
    if len(text) < _SHORT:
        return sum(map(bytes(text).count, marks))
    return sum(int(np.count_nonzero(block == mark)) for block in _blocks(text) for mark in marks)


def count_bare_colons(text: Text) -> int:
    """Those that follow a quote, a space or the like, as each field's does in JSON. A stamp's follow digits."""
    return sum(
        int(np.count_nonzero((block[1:] == ord(":")) & (block[:-1] < ord("0")))) for block in _blocks(text, overlap=1)
    )


def _blocks(text: Text, overlap: int = 0) -> Iterator[np.ndarray]:
    signs = np.frombuffer(text, np.uint8)
    return (signs[start : start + _BLOCK + overlap] for start in range(0, len(signs), _BLOCK))
