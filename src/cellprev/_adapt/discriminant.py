"""A linear discriminant from the types' profiles, fitted together with the platform's effect on each gene.

A cell is its marker genes' logs, scaled to a length of one. It is scored by its angle to each type after whitening, so
that a shallow cell counts as a faint copy of its type and not as another.
"""

from typing import NamedTuple

import numpy as np

from .linear import factor_scores, group_means, mean_squares, solve_low_rank
from .profiles import N_FACTORS, Profiles

N_ROUNDS = 4
# Prior standard deviations of a gene's change from one study to another. The last two are shares of its level.
FACTOR_SD = 0.5  # a factor that all types share, as from capture or gene length
OFFSET_SD = 0.3  # an offset that they share, as from ambient RNA or a stimulus
OWN_SD = 0.3  # what is left for each type
RIDGE = 2.0  # of the genes' mean variance, added to each one's
CONTRAST_NOISE = 0.5  # of a gene's variance between types, added likewise, so that no one marker decides


def _discriminant(
    means: np.ndarray, variance: np.ndarray, unreliability: np.ndarray, factors: np.ndarray
) -> np.ndarray:
    noise = variance + RIDGE * variance.mean() + CONTRAST_NOISE * means.var(0) + unreliability
    weights = solve_low_rank(noise, factors, means.T)
    return (weights / np.sqrt((means.T * weights).sum(0) + 1e-12)).astype(np.float32)


def log_likelihoods(lengths: np.ndarray) -> np.ndarray:
    """Turn the cells' whitened lengths along each type into log-likelihoods, each at the best amplitude."""
    return lengths.clip(0) ** 2 / 2


class _PlatformFit(NamedTuple):
    means: np.ndarray
    unreliability: np.ndarray  # the variance of what the fit leaves of each gene's change


def _fit_platform(expected: np.ndarray, observed: np.ndarray, sizes: np.ndarray, variance: np.ndarray) -> _PlatformFit:
    """Regress each gene's observed means on the expected ones, over the types.

    Types weigh by how well their means are known and not by their shares, so a change in composition is not taken
    for one of platform. The fit carries over to the types that the query seems to lack.
    """
    floor = 0.1 * variance.mean()
    level = np.sqrt((expected**2).max(0) + floor)
    precision = sizes[:, None] / (sizes[:, None] * (OWN_SD * level) ** 2 + variance + floor)
    design = np.stack([expected, np.ones_like(expected)], axis=-1)
    prior_precision = np.stack([np.full(len(level), FACTOR_SD), OFFSET_SD * level], axis=-1) ** -2
    information = np.einsum("tg,tgi,tgj->gij", precision, design, design) + prior_precision[..., None] * np.eye(2)
    scores = np.einsum("tg,tgi->gi", precision * (observed - expected), design)
    coefficients = np.linalg.solve(information, scores[..., None])[..., 0]
    means = expected + (design * coefficients).sum(-1)
    return _PlatformFit(means.astype(np.float32), np.average((observed - means) ** 2, axis=0, weights=precision))


class MarkerModel(NamedTuple):
    """The reference's cells, on its markers and scaled to a length of one."""

    means: np.ndarray
    variance: np.ndarray
    factors: np.ndarray

    @classmethod
    def from_profiles(cls, profiles: Profiles, markers: np.ndarray) -> MarkerModel:
        log_means = profiles.log_means[:, markers]
        log_variances = profiles.log_variances[:, markers]
        cell_lengths = np.sqrt((log_means**2 + log_variances).sum(1, keepdims=True)) + 1e-9
        return cls(
            means=log_means / cell_lengths,
            variance=np.average(log_variances / cell_lengths**2, axis=0, weights=profiles.sizes) + 1e-12,
            factors=profiles.factors[markers] / np.average(cell_lengths[:, 0], weights=profiles.sizes),
        )

    def weights(self) -> np.ndarray:
        """Return the markers' weights, `(n_markers, n_profiles)`, which give a cell's length along each type."""
        return _discriminant(self.means, self.variance, np.zeros(len(self.variance)), self.factors)

    def adapted_weights(self, cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the weights for a query's cells, alternating between the platform's effect and their `labels`."""
        n_types = len(self.means)
        for _ in range(N_ROUNDS):
            observed = group_means(cells, labels, n_types)
            variance = (mean_squares(cells - observed[labels]) + self.variance) / 2
            platform = _fit_platform(self.means, observed, np.bincount(labels, minlength=n_types), variance)
            residuals = cells - platform.means[labels]
            factors = np.c_[self.factors, residuals.T @ factor_scores(residuals, N_FACTORS)]
            weights = _discriminant(platform.means, variance, platform.unreliability, factors)
            labels = (cells @ weights).argmax(1)
        return weights
