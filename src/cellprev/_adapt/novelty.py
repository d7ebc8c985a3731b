"""The chance that a cluster of a query's cells is of no type of the reference."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from .linear import group_means
from .mismatch import marker_mismatch
from .profiles import Profiles

# A logistic curve from relative mismatch to the chance of a new type, set by hiding lineages from real references.
NOVEL_MISMATCH = 0.44
NOVEL_WIDTH = 0.04
MIN_NOVEL_CELLS = 10  # the mean of fewer is too noisy to judge
MIN_PART_CELLS = 5  # the same, for the part of a cluster that is nearest to one type
PARTS_MARGIN = 1.5  # parts are picked for their likeness to a type, which flatters even a new one
DONOR_STEPS = 2  # a new donor may be as far from a type as two of the reference's donors in a row
N_NEIGHBOURS = 10
DIFFUSION_STEPS = 3  # over which a cluster's mismatch is averaged with those of the clusters that it touches


def beyond_donors(mismatch: np.ndarray, profiles: Profiles) -> np.ndarray:
    """Discount the mismatch that each type shows between the reference's own donors."""
    agreement = (1 - mismatch) / (1 - profiles.donor_mismatch) ** DONOR_STEPS
    return (1 - agreement).clip(0)


def cluster_novelty(
    x: sparse.csr_array,
    profiles: Profiles,
    mismatch: np.ndarray,
    embedding: np.ndarray,
    clusters: np.ndarray,
    labels: np.ndarray,
) -> np.ndarray:
    """Return each cluster's chance of being new. `labels` holds each cell's nearest type."""
    sizes = np.bincount(clusters)
    relative = _relative(mismatch, profiles)
    is_suspect = relative > NOVEL_MISMATCH / 2
    if len(clusters) <= N_NEIGHBOURS or not is_suspect.any():
        return np.zeros(len(sizes))
    by_parts = _mismatch_by_parts(x, profiles, clusters, labels * is_suspect[clusters])
    relative = np.where(is_suspect, np.minimum(relative, PARTS_MARGIN * by_parts), relative)
    relative = _diffused(relative, embedding, clusters)
    return expit((relative - NOVEL_MISMATCH) / NOVEL_WIDTH) * (sizes >= MIN_NOVEL_CELLS)


def _relative(mismatch: np.ndarray, profiles: Profiles) -> np.ndarray:
    """Return the mismatch to the best type, in units halfway between that to a typical type and a complete one."""
    mismatch = beyond_donors(mismatch, profiles)
    return mismatch.min(1) / ((1 + np.median(mismatch, axis=1)) / 2)


def _mismatch_by_parts(x: sparse.csr_array, profiles: Profiles, clusters: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Split each cluster by its cells' labels, and average the parts' relative mismatch.

    Rare types fall into one cluster, whose mean is like none of them. Its parts are each like one, and those of a new
    type are not. A cluster that falls apart into scraps is such a mixture too.
    """
    n_clusters = clusters.max() + 1
    keys, parts, sizes = np.unique(labels * n_clusters + clusters, return_inverse=True, return_counts=True)
    is_large = sizes >= MIN_PART_CELLS
    if not is_large.any():
        return np.zeros(n_clusters)
    sizes = sizes[is_large]
    judged = np.where(is_large, np.cumsum(is_large) - 1, len(sizes))  # the scraps go together, last
    means = group_means(x, judged[parts], len(sizes) + 1)[:-1]
    relative = _relative(marker_mismatch(profiles.means, means, sizes), profiles)
    owners = keys[is_large] % n_clusters
    n_judged = np.bincount(owners, sizes, n_clusters)
    mean = np.bincount(owners, sizes * relative, n_clusters) / n_judged.clip(1)
    return mean * (2 * n_judged >= np.bincount(clusters))


def _diffused(values: np.ndarray, embedding: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Average over touching clusters. A state of a known type shades into the rest of it. A new type does not."""
    from sklearn.neighbors import kneighbors_graph

    cells, neighbours = kneighbors_graph(embedding, N_NEIGHBOURS).nonzero()
    links = np.zeros((len(values), len(values)))
    np.add.at(links, (clusters[cells], clusters[neighbours]), 1)
    links += links.T
    transitions = links / links.sum(1, keepdims=True)
    return np.linalg.matrix_power(transitions, DIFFUSION_STEPS) @ values
