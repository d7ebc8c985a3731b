"""A query's own structure: its principal components and clusters, and how well some type matches each cluster."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import median_filter

from .._classify import gene_moments
from .discriminant import MarkerModel
from .linear import group_means, unit_rows
from .mismatch import marker_mismatch
from .novelty import beyond_donors, cluster_novelty
from .profiles import Profiles

N_VARIABLE = 1000
N_COMPONENTS = 30
CELLS_PER_COMPONENT = 10
MAX_CLUSTERS = 40
PLAUSIBLE_MISMATCH = 0.25  # beyond a cluster's best


class Survey(NamedTuple):
    """Some cells of one batch, on the genes that it shares with the reference."""

    profiles: Profiles
    genes: np.ndarray  # the markers and the batch's own variable genes
    is_marker: np.ndarray
    on_markers: np.ndarray  # each cell's logs, scaled to a length of one
    model: MarkerModel
    axes: np.ndarray  # the embedding is `unit_rows(logs) @ axes - offset`, for the logs of all those genes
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
        return beyond_donors(self.mismatch, self.profiles) <= self.mismatch.min(1, keepdims=True) + PLAUSIBLE_MISMATCH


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

    is_marker = np.isin(genes, markers)
    on_markers = unit_rows(logs[:, is_marker])
    model = MarkerModel.from_profiles(profiles, markers)
    labels = (on_markers @ model.weights()).argmax(1)
    axes = weights[:, None] * components
    return Survey(
        profiles=profiles,
        genes=genes,
        is_marker=is_marker,
        on_markers=on_markers,
        model=model,
        axes=axes,
        offset=centre @ axes,
        embedding=embedding,
        clusters=clusters,
        mismatch=mismatch,
        novelty=cluster_novelty(x, profiles, mismatch, embedding, clusters, labels),
    )


def _variable_genes(logs: sparse.csr_array) -> np.ndarray:
    """Return the genes whose logs vary most beyond those of genes of like mean."""
    mean, variance = gene_moments(logs)
    order = np.argsort(mean, kind="stable")
    trend = np.empty(len(order))
    trend[order] = median_filter(variance[order], min(101, len(order)), mode="nearest")
    return np.argsort(-(variance - trend) / np.sqrt(trend + 0.02), kind="stable")[:N_VARIABLE]
