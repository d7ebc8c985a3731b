"""Mixture weights by expectation-maximisation, and its Gibbs sampler."""

from typing import NamedTuple

import numpy as np

from .._compiling import compiled

TINY = 1e-300  # keeps divisions and logarithms finite


class GibbsDraws(NamedTuple):
    """Draws of one sample, each `(n_chains, n_draws, n_types)`."""

    prevalence: np.ndarray
    cells: np.ndarray


def mixture_em(
    likelihood: np.ndarray,
    weights: np.ndarray,
    *,
    alpha: np.ndarray | float = 1.0,
    start: np.ndarray | None = None,
    max_iter: int = 10_000,
    tolerance: float = 1e-10,
) -> np.ndarray:
    """Maximise `sum(weights * log(likelihood @ prevalence))` plus a Dirichlet log-prior with `alpha >= 1`.

    Every third step also tries a jump along the path so far (Varadhan and Roland's SQUAREM), and keeps it only where
    it scores higher. So the objective never falls.

    Parameters
    ----------
    likelihood
        How likely each kind of observation is under each type, `(..., n_kinds, n_types)`.
    weights
        How often each kind was seen, `(..., n_samples, n_kinds)`.

    Returns
    -------
    The prevalences, `(..., n_samples, n_types)`.
    """
    n_types = likelihood.shape[-1]
    pseudocounts = np.asarray(alpha) - 1.0
    # An observation that no type can give says nothing about their prevalences.
    possible = likelihood.sum(axis=-1) > 0
    weights = weights * possible[..., None, :]

    def marginal(prevalence: np.ndarray) -> np.ndarray:
        return prevalence @ likelihood.swapaxes(-1, -2) + TINY

    def em_step(prevalence: np.ndarray) -> np.ndarray:
        expected_cells = prevalence * ((weights / marginal(prevalence)) @ likelihood)
        cells = expected_cells + pseudocounts
        total = cells.sum(axis=-1, keepdims=True)
        return np.divide(cells, total, out=prevalence.copy(), where=total > 0)

    def log_posterior(prevalence: np.ndarray) -> np.ndarray:
        log_likelihood = (weights * np.log(marginal(prevalence))).sum(axis=-1)
        log_prior = (pseudocounts * np.log(prevalence + TINY)).sum(axis=-1)
        return log_likelihood + log_prior

    start = np.full(n_types, 1 / n_types) if start is None else np.asarray(start, float)
    path = [np.broadcast_to(start, (*weights.shape[:-1], n_types))]
    for _ in range(max_iter):
        path.append(em_step(path[-1]))
        if np.abs(path[-1] - path[-2]).max() < tolerance:
            break
        if len(path) == 4:
            jump = em_step(_extrapolate(*path[:3]))
            improves = log_posterior(jump) >= log_posterior(path[-1])
            path = [np.where(improves[..., None], jump, path[-1])]
    return path[-1]


def _extrapolate(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """Return SQUAREM's jump from three successive estimates."""
    velocity = second - first
    acceleration = third - 2 * second + first
    squared_velocity = (velocity**2).sum(axis=-1, keepdims=True)
    squared_acceleration = (acceleration**2).sum(axis=-1, keepdims=True)
    step_length = np.sqrt(squared_velocity / (squared_acceleration + 1e-40)).clip(1, 1e6)
    jump = first + 2 * step_length * velocity + step_length**2 * acceleration
    # EM cannot leave a zero, so a jump may shrink a type a hundredfold at most.
    jump = np.maximum(jump, third / 100)
    return jump / jump.sum(axis=-1, keepdims=True)


def gibbs_sweeps(
    likelihood: np.ndarray, alpha: np.ndarray, start: np.ndarray, n_draws: int, thin: int, rng: np.random.Generator
) -> GibbsDraws:
    """Alternate between the cells' types and the prevalences, from `start` of shape `(n_chains, n_types)`."""
    n_chains, n_types = start.shape
    likelihood_by_type = np.ascontiguousarray(likelihood.T)
    shape = (n_chains, n_draws, n_types)
    draws = GibbsDraws(prevalence=np.empty(shape), cells=np.empty(shape))
    prevalence = start
    for sweep in range(n_draws * thin):
        masses = rng.random((n_chains, len(likelihood))) * (prevalence @ likelihood_by_type)
        cells = _type_counts(likelihood_by_type, prevalence, masses)
        prevalence = dirichlet(alpha + cells, rng)
        draws.prevalence[:, sweep // thin] = prevalence
        draws.cells[:, sweep // thin] = cells
    return draws


@compiled()
def _type_counts(likelihood_by_type: np.ndarray, prevalence: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Count each chain's types. A cell is of the type at which its mass runs out. This uses up the `masses`."""
    n_chains, n_types = prevalence.shape
    n_cells = masses.shape[1]
    counts = np.empty((n_chains, n_types))
    for chain in range(n_chains):
        remaining = masses[chain]
        n_before = n_cells
        for label in range(n_types - 1):
            share = prevalence[chain, label]
            n_left = 0
            for cell in range(n_cells):
                remaining[cell] -= share * likelihood_by_type[label, cell]
                n_left += remaining[cell] > 0
            counts[chain, label] = n_before - n_left
            n_before = n_left
        counts[chain, n_types - 1] = n_before
    return counts


def dirichlet(concentration: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw one point on the simplex for each row of `concentration`."""
    gammas = rng.standard_gamma(concentration) + TINY
    return gammas / gammas.sum(axis=-1, keepdims=True)
