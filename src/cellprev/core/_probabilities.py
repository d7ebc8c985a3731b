"""Estimators that take one sample's per-cell probabilities."""

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Seed, concentration, non_negative
from ._draws import Posterior, check_sampling, convergence, until_converged
from ._estimators import rates
from ._mixture import dirichlet, gibbs_sweeps, mixture_em


def _likelihood(probabilities: ArrayLike, reference: ArrayLike) -> np.ndarray:
    """Divide the classifier's prior out of its probabilities."""
    probabilities = non_negative("probabilities", probabilities)
    reference = non_negative("reference", reference)
    if probabilities.ndim != 2 or reference.shape != probabilities.shape[1:]:
        raise ValueError(
            "`probabilities` must be (n_cells, n_types) and `reference` (n_types,), "
            f"got {probabilities.shape} and {reference.shape}."
        )
    return np.divide(probabilities, reference, out=np.zeros(probabilities.shape), where=reference > 0)


def em(
    probabilities: ArrayLike,
    reference: ArrayLike,
    *,
    alpha: ArrayLike = 1.0,
    weights: np.ndarray | None = None,
    start: np.ndarray | None = None,
    max_iter: int = 10_000,
    tolerance: float = 1e-9,
) -> np.ndarray:
    """Estimate one sample's prevalences by the EM algorithm of Saerens and others (2002).

    Parameters
    ----------
    probabilities
        Shape `(n_cells, n_types)`. The estimate is only as good as their calibration.
    reference
        The composition that the classifier was trained on, `(n_types,)`.
    alpha
        Dirichlet prior, at least 1. The result is the posterior's maximum.
    weights
        How often each cell counts in each of several resamples, `(n_draws, n_cells)`.
    start, max_iter, tolerance
        The first prevalences, the most steps, and the change in a step at which to stop.

    Returns
    -------
    The prevalences, `(n_types,)`, or `(n_draws, n_types)` with `weights`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> probabilities = [[0.8, 0.2]] * 620 + [[0.2, 0.8]] * 380
    >>> cpv.core.em(probabilities, reference=[0.5, 0.5]).round(3)
    array([0.7, 0.3])
    """
    likelihood = _likelihood(probabilities, reference)
    alpha = concentration("alpha", alpha, likelihood.shape[1:])
    if (alpha < 1).any():
        raise ValueError("With `alpha` under 1 the posterior has no maximum for EM to find. Use 'gibbs'.")
    cell_weights = np.ones((1, len(likelihood))) if weights is None else weights
    prevalence = mixture_em(likelihood, cell_weights, alpha=alpha, start=start, max_iter=max_iter, tolerance=tolerance)
    return prevalence[0] if weights is None else prevalence


def gibbs(
    probabilities: ArrayLike,
    reference: ArrayLike,
    *,
    alpha: ArrayLike = 1.0,
    n_chains: int = 4,
    n_draws: int = 500,
    n_warmup: int = 100,
    rng: Seed = 0,
) -> Posterior:
    """Sample the posterior whose maximum :func:`em` finds, for one sample.

    It takes the probabilities to be exact, so its intervals leave out the classifier's own error.

    Examples
    --------
    >>> import cellprev as cpv
    >>> probabilities = [[0.8, 0.2]] * 620 + [[0.2, 0.8]] * 380
    >>> cpv.core.gibbs(probabilities, reference=[0.5, 0.5]).mean.round(1)
    array([[0.7, 0.3]])
    """
    spacing = check_sampling(n_chains, n_draws)
    generator = np.random.default_rng(rng)
    likelihood = _likelihood(probabilities, reference)
    alpha = concentration("alpha", alpha, likelihood.shape[1:])
    # The chains start around the maximum, as widely as a tenth of the cells would leave them.
    start_concentration = alpha + 0.1 * len(likelihood) * em(probabilities, reference)
    state = dirichlet(np.tile(start_concentration, (n_chains, 1)), generator)

    def run(_: np.ndarray, effort: int) -> dict[str, np.ndarray]:
        sweeps = gibbs_sweeps(likelihood, alpha, state, n_warmup + n_draws, thin=effort, rng=generator)
        state[:] = sweeps.prevalence[:, -1]
        draws = sweeps.prevalence[None, :, n_warmup:]
        return {
            "draws": draws,
            "cell_draws": rates(sweeps.cells[None, :, n_warmup::spacing]),
            "divergences": np.zeros(1, int),
            **convergence(draws),
        }

    return until_converged(run, n_samples=1)
