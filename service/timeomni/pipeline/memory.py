"""Keeping freed memory between batches, and giving it back after large requests, which would else double the peak."""

import asyncio
import atexit
import ctypes
import gc
import platform

EVERY_S = 2.0
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def settle_in() -> None:
    """Once a process has loaded what it keeps."""
    gc.freeze()  # or each full collection walks all that was imported, and stalls a request
    atexit.register(gc.unfreeze)  # or Triton, which comes with torch for CUDA, prints what is left as leaks
    if _glibc:  # by default, each batch's arrays are fresh pages, and the faults cost a tenth of its time
        _glibc.mallopt(M_MMAP_THRESHOLD, 16 << 20)
        _glibc.mallopt(M_TRIM_THRESHOLD, 64 << 20)


def trim() -> None:
    """Arrays do not prompt Python's collector, and glibc keeps what each thread has freed for that thread alone."""
    gc.collect()
    if _glibc:
        _glibc.malloc_trim(0)


async def keep_trimming() -> None:
    settle_in()
    while True:
        await asyncio.sleep(EVERY_S)
        await asyncio.to_thread(trim)
