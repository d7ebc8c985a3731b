"""Describe the populations that are of no type of the reference."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._classify import logged
from .linear import group_means
from .mismatch import marker_mismatch
from .novelty import MIN_NOVEL_CELLS, NOVEL_MISMATCH
from .survey import Survey

N_GENES = 20


class NovelPopulation(NamedTuple):
    """Novel clusters that have their markers in common."""

    n_cells: int  # among the surveyed ones
    probability: float  # that it is new
    nearest: int  # among the profiles
    markers: np.ndarray  # columns of the query, best first


def novel_populations(survey: Survey, x: sparse.csr_array, shared_columns: np.ndarray) -> list[NovelPopulation]:
    """Join the novel clusters into populations, largest first, and find the genes that mark each.

    `x` holds the surveyed cells on all of the query's columns, since the reference may lack a new type's genes.
    `shared_columns` gives one of them for each gene of the profiles.
    """
    sizes = np.bincount(survey.clusters)
    novel = np.flatnonzero(survey.is_novel)
    means = group_means(x, survey.clusters, len(sizes))
    log_means = group_means(logged(x), survey.clusters, len(sizes))
    shared = means[:, shared_columns]
    between = marker_mismatch(shared, shared, sizes)[np.ix_(novel, novel)]
    n_populations, populations = connected_components(between < NOVEL_MISMATCH / 2, directed=False)
    elsewhere = log_means[~survey.is_novel & (sizes >= MIN_NOVEL_CELLS)].max(0, initial=0)

    found = []
    for population in range(n_populations):
        members = novel[populations == population]
        shares = sizes[members] / sizes[members].sum()
        nearest = int((shares @ survey.mismatch[members]).argmin())
        background = elsewhere.copy()
        background[shared_columns] = np.maximum(background[shared_columns], survey.profiles.log_means[nearest])
        excess = shares @ log_means[members] - background
        markers = np.argsort(-excess, kind="stable")[:N_GENES]
        probability = float(shares @ survey.novelty[members])
        found.append(NovelPopulation(int(sizes[members].sum()), probability, nearest, markers[excess[markers] > 0]))
    return sorted(found, key=lambda population: -population.n_cells)
