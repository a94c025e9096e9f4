"""The client compresses a body of over 1 MiB."""

import asyncio
from collections.abc import AsyncGenerator
from compression import zstd

from fastapi import Request

from timeomni.errors import Malformed
from timeomni.settings import MIB

WINDOW_LOG = 23  # 8 MiB, the most that RFC 9659 lets an HTTP body ask of a decoder


class Decompressing(Request):
    """Its stream is the plain body, a little at a time, so whoever reads it applies the limits to the true size."""

    async def stream(self) -> AsyncGenerator[bytes]:
        decoder = zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: WINDOW_LOG})
        try:
            async for packed in super().stream():
                while packed or not (decoder.needs_input or decoder.eof):
                    if plain := decoder.decompress(packed, MIB):
                        yield plain
                    packed = b""
                    await asyncio.sleep(0)
            if not decoder.eof or decoder.unused_data:
                raise EOFError
        except zstd.ZstdError, EOFError:
            raise Malformed("The body is not one whole zstd frame with a window of at most 8 MiB.") from None


def decoded(request: Request) -> Request:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "zstd"):
        raise Malformed(f"Content-Encoding: {encoding[:40]!r} is not supported. Use zstd, or none.")
    return Decompressing(request.scope, request.receive) if encoding == "zstd" else request
