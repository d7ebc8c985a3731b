"""How far the genes that are switched on in a population of cells differ from those of each type.

A platform moves most genes by a factor of two or three. Between types, some genes are on in one and off in the other.
So only large differences count, and they are set against the markers that the two have in common.
"""

import numpy as np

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


def _excess(differences: np.ndarray, threshold: float) -> np.ndarray:
    return np.maximum(differences - np.float32(threshold), 0).sum(-1)


def _mismatch(type_logs: np.ndarray, population_logs: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Average the share of a type's markers that a population lacks, and that of its own which the type lacks.

    Each of the `kinds` of population counts once toward the query's background, however many clusters it fills.
    """
    type_background = np.quantile(type_logs, TYPE_BACKGROUND, axis=0, method="lower")
    kind_logs = group_means(population_logs, kinds, kinds.max() + 1)
    population_background = np.quantile(kind_logs, POPULATION_BACKGROUND, axis=0, method="lower")
    population_background = np.minimum(population_background, type_logs.max(0) + np.float32(FOREIGN))
    background = np.minimum(type_background, population_background)
    rows = []
    for logs in population_logs:
        in_both = np.minimum(logs, type_logs)
        lacked = _excess(type_logs - np.maximum(logs, type_background), SWITCHED)
        kept = _excess(in_both - type_background, SHARED)
        gained = _excess(logs - np.maximum(type_logs, population_background), SWITCHED)
        explained = _excess(in_both - background, SHARED)
        lacked_share = lacked / (lacked + kept + PRIOR_AGREEMENT)
        gained_share = gained / (gained + explained + PRIOR_AGREEMENT)
        rows.append((lacked_share + gained_share) / 2)
    return np.array(rows)
