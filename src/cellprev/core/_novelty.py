"""Uncertainty that no cell's probabilities show: whole populations that may be new, and labels that studies dispute."""

from typing import NamedTuple

import numpy as np

from ._mixture import dirichlet

DISPUTED_SHARE = 0.005  # median share of cells that two studies label as distant types, such as doublets
DISPUTED_LOG_SD = 1.0
BOUNDARY_CONCENTRATION = 3.0  # small, since a line between types is most often drawn alike, and sometimes far apart


def with_novel_cells(
    draws: np.ndarray, probabilities: np.ndarray, novelty: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """Return draws of the numbers of cells with one more column, for those of no known type.

    A population is new or not as a whole, so in each draw the novel cells are those beyond one threshold.

    Parameters
    ----------
    draws
        Of the cells whose `novelty` is at most a half, `(n_draws, n_types)`.
    probabilities, novelty
        Each cell's probabilities were it of a known type, and its chance of being of none.
    thresholds
        Uniform numbers, `(n_draws,)`.
    """
    order = np.argsort(novelty, kind="stable")
    expected_below = np.zeros((len(order) + 1, draws.shape[1]))
    np.cumsum(probabilities[order], axis=0, out=expected_below[1:])
    n_known = np.searchsorted(novelty[order], thresholds, side="right")
    change = expected_below[n_known] - expected_below[(novelty <= 0.5).sum()]
    known = (draws + change).clip(0)
    known *= (n_known / known.sum(1).clip(1e-9))[:, None]
    return np.c_[known, len(novelty) - known.sum(1)].clip(0)


class Boundaries(NamedTuple):
    """Draws of the share of each type that another study would label as a neighbour, each `(n_draws, n_types)`."""

    shares: np.ndarray
    neighbours: np.ndarray


def draw_boundaries(confusion: np.ndarray, n_checked: np.ndarray, n_draws: int, rng: np.random.Generator) -> Boundaries:
    """Move the lines between types, on average by as much as held-out donors' cells cross them in `confusion`.

    The more of a type's cells are checked, the less its line can lie elsewhere without their showing it.
    """
    n_types = len(confusion)
    errors = (confusion + 0.5 / n_types) * (1 - np.eye(n_types))
    error_rates = errors.sum(1) / (confusion.sum(1) + 1)
    moved = BOUNDARY_CONCENTRATION * error_rates
    shares = rng.beta(moved, BOUNDARY_CONCENTRATION - moved + n_checked, (n_draws, n_types))
    neighbours = np.stack([rng.choice(n_types, n_draws, p=row / row.sum()) for row in errors], axis=1)
    return Boundaries(shares, neighbours)


def with_moved_boundaries(draws: np.ndarray, boundaries: Boundaries, rng: np.random.Generator) -> np.ndarray:
    """In each draw of the numbers of cells, `(n_draws, n_types)`, give some of each type's to its neighbour."""
    taken = rng.binomial(draws.astype(int), boundaries.shares)
    moved = draws - taken
    np.add.at(moved, (np.arange(len(draws))[:, None], boundaries.neighbours), taken)
    return moved


def with_disputed_cells(draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """In each draw of the numbers of cells, `(n_draws, n_types)`, give a few cells to any types."""
    n_draws, n_types = draws.shape
    share = rng.lognormal(np.log(DISPUTED_SHARE), DISPUTED_LOG_SD, (n_draws, 1)).clip(max=0.5)
    taken = rng.binomial(draws.astype(int), share)
    destinations = dirichlet(np.full(draws.shape, 2 / n_types), rng)
    return draws - taken + rng.multinomial(taken.sum(1), destinations)
