"""How far the genes that are switched on in a population of cells differ from those of each type.

A platform moves most genes by a factor of two or three. Between types, some genes are on in one and off in the other.
So only large differences count, and they are set against the markers that the two have in common.
"""

import numpy as np

from .._compiling import ARITHMETIC, compiled
from .linear import group_means

FLOOR = 0.5  # counts in 10,000, added before the logarithm. Below it, a mean is mostly noise
SWITCHED = np.log(5)  # a difference counts by how far it exceeds this
SHARED = np.log(10 / 3)  # and a common marker by how far it stands above its background, beyond this
PRIOR_AGREEMENT = 2.0  # in the same units. It keeps a population without markers from looking new
# A gene's background is this quantile of its levels, so that a marker of most types or populations still counts.
TYPE_BACKGROUND = 0.4
POPULATION_BACKGROUND = 0.3
FOREIGN = np.log(2)  # the query's background is at most this far above every type, or a pure sample could hide in it
PLATFORM_SHARE = 0.5  # of a gene's offset in the other populations, which is taken to be the platform's


def marker_mismatch(types: np.ndarray, populations: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each population's mismatch to each type, from 0 for the same markers to 1 for none in common.

    Parameters
    ----------
    types, populations
        Mean counts in 10,000, `(n_types, n_genes)` and `(n_populations, n_genes)`.
    sizes
        The number of cells in each population.
    """
    is_expressed = np.maximum(types.max(0), populations.max(0)) > 2 * FLOOR
    types = types[:, is_expressed]
    populations = populations[:, is_expressed]
    type_logs = np.log(types + FLOOR)
    population_logs = np.log(populations / _size_factors(types, populations) + FLOOR)

    # Only for speed: a gene that is level throughout adds nothing to any sum.
    varies = np.ptp(np.r_[type_logs, population_logs], axis=0) > SHARED
    type_logs = type_logs[:, varies]
    population_logs = population_logs[:, varies]

    first = _mismatch(type_logs, population_logs, np.arange(len(sizes)))
    nearest = first.argmin(1)
    # Only populations of other types tell about the platform, or a new type would explain itself away.
    weights = np.sqrt(sizes) * (1 - first.min(1)) ** 2 * (nearest != nearest[:, None])
    offsets = weights @ (population_logs - type_logs[nearest]) / (weights.sum(1, keepdims=True) + 1e-9)
    corrected = np.maximum(population_logs - PLATFORM_SHARE * offsets, np.log(FLOOR))
    return _mismatch(type_logs, corrected.astype(np.float32), np.unique(nearest, return_inverse=True)[1])


def _size_factors(types: np.ndarray, populations: np.ndarray) -> np.ndarray:
    """Return median ratios, since a few genes such as a hormone or an antibody can take most of a cell's counts."""
    is_common = (types.mean(0) > FLOOR) & (populations.mean(0) > FLOOR)
    if not is_common.any():
        return np.ones((len(populations), 1), np.float32)
    ratios = (populations[:, is_common] + FLOOR) / np.median(types[:, is_common] + FLOOR, axis=0)
    return np.median(ratios, axis=1, keepdims=True)


def _mismatch(type_logs: np.ndarray, population_logs: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Average the share of a type's markers that a population lacks, and that of its own which the type lacks.

    Each of the `kinds` of population counts once toward the query's background, however many clusters it fills.
    """
    type_background = np.quantile(type_logs, TYPE_BACKGROUND, axis=0, method="lower")
    kind_logs = group_means(population_logs, kinds, kinds.max() + 1)
    population_background = np.quantile(kind_logs, POPULATION_BACKGROUND, axis=0, method="lower")
    population_background = np.minimum(population_background, type_logs.max(0) + np.float32(FOREIGN))
    arrays = type_logs, population_logs, type_background, population_background
    return _shares_apart(*(np.ascontiguousarray(array, np.float32) for array in arrays))


@compiled(**ARITHMETIC)
def _shares_apart(
    type_logs: np.ndarray, population_logs: np.ndarray, type_background: np.ndarray, population_background: np.ndarray
) -> np.ndarray:
    result = np.empty((len(population_logs), len(type_logs)), np.float32)
    switched = np.float32(SWITCHED)
    shared = np.float32(SHARED)
    zero = np.float32(0)
    for population in range(len(population_logs)):
        for label in range(len(type_logs)):
            lacked = kept = gained = explained = zero
            for gene in range(len(type_background)):
                own = population_logs[population, gene]
                typical = type_logs[label, gene]
                in_both = min(own, typical)
                background = min(type_background[gene], population_background[gene])
                lacked += max(typical - max(own, type_background[gene]) - switched, zero)
                kept += max(in_both - type_background[gene] - shared, zero)
                gained += max(own - max(typical, population_background[gene]) - switched, zero)
                explained += max(in_both - background - shared, zero)
            lacked_share = lacked / (lacked + kept + PRIOR_AGREEMENT)
            gained_share = gained / (gained + explained + PRIOR_AGREEMENT)
            result[population, label] = (lacked_share + gained_share) / 2
    return result
