"""From expression to principal components that depend on the reference alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np
from scipy import sparse

from .normalise import normalised, unsigned

TARGET_SUM = 1e4
PROJECTION_CELLS = 8000  # more would hardly change the components
N_COMPONENTS = 50
N_VARIABLE, N_MARKERS = 2000, 1000


class Projector(NamedTuple):
    """A projection fitted to the columns of one matrix."""

    columns: np.ndarray
    counted: np.ndarray
    target: float
    loadings: np.ndarray
    offset: np.ndarray
    lost: float  # the share of the features' variance that went with the missing genes

    def __call__(self, block: sparse.csr_array) -> np.ndarray:
        """Return the features of unlogged cells, `(n_cells, n_features)`."""
        picked = normalised(block, self.columns, self.counted, len(self.loadings), self.target)
        features = np.tile(-self.offset, (block.shape[0], 1))
        _accumulate(picked.indptr, unsigned(picked.indices), np.log(1 + picked.data), self.loadings, features)
        return features


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _accumulate(indptr: np.ndarray, genes: np.ndarray, x: np.ndarray, loadings: np.ndarray, out: np.ndarray) -> None:
    """Add a sparse product to `out`. Taking four genes at a time makes it several times as fast as SciPy's."""
    for cell in range(len(out)):
        start, stop = indptr[cell], indptr[cell + 1]
        rest = stop - (stop - start) % 4
        for i in range(start, rest, 4):
            a, b, c, d = genes[i], genes[i + 1], genes[i + 2], genes[i + 3]
            u, v, w, z = x[i], x[i + 1], x[i + 2], x[i + 3]
            for k in range(out.shape[1]):
                out[cell, k] += u * loadings[a, k] + v * loadings[b, k] + w * loadings[c, k] + z * loadings[d, k]
        for i in range(rest, stop):
            for k in range(out.shape[1]):
                out[cell, k] += x[i] * loadings[genes[i], k]


@dataclass(frozen=True)
class Projection:
    """Principal components of log-normalised genes, and a factor model of those genes for when some are missing."""

    target: float  # each cell's total before the logarithm
    shares: np.ndarray  # of that total, for every gene of the reference
    selected: np.ndarray  # the genes that the components use
    means: np.ndarray
    loadings: np.ndarray  # (n_selected, n_features)
    factors: np.ndarray  # how each gene follows the features, once those are whitened
    noise: np.ndarray  # each gene's variance beyond that

    def __post_init__(self) -> None:
        if len(self.loadings) != len(self.selected):  # compiled code trusts this, and the arrays may come from a file
            raise ValueError("The projection's arrays do not fit together.")

    def onto(self, genes: np.ndarray) -> Projector:
        """Adapt to a matrix whose columns hold `genes`, with -1 for those that the reference lacks.

        Missing genes take the values that the factor model expects from the others, which keeps the map linear.
        """
        place = np.full(len(self.shares) + 1, -1)
        place[self.selected] = np.arange(len(self.selected))
        here, loadings, lost = np.isin(self.selected, genes), self.loadings, 0.0
        if not here.all():
            weighted = self.factors * (here / self.noise)[:, None]
            doubt = np.linalg.inv(np.eye(weighted.shape[1]) + weighted.T @ self.factors)
            gone = self.factors[~here].T @ self.loadings[~here]
            loadings = (self.loadings * here[:, None] + weighted @ doubt @ gone).astype(np.float32)
            unexplained = (doubt @ gone * gone).sum() + self.noise[~here] @ (self.loadings[~here] ** 2).sum(1)
            lost = min(1.0, float(unexplained / ((self.factors.T @ self.loadings) ** 2).sum()))
        target = self.target * self.shares[np.unique(genes[genes >= 0])].sum() / self.shares.sum()
        return Projector(place[genes], genes >= 0, target, np.ascontiguousarray(loadings), self.means @ loadings, lost)


