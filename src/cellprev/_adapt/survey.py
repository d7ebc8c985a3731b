"""A query's own structure: its principal components and clusters, and how well some type matches each cluster."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.ndimage import median_filter

from .._classify import logged
from .discriminant import MarkerModel
from .linear import group_means, mean_squares, unit_rows
from .mismatch import marker_mismatch
from .novelty import beyond_donors, cluster_novelty
from .profiles import Profiles

SURVEYED_CELLS = (3000, 6000)  # of each batch, spread evenly over its samples
SURVEYED_PER_TYPE = 100  # within those limits
SURVEYED_SAMPLES = 100  # so that each gives enough cells to show how far it is displaced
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


def surveyed_cells(samples: np.ndarray, hashes: np.ndarray, n_types: int) -> np.ndarray:
    """Choose cells from each sample in turn, by their hashes, so that the choice does not depend on their order."""
    n_cells = int(np.clip(SURVEYED_PER_TYPE * n_types, *SURVEYED_CELLS))
    present, sizes = np.unique(samples, return_counts=True)
    n_samples = min(len(present), max(SURVEYED_SAMPLES, int(np.ceil(n_cells / sizes.mean()))))
    chosen = present[np.linspace(0, len(present) - 1, n_samples).round().astype(int)]
    candidates = np.flatnonzero(np.isin(samples, chosen))
    # Fibonacci hashing spreads the bits. Copies of a cell count once, or they would pass for a population.
    _, first = np.unique(hashes[candidates].view(np.uint64) * np.uint64(0x9E3779B97F4A7C15), return_index=True)
    shuffled = candidates[first]
    by_sample = np.argsort(samples[shuffled], kind="stable")
    sorted_samples = samples[shuffled[by_sample]]
    rank_in_sample = np.empty(len(shuffled), int)
    rank_in_sample[by_sample] = np.arange(len(shuffled)) - np.searchsorted(sorted_samples, sorted_samples)
    return np.sort(shuffled[np.argsort(rank_in_sample, kind="stable")[:n_cells]])


def survey_batch(x: sparse.csr_array, profiles: Profiles, seed: int) -> Survey:
    """Cluster cells that have the genes and the scale of `profiles`, and match the clusters to the types."""
    from sklearn.cluster import KMeans
    from sklearn.utils.extmath import randomized_svd

    n_cells = x.shape[0]
    all_logs = logged(x)
    markers = profiles.markers()
    genes = np.union1d(markers, _variable_genes(all_logs))
    is_marker = np.isin(genes, markers)
    scaled = unit_rows(all_logs[:, genes].toarray())
    del all_logs
    on_markers = unit_rows(scaled.compress(is_marker, axis=1))

    centre = scaled.mean(0)
    scaled -= centre
    variance = mean_squares(scaled)
    weights = 1 / np.sqrt(variance + variance.mean() + 1e-12)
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
    squares = sparse.csr_array((logs.data**2, logs.indices, logs.indptr), shape=logs.shape)
    weights = np.full(logs.shape[0], 1 / logs.shape[0], np.float32)
    mean = weights @ logs
    variance = (weights @ squares - mean**2).clip(0)
    order = np.argsort(mean, kind="stable")
    trend = np.empty(len(order))
    trend[order] = median_filter(variance[order], min(101, len(order)), mode="nearest")
    return np.argsort(-(variance - trend) / np.sqrt(trend + 0.02), kind="stable")[:N_VARIABLE]
