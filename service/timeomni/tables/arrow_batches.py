"""What an Arrow file or stream will take up, batch by batch, which pyarrow does not show before it unpacks them."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

FILE_START = b"ARROW1"
# The places of fields in the tables of Arrow's File.fbs and Message.fbs, and the bytes of its Block and Buffer.
_FOOTER_DICTIONARIES, _FOOTER_BATCHES, _MESSAGE_HEADER, _DICTIONARY_DATA = 2, 3, 2, 1
_BATCH_LENGTH, _BATCH_BUFFERS, _BATCH_COMPRESSION = 0, 2, 3
_BLOCK_BYTES, _BUFFER_BYTES = 24, 16


class _Table(NamedTuple):
    """One table of a FlatBuffer."""

    data: bytes
    at: int

    @classmethod
    def root(cls, data: bytes) -> _Table:
        return cls(data, struct.unpack_from("<I", data)[0])

    def number(self, form: str, at: int) -> int:
        return struct.unpack_from(f"<{form}", self.data, at)[0]

    def field(self, place: int) -> int:
        """Where it is, or 0 if it is absent."""
        index, entry = self.at - self.number("i", self.at), 4 + 2 * place
        offset = self.number("H", index + entry) if entry < self.number("H", index) else 0
        return offset and self.at + offset

    def child(self, place: int) -> _Table:
        return _Table(self.data, self.field(place) + self.number("I", self.field(place)))

    def items(self, place: int, size: int) -> range:
        """Where each struct of a vector is."""
        if not self.field(place):
            return range(0)
        vector = self.child(place).at
        return range(vector + 4, vector + 4 + size * self.number("I", vector), size)


class Batch(NamedTuple):
    is_dictionary: bool
    rows: int
    buffer_bytes: Iterator[int]


def arrow_batches(data: bytes) -> Iterator[Batch]:
    for message in _messages(data):
        if message.type != "schema":
            batch = _Table.root(message.metadata.to_pybytes()).child(_MESSAGE_HEADER)
            batch = batch.child(_DICTIONARY_DATA) if message.type == "dictionary" else batch
            rows = batch.number("Q", at) if (at := batch.field(_BATCH_LENGTH)) else 0
            yield Batch(message.type == "dictionary", rows, _buffer_bytes(batch, message.body))


def _messages(data: bytes) -> Iterator[pa.ipc.Message]:
    if not data.startswith(FILE_START):
        yield from pa.ipc.MessageReader.open_stream(pa.py_buffer(data))
        return
    end = len(data) - len(FILE_START) - 4  # the footer's length stands between it and the closing mark
    footer = _Table.root(data[end - struct.unpack_from("<I", data, end)[0] : end])
    for place in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        for block in footer.items(place, _BLOCK_BYTES):
            yield pa.ipc.read_message(pa.py_buffer(data)[footer.number("q", block) :])


def _buffer_bytes(batch: _Table, body: pa.Buffer) -> Iterator[int]:
    """A packed buffer begins with its unpacked size."""
    for buffer in batch.items(_BATCH_BUFFERS, _BUFFER_BYTES):
        start, size = batch.number("q", buffer), batch.number("q", buffer + 8)
        is_packed = size and batch.field(_BATCH_COMPRESSION)
        yield max(size, struct.unpack_from("<q", body, start)[0]) if is_packed else size
