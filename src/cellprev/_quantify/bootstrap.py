"""The bootstrap, which gives the point estimators their intervals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._result import Merge
from ..core import estimate, population_draws, pseudocount, rates
from .fit import Fit, Settings, for_both_scopes
from .query import Query

MAX_RESAMPLES = 400
BATCH = 25
PRIOR_STREAM = "imagined"  # hashed into a seed, so another word would change every seeded result


class Bootstrap(NamedTuple):
    """An estimate, and its value in each resample."""

    estimate: np.ndarray
    replicates: np.ndarray


def batch_sizes(settings: Settings) -> list[int]:
    """Split the resamples into batches."""
    total = min(settings.n_draws, MAX_RESAMPLES)
    return [min(BATCH, total - start) for start in range(0, total, BATCH)]


def cell_weights(n_cells: int, settings: Settings, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield batches of resamples of some cells, as the number of times that each cell is drawn."""
    for size in batch_sizes(settings):
        resamples = rng.integers(n_cells, size=(size, n_cells))
        yield np.stack([np.bincount(cells, minlength=n_cells) for cells in resamples])


def bootstrap_mean(probabilities: np.ndarray, settings: Settings, rng: np.random.Generator) -> Bootstrap:
    """Resample the mean of some cells' probabilities."""
    batches = cell_weights(len(probabilities), settings, rng)
    sums = [weights.astype(probabilities.dtype) @ probabilities for weights in batches]
    return Bootstrap(rates(probabilities.sum(0, dtype=float)), rates(np.concatenate(sums, dtype=float)))


def with_prior(replicates: np.ndarray, query: Query, settings: Settings) -> np.ndarray:
    """Mix the population's prior into a bootstrap, in place. Without it, an unseen type would be surely absent."""
    rng = settings.rng(PRIOR_STREAM)
    _, n_draws, n_types = replicates.shape
    for biopsy, draws in zip(query.biopsies, replicates, strict=True):
        share = rng.beta(n_types * pseudocount(n_types), len(biopsy.places), (n_draws, 1))
        draws += share * (population_draws(np.zeros(draws.shape), rng) - draws)
    return replicates


def fit_from_bootstraps(bootstraps: list[Bootstrap], query: Query, settings: Settings) -> Fit:
    """Join the bootstraps of the biopsies."""
    estimates = np.stack([bootstrap.estimate for bootstrap in bootstraps])
    replicates = np.stack([bootstrap.replicates for bootstrap in bootstraps], dtype=np.float32)
    draws = with_prior(replicates, query, settings)
    return Fit(Merge.none(query.reference.types), for_both_scopes(estimates), for_both_scopes(draws), diagnostics={})


def fit_from_matrix(estimator: str, merge: Merge, matrix: np.ndarray, observed: np.ndarray, draws: np.ndarray) -> Fit:
    """Solve for the point estimates, and put the bootstrap's `draws` beside them."""
    solution = estimate(matrix, observed, method=estimator)
    diagnostics = {
        "feasible": solution.feasible,
        "condition": np.full(len(observed), solution.condition),
        "singular": np.isnan(draws[..., 0]).mean(1),
    }
    return Fit(merge, for_both_scopes(solution.prevalence), for_both_scopes(draws.astype(np.float32)), diagnostics)
