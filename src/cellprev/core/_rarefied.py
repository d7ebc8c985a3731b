"""Logarithms of counts whose mean does not depend on how many cells a sample has.

A count is thinned to a common depth, and the harmonic number 1 + 1/2 + ... of what is left is averaged over all
thinnings. For a Poisson count that is thinned to the mean x, this has the mean Ein(x) = γ + log(x) + E1(x), which is
the logarithm from a few cells on, and x itself near zero.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

DEPTH = 0.3  # of a shallow sample. Thinning that far costs little, and keeps single cells from ruling a logarithm
NODES, NODE_WEIGHTS = np.polynomial.legendre.leggauss(16)
MEANS = np.geomspace(1e-6, 30, 600)
EIN = np.euler_gamma + np.log(MEANS) + special.exp1(MEANS)


def harmonic(counts: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return the mean harmonic number when each cell is `kept` by chance. It is linear between whole counts.

    A sample that is too shallow to thin has `kept` over one, and is raised by its logarithm if it has a cell.
    """
    whole = np.floor(counts)
    chance = np.minimum(kept, 1)
    # The mean is the integral of (1 - (1 - v) ** count) / v up to the chance, so what lies above that is taken off.
    points = chance[..., None] ** ((1 - NODES) / 2)
    missed = (1 - points) ** whole[..., None] @ NODE_WEIGHTS / 2
    at_whole = special.digamma(whole + 1) + np.euler_gamma + np.log(chance) * (1 - missed)
    next_step = (1 - (1 - chance) ** (whole + 1)) / (whole + 1)
    return at_whole + (counts - whole) * next_step + np.log(kept / chance) * counts.clip(0, 1)


def thinned_mean(level: np.ndarray) -> np.ndarray:
    """Return the Poisson mean at which the harmonic number has this mean."""
    large = np.exp(level.clip(max=100) - np.euler_gamma)
    return np.where(level > EIN[-1], large, np.exp(np.interp(level, EIN, np.log(MEANS))))


class Rarefied(NamedTuple):
    """Counts as logs of their rates. Each array has a row for each type."""

    logs: np.ndarray  # around the type's level, and scaled so that a small change is one in the log of its rate
    noise: np.ndarray  # the variance of each from counting cells, were every sample typical
    response: np.ndarray  # how far each harmonic number follows the log of the rate, from 0 to 1
    exposures: np.ndarray
    level: np.ndarray  # the mean harmonic number
    slope: np.ndarray  # the mean response
    depth: np.ndarray  # the exposure that all were thinned to

    def rate(self, logs: np.ndarray) -> np.ndarray:
        """Turn a mean of each type's `logs` into its typical rate."""
        return thinned_mean(self.level + self.slope * logs) / self.depth

    @property
    def curvature(self) -> np.ndarray:
        """What a unit of variance between samples adds to the mean of `logs`: a half for a rare type, else nothing."""
        return 0.5 / special.exprel(thinned_mean(self.level).clip(max=100))


def rarefied(counts: np.ndarray, exposures: np.ndarray, weights: np.ndarray) -> Rarefied:
    """Take logs of `counts / exposures`, `(n_types, n_samples)`, for an estimate with these `weights`."""
    says = np.abs(weights) / np.abs(weights).sum()
    sides = [side & (says > 1e-9) for side in (weights > 0, weights < 0)]
    depth = DEPTH * np.min([np.quantile(exposures[:, side], 0.25, axis=1) for side in sides if side.any()], axis=0)
    kept = depth[:, None] / exposures
    values = harmonic(counts, kept)
    level = values @ says
    chance = np.minimum(kept, 1)
    response = np.where(counts < 1, chance * counts, 1 - (1 - chance) ** counts.clip(1))
    one_cell = chance @ says**2  # what one cell among all these samples would add
    slope = np.maximum(response @ says, one_cell)
    typical = np.maximum(thinned_mean(level), one_cell)
    noise = kept * (np.expm1(-typical) ** 2 / typical / slope**2)[:, None]
    logs = (values - level[:, None]) / slope[:, None]
    return Rarefied(logs, noise, response, exposures, level, slope, depth)
