"""Mixture weights by expectation-maximisation, and its Gibbs sampler."""

import numpy as np

TINY = 1e-300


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
    n_types, transposed, extra = likelihood.shape[-1], likelihood.swapaxes(-1, -2), np.asarray(alpha) - 1.0
    # An observation that no type can give says nothing about their prevalences.
    weights = weights * (likelihood.sum(-1) > 0)[..., None, :]

    def step(p: np.ndarray) -> np.ndarray:
        cells = p * ((weights / (p @ transposed + TINY)) @ likelihood) + extra
        total = cells.sum(-1, keepdims=True)
        return np.divide(cells, total, out=p.copy(), where=total > 0)

    def objective(p: np.ndarray) -> np.ndarray:
        return (weights * np.log(p @ transposed + TINY)).sum(-1) + (extra * np.log(p + TINY)).sum(-1)

    first = np.full(n_types, 1 / n_types) if start is None else np.asarray(start, float)
    path = [np.broadcast_to(first, (*weights.shape[:-1], n_types))]
    for _ in range(max_iter):
        path.append(step(path[-1]))
        if np.abs(path[-1] - path[-2]).max() < tolerance:
            break
        if len(path) == 4:
            jump = step(_extrapolate(*path[:3]))
            path = [np.where((objective(jump) >= objective(path[3]))[..., None], jump, path[3])]
    return path[-1]


def _extrapolate(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    move, bend = second - first, third - 2 * second + first
    length = np.sqrt((move**2).sum(-1, keepdims=True) / ((bend**2).sum(-1, keepdims=True) + 1e-40)).clip(1, 1e6)
    # EM cannot leave a zero, so a jump may shrink a type a hundredfold at most.
    jump = np.maximum(first + 2 * length * move + length**2 * bend, third / 100)
    return jump / jump.sum(-1, keepdims=True)


def gibbs_sweeps(
    likelihood: np.ndarray, alpha: np.ndarray, state: np.ndarray, n_draws: int, thin: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Alternate between the cells' types and the prevalences, from `state` of shape `(n_chains, n_types)`.

    Returns
    -------
    The prevalences and the number of cells of each type, both `(n_chains, n_draws, n_types)`.
    """
    (n_chains, n_types), columns = state.shape, np.ascontiguousarray(likelihood.T)
    prevalence, cells = np.empty((2, n_chains, n_draws, n_types))
    for sweep in range(n_draws * thin):
        left = rng.random((n_chains, len(likelihood))) * (state @ columns)
        beyond = np.zeros((n_chains, n_types + 1))
        beyond[:, 0] = len(likelihood)
        for label in range(n_types - 1):
            left -= state[:, label, None] * columns[label]
            beyond[:, label + 1] = np.count_nonzero(left > 0, axis=1)
        drawn = -np.diff(beyond)
        state = dirichlet(alpha + drawn, rng)
        prevalence[:, sweep // thin], cells[:, sweep // thin] = state, drawn
    return prevalence, cells


def dirichlet(concentration: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw one point on the simplex for each row of `concentration`."""
    gammas = rng.standard_gamma(concentration) + TINY
    return gammas / gammas.sum(-1, keepdims=True)
