"""The sheets of an xlsx, xlsb, xls or ods workbook, each as CSV.

calamine takes room for the whole rectangle that a sheet's cells span, and aborts its process where that is too much.
So it runs in a process of its own, `sheets.py`, whose memory is capped.
"""

import json
import subprocess
import sys
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from timeomni.errors import InvalidInput, Malformed, TooLarge
from timeomni.tables.cells import quoted
from timeomni.tables.table import TableLimits

_PYTHON_BYTES = 96 << 20  # that the process takes before any cell
_LEAST_BYTES, _MOST_BYTES = 96 << 20, 4 << 30  # of cells, whatever the limits are
_BYTES_A_VALUE = 80  # that calamine takes: once in a list that grows by doubling, and once in the rectangle


class Sheet(NamedTuple):
    name: str
    all_names: list[str]
    content: bytes


def check_values(values: int, limits: TableLimits) -> None:
    """Refuses a sheet that the process would run out of memory on, but only after seconds."""
    if limits.bytes < _MOST_BYTES and values > (most := _room(limits) // _BYTES_A_VALUE):
        raise TooLarge(f"A sheet holds more than the limit of {most:,} values. Split it, or save it as CSV.")


def _room(limits: TableLimits) -> int:
    """For cells. By default it holds a sheet with as many values as a request may have points."""
    return _LEAST_BYTES + int(min(1.5 * limits.bytes, _MOST_BYTES))


def sheets_of(data: bytes, wanted: str | None, limits: TableLimits) -> Generator[Sheet]:
    """The wanted sheet, or each visible one in turn."""
    most = {"bytes": limits.bytes, "cells": limits.cells, "columns": limits.columns}
    orders = {"sheet": wanted, "memory": _PYTHON_BYTES + 2 * len(data) + _room(limits), "limits": most}
    command = [sys.executable, "-P", str(Path(__file__).with_name("sheets.py"))]  # -P, or `numbers` would be ours
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        assert child.stdin and child.stdout
        try:
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.writelines([json.dumps(orders).encode(), b"\n", data])
            while line := child.stdout.readline():
                match json.loads(line):
                    case {"sheet": name, "among": names, "bytes": size}:
                        if len(content := child.stdout.read(size)) == size:
                            yield Sheet(name, names, content)
                    case {"absent": names}:
                        raise InvalidInput(f"`sheet`: there is no sheet {str(wanted)[:60]!r} among {quoted(names)}.")
                    case {"too_large": sizes}:
                        limits.check(**sizes)
                    case {"unreadable": reason}:
                        advice = "Save it again, with no password and no stray cell far from the data."
                        raise Malformed(f"The file cannot be read as a workbook: {reason}. {advice}")
            if child.wait():
                raise TooLarge(
                    "A sheet takes more memory or time than the limits allow. Clear any stray cell far from the data, "
                    "or save the sheet as CSV."
                )
        finally:
            child.kill()
