"""A query's own structure: its principal components and clusters, and how well some type matches each cluster."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import median_filter
from scipy.special import expit

from .._classify import gene_moments
from .linear import group_means, unit_rows
from .mismatch import marker_mismatch
from .profiles import Profiles

N_VARIABLE = 1000
N_COMPONENTS = 30
CELLS_PER_COMPONENT = 10
MAX_CLUSTERS = 40
N_NEIGHBOURS = 10
DIFFUSION_STEPS = 3  # over which a cluster's mismatch is averaged with those of the clusters that it touches
# A logistic curve from relative mismatch to the chance of a new type, set by hiding lineages from real references.
NOVEL_MISMATCH = 0.44
NOVEL_WIDTH = 0.04
MIN_NOVEL_CELLS = 10  # the mean of fewer is too noisy to judge
PLAUSIBLE_MISMATCH = 0.25  # beyond a cluster's best
DONOR_STEPS = 2  # a new donor may be as far from a type as two of the reference's donors in a row


class Survey(NamedTuple):
    """Some cells of one batch, on the genes that it shares with the reference."""

    profiles: Profiles
    genes: np.ndarray  # the markers and the batch's own variable genes
    is_marker: np.ndarray
    logs: np.ndarray  # of those genes, (n_cells, n_genes)
    axes: np.ndarray  # the embedding is `unit_rows(logs) @ axes - offset`
    offset: np.ndarray
    embedding: np.ndarray
    clusters: np.ndarray
    mismatch: np.ndarray  # (n_clusters, n_profiles)
    novelty: np.ndarray  # each cluster's chance of being of no type of the reference

    @property
    def is_novel(self) -> np.ndarray:
        """Marks the clusters that are more likely new than not."""
        return self.novelty > 0.5

    @property
    def is_plausible(self) -> np.ndarray:
        """Marks the types that each cluster's markers allow, `(n_clusters, n_profiles)`."""
        return _beyond_donors(self.mismatch, self.profiles) <= self.mismatch.min(1, keepdims=True) + PLAUSIBLE_MISMATCH


def survey_batch(x: sparse.csr_array, profiles: Profiles, seed: int) -> Survey:
    """Cluster cells that have the genes and the scale of `profiles`, and match the clusters to the types."""
    from sklearn.cluster import KMeans
    from sklearn.utils.extmath import randomized_svd

    n_cells = x.shape[0]
    all_logs = sparse.csr_array((np.log1p(x.data), x.indices, x.indptr), shape=x.shape)
    markers = profiles.markers()
    genes = np.union1d(markers, _variable_genes(all_logs))
    logs = all_logs[:, genes].toarray()

    scaled = unit_rows(logs)
    centre = scaled.mean(0)
    variance = scaled.var(0)
    weights = 1 / np.sqrt(variance + variance.mean() + 1e-12)
    scaled -= centre
    scaled *= weights
    n_components = int(np.clip(n_cells // CELLS_PER_COMPONENT, 1, min(N_COMPONENTS, len(genes))))
    components = randomized_svd(scaled, n_components, n_iter=3, random_state=seed)[2].T
    embedding = scaled @ components

    n_distinct = len(np.unique(embedding[:, 0]))
    n_clusters = int(np.clip(np.sqrt(n_cells) / 2, 1, min(MAX_CLUSTERS, n_distinct)))
    clusters = KMeans(n_clusters, n_init=1, random_state=seed).fit_predict(embedding)
    clusters = np.unique(clusters, return_inverse=True)[1]
    sizes = np.bincount(clusters)
    mismatch = marker_mismatch(profiles.means, group_means(x, clusters, len(sizes)), sizes)

    axes = weights[:, None] * components
    novelty = _novelty(_beyond_donors(mismatch, profiles), embedding, clusters)
    is_marker = np.isin(genes, markers)
    return Survey(profiles, genes, is_marker, logs, axes, centre @ axes, embedding, clusters, mismatch, novelty)


def _beyond_donors(mismatch: np.ndarray, profiles: Profiles) -> np.ndarray:
    """Discount the mismatch that each type shows between the reference's own donors."""
    agreement = (1 - mismatch) / (1 - profiles.donor_mismatch) ** DONOR_STEPS
    return (1 - agreement).clip(0)


def _variable_genes(logs: sparse.csr_array) -> np.ndarray:
    """Return the genes whose logs vary most beyond those of genes of like mean."""
    mean, variance = gene_moments(logs)
    order = np.argsort(mean, kind="stable")
    trend = np.empty(len(order))
    trend[order] = median_filter(variance[order], min(101, len(order)), mode="nearest")
    return np.argsort(-(variance - trend) / np.sqrt(trend + 0.02), kind="stable")[:N_VARIABLE]


def _novelty(mismatch: np.ndarray, embedding: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Return each cluster's chance of being new, from its mismatch to its best type beside that to a typical one."""
    from sklearn.neighbors import kneighbors_graph

    sizes = np.bincount(clusters)
    if len(clusters) <= N_NEIGHBOURS:
        return np.zeros(len(sizes))
    relative = mismatch.min(1) / ((1 + np.median(mismatch, axis=1).clip(0)) / 2)
    if relative.max() > NOVEL_MISMATCH / 2:  # otherwise no average comes near the limit, and the graph is spared
        # A state of a known type, such as stress or division, shades into the rest of that type. A new type does not.
        cells, neighbours = kneighbors_graph(embedding, N_NEIGHBOURS).nonzero()
        links = np.zeros((len(sizes), len(sizes)))
        np.add.at(links, (clusters[cells], clusters[neighbours]), 1)
        links += links.T
        transitions = links / links.sum(1, keepdims=True)
        relative = np.linalg.matrix_power(transitions, DIFFUSION_STEPS) @ relative
    return expit((relative - NOVEL_MISMATCH) / NOVEL_WIDTH) * (sizes >= MIN_NOVEL_CELLS)
