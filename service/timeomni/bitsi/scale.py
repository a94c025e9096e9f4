"""Robust Fidelity Normalisation: one variable's values to sigmas, sigmas to brightness, and back."""

from dataclasses import dataclass

import numpy as np

from timeomni.arrays import MAD_PER_SIGMA, Floats, median, variance

SIGMAS_PER_UNIT = 4.0
BRIGHTEST = 0.9999  # the inverse stops here, near 20 sigma


@dataclass(frozen=True, slots=True)
class Scale:
    centre: float
    sigma: float  # 0 for a constant

    @classmethod
    def of(cls, values: Floats) -> Scale:
        """Fit to the observed values, in float64."""
        observed = values[~np.isnan(values)].astype(np.float64, copy=False)
        centre = median(observed)
        distances = np.abs(observed - centre)
        reach = float(distances.max())
        if not reach:
            return cls(centre, 0.0)
        # Dividing first keeps the squares inside float64, whatever the user's units.
        std = variance((observed - centre) / reach) ** 0.5 * reach
        return cls(centre, median(distances) / MAD_PER_SIGMA / 2 + std / 2)

    def normalise(self, values: Floats) -> Floats:
        return (values - self.centre) / (self.sigma or 1.0)

    def restore(self, sigmas: Floats) -> Floats:
        return sigmas.astype(np.float64) * self.sigma + self.centre


def squash(sigmas: Floats) -> Floats:
    """Sigmas to brightness, in (-1, 1)."""
    return np.tanh(sigmas / SIGMAS_PER_UNIT)


def unsquash(brightness: Floats) -> Floats:
    sigmas: Floats = np.arctanh(np.clip(brightness, -BRIGHTEST, BRIGHTEST)) * SIGMAS_PER_UNIT
    return sigmas
