"""From the cells' probabilities to draws of how many there are of each type."""

import numpy as np

from .._compiling import aligned_zeros, compiled, padded
from ._mixture import dirichlet

OUTLIER_CONCENTRATION = 20  # how closely outliers follow the composition of the others, as a number of cells
NEGLIGIBLE = 1e-3  # smaller probabilities are rounded at random, to this or to zero


def outlier_composition(inliers: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Share outliers out roughly like the `inliers`, or give them all to a type that the reference hardly knows."""
    concentration = OUTLIER_CONCENTRATION * inliers / (inliers.sum(1, keepdims=True) + OUTLIER_CONCENTRATION)
    like_inliers = dirichlet(concentration + 1 / len(sizes), rng)
    odds = np.r_[1 / sizes, 1]  # of each type taking them all, and of sharing them out
    choices = rng.multinomial(1, odds / odds.sum(), len(inliers))
    return choices[:, :-1] + choices[:, -1:] * like_inliers


def pseudocount(n_types: int) -> float:
    """Return the population's Dirichlet prior: Jeffreys's, but four cells at most, lest many types swamp the data."""
    return min(0.5, 4 / n_types)


def population_draws(cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the prevalences of the population from which these numbers of cells, `(n_draws, n_types)`, were taken."""
    return dirichlet(cells + pseudocount(cells.shape[-1]), rng)


def draw_types(probabilities: np.ndarray, logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row of `logits`, add it to the cells' logits, draw every cell's type, and count them."""
    weights = padded(np.exp((logits - logits.max(1, keepdims=True)).clip(-60)).T.astype(np.float32))
    # Each cell reads its own stretch of one pool of uniform numbers, which is far cheaper than drawing them all.
    # Within a draw, no two cells share a number.
    pool = rng.random(64 * len(probabilities) + max(weights.shape), np.float32)
    starts = 64 * np.arange(len(probabilities)) + rng.integers(64, size=len(probabilities))
    counts = aligned_zeros(len(weights), len(logits), np.int32)
    _count_types(np.ascontiguousarray(probabilities, np.float32), weights, pool, starts, counts)
    return counts.T[: len(logits)].astype(float)


@compiled()
def _count_types(
    probabilities: np.ndarray, weights: np.ndarray, pool: np.ndarray, starts: np.ndarray, counts: np.ndarray
) -> None:
    n_types, n_draws = weights.shape
    candidates = np.empty(n_types, np.int64)
    chances = np.empty(n_types, np.float32)
    left = np.empty(n_draws, np.float32)
    n_sure = np.zeros(n_types, np.int32)
    for cell in range(len(probabilities)):
        uniform = pool[starts[cell] :]
        n_candidates = 0
        for label in range(n_types):
            if probabilities[cell, label] > NEGLIGIBLE * uniform[label]:
                candidates[n_candidates] = label
                chances[n_candidates] = max(probabilities[cell, label], NEGLIGIBLE)
                n_candidates += 1
        if n_candidates == 1:
            n_sure[candidates[0]] += 1
            continue
        left[:] = 0
        for k in range(n_candidates):
            weight = weights[candidates[k]]
            chance = chances[k]
            for draw in range(n_draws):
                left[draw] += chance * weight[draw]
        for draw in range(n_draws):
            left[draw] *= uniform[draw]
        for k in range(n_candidates):
            # The last type takes whatever rounding has left over.
            weight = weights[candidates[k]]
            chance = chances[k]
            count = counts[candidates[k]]
            chance = chance if k < n_candidates - 1 else np.float32(np.inf)
            for draw in range(n_draws):
                before = left[draw]
                left[draw] = before - chance * weight[draw]
                count[draw] += np.int32((before >= 0) & (left[draw] < 0))
    for label in range(n_types):
        for draw in range(n_draws):
            counts[label, draw] += n_sure[label]
