"""Choose the cells whose true types would tell most."""

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Seed, non_negative


def pick_cells(probabilities: ArrayLike, n: int, *, rng: Seed = 0) -> np.ndarray:
    """Return the ascending rows of `n` cells to check, or of all if there are no more.

    A cell's chance is proportional to the standard deviation of its type, which is Neyman's allocation. Taking only the
    most doubtful cells would never show that the classifier is sure and wrong. The picks are spread evenly over the
    likeliest types, and over how likely those are.

    Parameters
    ----------
    probabilities
        Of one sample's cells, `(n_cells, n_types)`. To learn about a sum of types, pass that sum and the rest.

    Examples
    --------
    >>> import numpy as np
    >>> from cellprev import core
    >>> probabilities = np.repeat([[0.5, 0.5], [0.99, 0.01]], 500, axis=0)  # standard deviations of 0.5 and 0.1
    >>> int((core.pick_cells(probabilities, 60) < 500).sum())
    50
    """
    probabilities = non_negative("probabilities", probabilities).astype(float)
    if probabilities.ndim != 2:
        raise ValueError(f"`probabilities` must be (n_cells, n_types), got {probabilities.shape}.")
    if not isinstance(n, int | np.integer) or n < 1:
        raise ValueError(f"`n` must be a number of cells, of at least 1. Got {n!r}.")
    if n >= len(probabilities):
        return np.arange(len(probabilities))
    order = np.lexsort((probabilities.max(1), probabilities.argmax(1)))
    variances = (probabilities * (1 - probabilities)).sum(1).clip(1e-12)
    chances = _chances(np.sqrt(variances[order]), n)
    marks = np.random.default_rng(rng).random() + np.arange(n)
    return np.sort(order[np.searchsorted(chances.cumsum(), marks).clip(max=len(order) - 1)])


def _chances(weights: np.ndarray, n: int) -> np.ndarray:
    """Return chances in proportion to `weights` that add up to `n`, except that none is over one."""
    ascending = np.sort(weights)
    # The factor that would fill the remaining picks, were the largest 0, 1, ... n - 1 weights taken for certain.
    factors = (n - np.arange(n)) / ascending.cumsum()[::-1][:n]
    fits = factors * ascending[::-1][:n] <= 1
    return np.minimum(factors[fits.argmax()] * weights, 1)
