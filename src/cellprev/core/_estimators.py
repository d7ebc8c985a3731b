"""Point estimators on the counts of a black box's outputs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Seed, choice, confusion_and_counts
from ._mixture import mixture_em

SINGULAR = 1e12  # a condition number beyond which a solution is rounding error


class SingularMatrixError(ValueError):
    """The confusion matrix does not determine the prevalences."""


class Estimate(NamedTuple):
    """Point estimates for some samples."""

    prevalence: np.ndarray
    """Shape `(n_samples, n_types)`. Rows sum to one."""
    feasible: np.ndarray
    """Whether each row lies on the simplex. An unconstrained estimate can have negative entries."""
    condition: float
    """Condition number of the confusion matrix's rates. It is infinite with fewer outputs than types."""


def rates(counts: np.ndarray) -> np.ndarray:
    """Scale the last axis to sum to one. Rows of zeros stay zero."""
    total = counts.sum(axis=-1, keepdims=True)
    return np.divide(counts, total, out=np.zeros(counts.shape), where=total > 0)


def singular_values(confusion: np.ndarray) -> np.ndarray:
    """Return one singular value of the rates per type, largest first, for `(..., n_types, n_outputs)`."""
    values = np.linalg.svd(rates(confusion), compute_uv=False)
    n_missing = confusion.shape[-2] - values.shape[-1]  # with fewer outputs than types
    return np.concatenate([values, np.zeros((*values.shape[:-1], n_missing))], axis=-1)


def condition_number(confusion: np.ndarray) -> np.ndarray:
    """Return the ratio of the rates' largest singular value to their smallest."""
    values = singular_values(confusion)
    largest = values[..., 0]
    smallest = values[..., -1]
    invertible = smallest * SINGULAR > largest
    return np.divide(largest, smallest, out=np.full(largest.shape, np.inf), where=invertible)


def project_to_simplex(points: ArrayLike) -> np.ndarray:
    """Return the nearest point of the simplex to each row, in Euclidean distance.

    Examples
    --------
    >>> import cellprev as cpv
    >>> cpv.core.project_to_simplex([0.9, 0.3, -0.2])
    array([0.8, 0.2, 0. ])
    """
    points = np.asarray(points, dtype=float)
    descending = np.sort(points)[..., ::-1]
    # What must be taken from each of the k largest entries to leave them a sum of one, for every k.
    thresholds = (descending.cumsum(axis=-1) - 1) / np.arange(1, points.shape[-1] + 1)
    return np.maximum(points - thresholds.max(axis=-1, keepdims=True), 0)


# Each estimator maps rates `(..., n_types, n_outputs)` and frequencies `(..., n_samples, n_outputs)` to prevalences.


