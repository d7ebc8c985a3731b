"""From expression to principal components that depend on the reference alone."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from .._compiling import aligned_zeros, compiled, padded
from .gene_selection import gene_moments, marker_genes, variable_genes
from .normalise import Tally, logged, normalised, unsigned

TARGET_SUM = 1e4
PROJECTION_CELLS = 8000  # more would hardly change the components
N_COMPONENTS = 50

GeneSets = Literal["all", "variable", "variable and markers"]


class Projector(NamedTuple):
    """A projection fitted to the columns of one matrix."""

    columns: np.ndarray  # each one's row of the loadings, or -1
    counted: np.ndarray  # marks those that count toward a cell's total
    target_sum: float
    loadings: np.ndarray
    offset: np.ndarray
    lost_variance: float  # the share of the features' variance that went with the missing genes

    def __call__(self, block: sparse.csr_array, tally: Tally | None = None) -> np.ndarray:
        """Return the features of unlogged cells, `(n_cells, n_features)`, and add their genes to `tally`."""
        picked = normalised(block, self.columns, self.counted, len(self.loadings), self.target_sum, tally)
        return sparse_product(logged(picked), self.loadings) - self.offset


def sparse_product(x: sparse.csr_array, loadings: np.ndarray) -> np.ndarray:
    """Return `x @ loadings`, in single precision."""
    product = aligned_zeros(x.shape[0], loadings.shape[1], np.float32)
    _accumulate(x.indptr, unsigned(x.indices), x.data, padded(loadings), product)
    return product[:, : loadings.shape[1]]


@compiled(fastmath={"contract"})
def _accumulate(indptr: np.ndarray, genes: np.ndarray, x: np.ndarray, loadings: np.ndarray, out: np.ndarray) -> None:
    """Add a sparse product to `out`. Taking four genes at a time makes it several times as fast as SciPy's."""
    for cell in range(len(out)):
        start = indptr[cell]
        stop = indptr[cell + 1]
        rest = stop - (stop - start) % 4
        for i in range(start, rest, 4):
            a = genes[i]
            b = genes[i + 1]
            c = genes[i + 2]
            d = genes[i + 3]
            u = x[i]
            v = x[i + 1]
            w = x[i + 2]
            z = x[i + 3]
            for k in range(out.shape[1]):
                out[cell, k] += u * loadings[a, k] + v * loadings[b, k] + w * loadings[c, k] + z * loadings[d, k]
        for i in range(rest, stop):
            for k in range(out.shape[1]):
                out[cell, k] += x[i] * loadings[genes[i], k]


@dataclass(frozen=True)
class Projection:
    """Principal components of log-normalised genes, and a factor model of those genes for when some are missing."""

    target_sum: float  # each cell's total before the logarithm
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
        is_measured = np.isin(self.selected, genes)
        loadings, lost_variance = self._imputing_loadings(is_measured)
        measured_share = self.shares[np.unique(genes[genes >= 0])].sum()
        return Projector(
            columns=place[genes],
            counted=genes >= 0,
            target_sum=self.target_sum * measured_share / self.shares.sum(),
            loadings=np.ascontiguousarray(loadings),
            offset=self.means @ loadings,
            lost_variance=lost_variance,
        )

    def _imputing_loadings(self, is_measured: np.ndarray) -> tuple[np.ndarray, float]:
        """Return loadings that use the measured genes alone, and the share of the features' variance that is lost."""
        if is_measured.all():
            return self.loadings, 0.0
        is_missing = ~is_measured
        weighted_factors = self.factors * (is_measured / self.noise)[:, None]
        posterior_cov = np.linalg.inv(np.eye(self.factors.shape[1]) + weighted_factors.T @ self.factors)
        through_missing = self.factors[is_missing].T @ self.loadings[is_missing]  # from factors to features
        loadings = self.loadings * is_measured[:, None] + weighted_factors @ posterior_cov @ through_missing
        factor_variance = (posterior_cov @ through_missing * through_missing).sum()
        noise_variance = self.noise[is_missing] @ (self.loadings[is_missing] ** 2).sum(1)
        total_variance = ((self.factors.T @ self.loadings) ** 2).sum()
        return loadings.astype(np.float32), min(1.0, float((factor_variance + noise_variance) / total_variance))


def _components(x: np.ndarray | sparse.csr_array, seed: int) -> np.ndarray:
    """Return the leading principal axes, `(n_genes, n_components)`. A dense `x` is centred in place."""
    from sklearn.utils.extmath import randomized_svd, svd_flip

    size = min(N_COMPONENTS, min(x.shape) - 1)
    if isinstance(x, sparse.csr_array):
        if size == N_COMPONENTS:
            from sklearn.decomposition import PCA

            return PCA(size, svd_solver="arpack", random_state=seed).fit(x).components_.T
        x = x.toarray()
    x -= x.mean(0)
    if size < N_COMPONENTS:
        axes = np.linalg.svd(x, full_matrices=False).Vh
    else:
        axes = randomized_svd(x, size, n_iter=4, flip_sign=False, random_state=seed)[2]
    return svd_flip(None, axes, u_based_decision=False)[1].T


def _weighted(logs: np.ndarray, columns: np.ndarray, weight: np.ndarray) -> np.ndarray:
    chosen = logs.take(columns, axis=1)
    chosen *= weight.astype(np.float32)
    return chosen


def fit_projection(
    cells: sparse.csr_array, labels: np.ndarray, target_sum: float, gene_sets: GeneSets, seed: int
) -> Projection:
    """Fit 50 components of each of the `gene_sets`, to cells that are scaled to `target_sum` but not logged."""
    logs = logged(cells)
    unlogged = gene_moments(cells)
    moments = gene_moments(logs)
    if (moments.variance > 1e-9).sum() < 2:
        raise ValueError("The labelled cells do not differ in their expression. Is the matrix empty?")
    use_all = gene_sets == "all"
    chosen = [np.flatnonzero(moments.variance > 0) if use_all else variable_genes(unlogged)]
    weights = [np.ones(len(chosen[0]))]
    if gene_sets == "variable and markers":
        markers = marker_genes(logs, labels, moments)
        marker_sd = moments.variance[markers] ** 0.5
        chosen.append(markers)
        weights.append(1 / (marker_sd + marker_sd.mean()))
    selected = np.unique(np.concatenate(chosen))
    logs = logs[:, selected] if use_all else logs[:, selected].toarray()

    blocks = []
    for genes, weight in zip(chosen, weights, strict=True):
        columns = np.searchsorted(selected, genes)
        axes = _components(logs if use_all else _weighted(logs, columns, weight), seed)
        block = np.zeros((len(selected), axes.shape[1]), np.float32)
        block[columns] = axes * weight[:, None]
        blocks.append(block / np.sqrt((logs @ block).var(0).mean()))  # so that the sets weigh the same
    loadings = np.hstack(blocks)

    features = logs @ loadings
    svd = np.linalg.svd(features - features.mean(0), full_matrices=False)
    whitened = svd.U[:, 1e-3 * svd.S[0] < svd.S]
    factors = logs.T @ whitened / len(features) ** 0.5
    variance = moments.variance[selected]
    noise = np.maximum(variance - (factors**2).sum(1), 0.05 * variance + 0.01 * variance.mean())
    means = moments.mean[selected].astype(np.float32)
    return Projection(target_sum, unlogged.mean, selected, means, loadings, factors, noise)
