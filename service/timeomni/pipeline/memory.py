"""Giving memory back after large requests. Left alone, a few in a row double the process's peak."""

import asyncio
import ctypes
import gc
import platform

EVERY_S = 2.0


async def keep_trimming() -> None:
    """Arrays do not prompt Python's collector, and glibc keeps what each thread has freed for that thread alone."""
    if platform.libc_ver()[0] != "glibc":
        return
    trim = ctypes.CDLL(None).malloc_trim
    while True:
        await asyncio.sleep(EVERY_S)
        gc.collect()
        await asyncio.to_thread(trim, 0)
