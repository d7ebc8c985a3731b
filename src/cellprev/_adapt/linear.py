"""Means over groups of cells, and covariances of low rank."""

import numpy as np
from scipy import sparse

from .._classify import group_sums


def group_means(x: np.ndarray | sparse.csr_array, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the mean of each group's rows, which is zero for a group without any."""
    sizes = np.bincount(groups, minlength=n_groups).clip(1).astype(np.float32)
    return group_sums(x, groups, n_groups) / sizes[:, None]


def mean_squares(x: np.ndarray) -> np.ndarray:
    """Return the mean square of each column."""
    return np.einsum("ij,ij->j", x, x) / len(x)


def unit_rows(x: np.ndarray) -> np.ndarray:
    """Scale each row to a length of one."""
    return x * (1 / (np.sqrt(np.einsum("ij,ij->i", x, x))[:, None] + 1e-9))


def factor_scores(residuals: np.ndarray, n_factors: int) -> np.ndarray:
    """Return the cells' scores on the leading axes of their residuals, such that `residuals.T @ scores` are loadings.

    An axis is shrunk by the variance that noise alone would give it, which is the edge of Marchenko and Pastur's law.
    """
    from sklearn.utils.extmath import randomized_svd

    n_cells, n_genes = residuals.shape
    variance = mean_squares(residuals)
    padded_variance = variance + variance.mean() + 1e-12
    standardised = residuals * (padded_variance * n_cells) ** -0.5
    scores, singular_values, _ = randomized_svd(standardised, n_factors, n_iter=2, random_state=0)
    noise = (1 + np.sqrt(n_genes / n_cells)) ** 2 * (variance / padded_variance).mean()
    signal_share = (1 - noise / (singular_values**2 + 1e-12)).clip(0)
    return (scores * np.sqrt(signal_share / n_cells)).astype(np.float32)


def solve_low_rank(diagonal: np.ndarray, loadings: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve `(diag(diagonal) + loadings @ loadings.T) @ x = right`, by Woodbury's identity."""
    scaled = loadings / diagonal[:, None]
    core = np.eye(loadings.shape[1]) + loadings.T @ scaled
    return right / diagonal[:, None] - scaled @ np.linalg.solve(core, scaled.T @ right)