def _moments(x: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    values, genes = x.data.astype(float), x.indices.astype(np.intp)
    mean, square = (np.bincount(genes, power, x.shape[1]) / x.shape[0] for power in (values, values**2))
    return mean, (square - mean**2).clip(0)


def _variable_genes(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Rank genes by their dispersion among genes of like mean, as Seurat does."""
    genes = np.flatnonzero(variance > 0)
    level, dispersion = np.log1p(mean[genes]), np.log(variance[genes] / mean[genes])
    bins = np.digitize(level, np.linspace(level.min(), level.max(), 21)[1:-1])
    sizes = np.maximum(np.bincount(bins), 1)
    excess = dispersion - (np.bincount(bins, dispersion) / sizes)[bins]
    spread = np.sqrt(np.bincount(bins, excess**2) / sizes)[bins]
    score = np.divide(excess, spread, out=np.ones(len(genes)), where=spread > 1e-9)
    return genes[np.lexsort((mean[genes], -score))[:N_VARIABLE]]


def _marker_genes(logs: sparse.csr_array, labels: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Take each type's best markers in turn."""
    genes, sizes = np.flatnonzero(variance > 0), np.bincount(labels)
    sums = sparse.csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels))))) @ logs
    score = (sums.toarray() / sizes[:, None] - mean)[:, genes] / np.sqrt(variance[genes] + 0.1 * variance[genes].mean())
    return genes[np.lexsort((mean[genes], (-score).argsort(1).argsort(1).min(0)))[:N_MARKERS]]


def _components(x: np.ndarray | sparse.csr_array, seed: int) -> np.ndarray:
    """Return the leading principal axes, `(n_genes, n_components)`."""
    from sklearn.decomposition import PCA

    size = min(N_COMPONENTS, min(x.shape) - 1)
    if size < N_COMPONENTS:
        return PCA(size + 1).fit(x.toarray() if isinstance(x, sparse.csr_array) else x).components_.T
    solver = "arpack" if sparse.issparse(x) else "randomized"
    return PCA(size, svd_solver=solver, iterated_power=4, random_state=seed).fit(x).components_.T


def fit_projection(cells: sparse.csr_array, labels: np.ndarray, target: float, views: str, seed: int) -> Projection:
    """Fit to cells that are scaled to a total of `target`, but not logged.

    `views` is `"all"` for 50 components of all genes, `"variable"` for 50 of the variable genes, or `"both"` for
    those and 50 more of the types' marker genes.
    """
    logs = sparse.csr_array((np.log1p(cells.data), cells.indices, cells.indptr), shape=cells.shape)
    (shares, spread), (mean, variance) = _moments(cells), _moments(logs)
    if (variance > 1e-9).sum() < 2:
        raise ValueError("The labelled cells do not differ in their expression. Is the matrix empty?")
    chosen = [np.flatnonzero(variance > 0) if views == "all" else _variable_genes(shares, spread)]
    weights = [np.ones(len(chosen[0]))]
    if views == "both":
        chosen.append(_marker_genes(logs, labels, mean, variance))
        weights.append(1 / (variance[chosen[1]] ** 0.5 + (variance[chosen[1]] ** 0.5).mean()))
    selected = np.unique(np.concatenate(chosen))
    logs = logs[:, selected] if views == "all" else logs[:, selected].toarray()

    blocks = []
    for genes, weight in zip(chosen, weights, strict=True):
        columns = np.searchsorted(selected, genes)
        axes = _components(logs if views == "all" else logs[:, columns] * weight.astype(np.float32), seed)
        block = np.zeros((len(selected), axes.shape[1]), np.float32)
        block[columns] = axes * weight[:, None]
        blocks.append(block / np.sqrt((logs @ block).var(0).mean()))  # so that the views weigh the same
    loadings = np.hstack(blocks)

    features = logs @ loadings
    left, values, _ = np.linalg.svd(features - features.mean(0), full_matrices=False)
    factors = logs.T @ left[:, values > 1e-3 * values[0]] / len(features) ** 0.5
    noise = np.maximum(
        variance[selected] - (factors**2).sum(1), 0.05 * variance[selected] + 0.01 * variance[selected].mean()
    )
    return Projection(target, shares, selected, mean[selected].astype(np.float32), loadings, factors, noise)