def _count(matrix: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    if matrix.shape[-2] != matrix.shape[-1]:
        raise ValueError(f"Counting needs one output per type, got a confusion matrix of shape {matrix.shape[-2:]}.")
    return frequencies


def _moments(matrix: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Solve `prevalence @ matrix = frequencies` with a sum of one, exactly or else by least squares."""
    from scipy.linalg import null_space

    n_types = matrix.shape[-2]
    # Start from equal prevalences, and move only in directions that keep their sum.
    contrasts = null_space(np.ones((1, n_types))).T
    mean = matrix.mean(axis=-2, keepdims=True)
    # Rows that are the same must give exactly zero, since the pseudo-inverse would magnify rounding errors.
    differences = contrasts @ (matrix - matrix[..., :1, :])
    coefficients = (frequencies - mean) @ np.linalg.pinv(differences, rtol=0.1 / SINGULAR)
    return 1 / n_types + coefficients @ contrasts


def _adjusted_count(matrix: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    if matrix.shape[-2:] != (2, 2):
        raise ValueError(f"'acc' is for two types and two outputs, got {matrix.shape[-2:]}. 'bbs' takes any number.")
    return _moments(matrix, frequencies)


def _restricted(matrix: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    return project_to_simplex(_moments(matrix, frequencies))


def _likelihood(matrix: np.ndarray, frequencies: np.ndarray, **options: Any) -> np.ndarray:
    return mixture_em(matrix.swapaxes(-1, -2), frequencies, **options)


def _constrained(matrix: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Minimise the squared error on the simplex.

    There the residual is `(matrix - frequencies).T @ p`, so non-negative least squares finds a multiple of p.
    """
    from scipy.optimize import nnls

    n_types, n_outputs = matrix.shape[-2:]
    target = np.append(np.zeros(n_outputs), 1)
    multiples = np.empty((*frequencies.shape[:-1], n_types))
    for index in np.ndindex(frequencies.shape[:-1]):
        residuals = matrix[index[:-1]] - frequencies[index]
        system = np.vstack([residuals.T, np.ones(n_types)])
        multiples[index], _ = nnls(system, target, maxiter=30 * n_types)
    return rates(multiples)


class Estimator(NamedTuple):
    """How an estimator is solved, and whether that needs a matrix that can be inverted."""

    solve: Callable[..., np.ndarray]
    inverts: bool


ESTIMATORS = {
    "cc": Estimator(_count, inverts=False),
    "acc": Estimator(_adjusted_count, inverts=True),
    "bbs": Estimator(_moments, inverts=True),
    "uir": Estimator(_moments, inverts=True),
    "rir": Estimator(_restricted, inverts=True),
    "ml": Estimator(_likelihood, inverts=False),
    "cls": Estimator(_constrained, inverts=False),
}


def estimate(
    confusion: ArrayLike, counts: ArrayLike, *, method: str = "bbs", allow_singular: bool = False, **options: Any
) -> Estimate:
    """Estimate prevalences from how often a black box gave each output.

    Parameters
    ----------
    confusion
        Counts or rates, `(n_types, n_outputs)`. Rows are true types.
    counts
        Counts or frequencies of the outputs, `(n_samples, n_outputs)`.
    method
        `"cc"` counts. `"acc"`, `"bbs"` and `"uir"` solve the moment equation, and agree wherever each applies.
        `"rir"` projects that solution on the simplex. `"cls"` minimises the equation's squared error on the simplex.
        `"ml"` maximises the likelihood by EM. For the soft ratio estimator, pass sums of probabilities to `"rir"`.
    allow_singular
        Where the equation has many solutions, return the one nearest to equal prevalences in place of an error.
    options
        For `"ml"`: `start`, the first prevalences (equal by default), and `max_iter`.

    Raises
    ------
    SingularMatrixError
        If the method inverts the matrix, and it is numerically singular.

    Examples
    --------
    A classifier that is right four times in five calls 62% of the cells the first type.

    >>> import cellprev as cpv
    >>> cpv.core.estimate([[80, 20], [20, 80]], [[62, 38]], method="bbs").prevalence
    array([[0.7, 0.3]])
    """
    choice("method", method, ESTIMATORS)
    confusion, counts = confusion_and_counts(confusion, counts)
    if not counts.any(axis=1).all():
        raise ValueError("Every row of `counts` needs at least one cell.")
    condition = float(condition_number(confusion))
    if ESTIMATORS[method].inverts and np.isinf(condition) and not allow_singular:
        raise SingularMatrixError(
            f"{method!r} cannot invert this confusion matrix: it is singular. Merge the types that it cannot tell "
            "apart, or use `posterior`."
        )
    prevalence = ESTIMATORS[method].solve(rates(confusion), rates(counts), **options)
    feasible = prevalence.min(axis=1) > -1e-9
    return Estimate(prevalence, feasible, condition)


def solve_replicates(confusions: np.ndarray, counts: np.ndarray, method: str) -> np.ndarray:
    """Solve resampled problems, `(n_draws, ...)`, as `(n_samples, n_draws, n_types)`. Singular ones give NaN."""
    options = {"tolerance": 1e-6, "max_iter": 600} if method == "ml" else {}
    draws = ESTIMATORS[method].solve(rates(confusions), rates(counts), **options)
    if ESTIMATORS[method].inverts:
        draws[np.isinf(condition_number(confusions))] = np.nan
    return draws.swapaxes(0, 1)


def resample(counts: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Redraw each row's cells with replacement, giving `(n_draws, *counts.shape)`."""
    n_cells = counts.sum(axis=1).round().astype(int)
    return rng.multinomial(n_cells, rates(counts), size=(n_draws, len(counts)))


def bootstrap(
    confusion: ArrayLike, counts: ArrayLike, *, method: str = "bbs", n_draws: int = 1000, rng: Seed = 0
) -> np.ndarray:
    """Run the stratified bootstrap: labelled cells are redrawn within each type, and each sample's as a whole.

    Parameters
    ----------
    confusion, counts
        As for :func:`estimate`, but numbers of cells, not rates.

    Returns
    -------
    Estimates, `(n_samples, n_draws, n_types)`. A draw whose matrix the method cannot invert is NaN. Intervals leave
    those out, as the paper does.

    Examples
    --------
    >>> import cellprev as cpv
    >>> draws = cpv.core.bootstrap([[800, 200], [200, 800]], [[620, 380]])
    >>> draws.shape
    (1, 1000, 2)
    >>> draws.std(axis=1).round(2)
    array([[0.03, 0.03]])
    """
    choice("method", method, ESTIMATORS)
    confusion, counts = confusion_and_counts(confusion, counts)
    if (confusion % 1).any() or (counts % 1).any():
        raise ValueError("The bootstrap needs whole numbers of cells in `confusion` and `counts`, not rates.")
    generator = np.random.default_rng(rng)
    resampled_confusions = resample(confusion, n_draws, generator)
    resampled_counts = resample(counts, n_draws, generator)
    return solve_replicates(resampled_confusions, resampled_counts, method)
