"""Choose the genes that the features are made of."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._compiling import compiled
from .normalise import unsigned
from .sums import group_sums

N_VARIABLE = 2000
N_MARKERS = 1000
N_BINS = 20  # of mean expression, within which dispersions are compared


class Moments(NamedTuple):
    """Of each gene, over the cells."""

    mean: np.ndarray
    variance: np.ndarray


def gene_moments(x: sparse.csr_array) -> Moments:
    """Return each column's mean and variance."""
    n_cells, n_genes = x.shape
    sums = np.zeros((n_genes, 2))
    _add_powers(unsigned(x.indices), x.data, sums)
    mean, mean_square = sums.T / n_cells
    return Moments(mean, (mean_square - mean**2).clip(0))


@compiled()
def _add_powers(genes: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for entry in range(len(genes)):
        value = np.float64(values[entry])
        sums[genes[entry], 0] += value
        sums[genes[entry], 1] += value * value


def variable_genes(unlogged: Moments) -> np.ndarray:
    """Rank genes by their dispersion among genes of like mean, as Seurat does."""
    # scanpy chooses nearly the same genes, but importing and calling it adds about a second to fitting a reference.
    genes = np.flatnonzero(unlogged.variance > 0)
    mean = unlogged.mean[genes]
    log_mean = np.log1p(mean)
    dispersion = np.log(unlogged.variance[genes] / mean)
    edges = np.linspace(log_mean.min(), log_mean.max(), N_BINS + 1)
    bins = np.digitize(log_mean, edges[1:-1])
    bin_sizes = np.maximum(np.bincount(bins), 1)
    excess = dispersion - (np.bincount(bins, dispersion) / bin_sizes)[bins]
    bin_sd = np.sqrt(np.bincount(bins, excess**2) / bin_sizes)[bins]
    z_score = np.divide(excess, bin_sd, out=np.ones(len(genes)), where=bin_sd > 1e-9)
    return genes[np.lexsort((mean, -z_score))[:N_VARIABLE]]


def marker_genes(logs: sparse.csr_array, labels: np.ndarray, logged: Moments) -> np.ndarray:
    """Take each type's best markers in turn."""
    genes = np.flatnonzero(logged.variance > 0)
    type_means = group_sums(logs, labels, labels.max() + 1) / np.bincount(labels)[:, None]
    variance = logged.variance[genes]
    score = (type_means - logged.mean)[:, genes] / np.sqrt(variance + 0.1 * variance.mean())
    best_rank = np.full(len(genes), len(genes))
    for order in (-score).argsort(1):
        best_rank[order] = np.minimum(best_rank[order], np.arange(len(genes)))
    return genes[np.lexsort((logged.mean[genes], best_rank))[:N_MARKERS]]
