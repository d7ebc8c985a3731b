"""Choose the genes that the features are made of."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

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
    values = x.data.astype(float)
    genes = x.indices.astype(np.intp)
    mean = np.bincount(genes, values, n_genes) / n_cells
    mean_square = np.bincount(genes, values**2, n_genes) / n_cells
    return Moments(mean, (mean_square - mean**2).clip(0))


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
    one_hot = sparse.csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))
    type_means = (one_hot @ logs).toarray() / np.bincount(labels)[:, None]
    variance = logged.variance[genes]
    score = (type_means - logged.mean)[:, genes] / np.sqrt(variance + 0.1 * variance.mean())
    rank_in_type = (-score).argsort(1).argsort(1)
    return genes[np.lexsort((logged.mean[genes], rank_in_type.min(0)))[:N_MARKERS]]
