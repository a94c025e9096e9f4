"""The paper's 896 px image: grids of brightness stretched into bands, and read back from them.

Grids are (variables, period, cycles), in [-1, 1]. Pixels are (rows, columns, RGB). Variables and cycles count from 1,
pixels from 0, and both ends of a range are inside it.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import eigh
from scipy.ndimage import uniform_filter

from timeomni.arrays import Floats, Pixels

SIDE = 896
MOST_VARIABLES = 7
PATCH = 16  # a forecast's context ends on a multiple of this many pixels
LEVELS_PER_UNIT = 127.5
TRUNCATION_VARIANCE = 1 / 12  # in levels squared
NEIGHBOURHOOD = 9  # frequencies a side, over which a band's power is averaged


def fits(variables: int, period: int, cycles: int) -> bool:
    """The capacity rule: every step gets at least a pixel."""
    return 1 <= variables <= MOST_VARIABLES and 1 <= period <= SIDE // variables and 1 <= cycles <= SIDE


def forecast_fits(variables: int, period: int, context_cycles: int, horizon_cycles: int) -> bool:
    cycles = context_cycles + horizon_cycles
    return fits(variables, period, cycles) and context_cycles <= context_width(context_cycles, cycles)


def context_width(context_cycles: int, cycles: int) -> int:
    return PATCH * max(1, SIDE // PATCH * context_cycles // cycles)


def band_rows(variable: int, variables: int) -> tuple[int, int]:
    height = SIDE // variables
    return (variable - 1) * height, variable * height - 1


def cycle_box(variable: int, variables: int, cycle: int, cycles: int) -> tuple[int, int, int, int]:
    """(x1, y1, x2, y2)"""
    top, bottom = band_rows(variable, variables)
    return (cycle - 1) * SIDE // cycles, top, cycle * SIDE // cycles - 1, bottom


def render(grids: Floats, horizon_cycles: int = 0) -> Pixels:
    """NaN cells are masked in black. With `horizon_cycles`, the grids are a context, and its right is masked too."""
    variables, period, cycles = grids.shape
    if not forecast_fits(variables, period, cycles, horizon_cycles):
        raise ValueError(f"{variables} grids of {period} x {cycles + horizon_cycles} do not fit {SIDE} pixels")
    width = context_width(cycles, cycles + horizon_cycles)
    down, across = _stretch(period, SIDE // variables), _stretch(cycles, width)
    pixels = np.zeros((SIDE, SIDE, 3), np.uint8)
    for index, grid in enumerate(np.nan_to_num(grids, nan=-1.0)):
        levels = down @ ((grid + 1.0) * LEVELS_PER_UNIT) @ across.T
        _band(pixels, index, variables)[:, :width] = levels + 1e-9  # truncates; a whole level survives rounding error
    return pixels


def invert(pixels: Pixels, variables: int, period: int, cycles: int) -> Floats:
    """The grids of a complete image: the least-squares inverse of `render`, damped by as much as the image is noisy.

    What no grid could have drawn measures the noise. Each frequency of the grid is then kept in proportion to how far
    it stands above that noise, so a clean image is inverted all but exactly, and a noisy one is smoothed.
    """
    (down, to_rows), (across, to_columns) = _waves(period, SIDE // variables), _waves(cycles, SIDE)
    # With barely a pixel a step, the stretch all but erases some waves, and restoring those would amplify noise.
    damping = np.outer(np.linalg.norm(to_rows, axis=0), np.linalg.norm(to_columns, axis=0)).clip(min=1)
    grids = np.empty((variables, period, cycles))
    for index in range(variables):
        levels = _band(pixels, index, variables) + 0.5  # truncation took half a level, on average
        mean = levels.mean()
        levels -= mean
        spectrum = down.T @ levels @ across
        unexplained = np.square(levels).sum() - np.square(spectrum).sum()
        noise = max(unexplained / max(levels.size - spectrum.size, 1), TRUNCATION_VARIANCE)
        signal = (uniform_filter(np.square(spectrum), NEIGHBOURHOOD) - noise).clip(min=0)
        grids[index] = to_rows @ (spectrum * signal / (signal + noise * damping)) @ to_columns.T + mean
    return (grids / LEVELS_PER_UNIT - 1).clip(-1, 1)


def _band(pixels: Pixels, index: int, variables: int) -> Pixels:
    """A view of the one channel that a variable is drawn in."""
    top, bottom = band_rows(index + 1, variables)
    return pixels[top : bottom + 1, :, index % 3]


def _stretch(cells: int, pixels: int) -> Floats:
    """Bilinear weights, (pixels, cells), with half-pixel centres and clamped edges."""
    centres = ((np.arange(pixels) + 0.5) * cells / pixels - 0.5).clip(0, cells - 1)
    return (1 - np.abs(centres[:, None] - np.arange(cells))).clip(min=0)


@lru_cache(maxsize=16)
def _waves(cells: int, pixels: int) -> tuple[Floats, Floats]:
    """An orthonormal basis of all that a stretch can draw, smoothest wave first, and the cells that draw each."""
    stretch, differences = _stretch(cells, pixels), np.diff(np.eye(cells), axis=0)
    _, waves = eigh(differences.T @ differences, stretch.T @ stretch)
    return stretch @ waves, waves
