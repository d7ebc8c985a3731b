"""Let the types' variances inform each other, as limma does, above the floor that counting cells sets."""

import numpy as np
from scipy import special

from ._gls import Scatter

INDEPENDENT_SHARE = 0.3  # types vary together, so each further one counts as this much of a new one
POOLING_DF = 6.0  # the most that other groups can say about a type's variance in a small one
PRIOR_DFS = np.array([1.0, 2.0, 4.0, 8.0, 16.0])  # how alike the types may be
TRENDS = np.array([-0.25, 0, 0.25, 0.5, 0.75])  # powers of a type's noise, with which its variance may rise
TREND_CHANCES = np.array([0.1, 0.5, 0.2, 0.1, 0.1])
N_LEVELS = 48
REACH = 12.0  # of the grid beyond the estimates, in logs
TAILS = np.array([0.025, 0.0005])  # a t distribution is matched to the result at these two points
DFS = np.geomspace(0.5, 2000, 200)
T_POINTS = -special.stdtrit(DFS[:, None], TAILS)
# A mixture of normals that stands for Student's t with four degrees of freedom and a variance of one.
HEAVY_PRECISIONS = np.geomspace(0.03, 6, 7)
HEAVY_CHANCES = special.softmax(2 * np.log(HEAVY_PRECISIONS) - HEAVY_PRECISIONS)


def further_types(n_types: int) -> float:
    """Return how many independent types the others are worth to one. With two, either is the other's mirror."""
    return INDEPENDENT_SHARE * max(n_types - 2, 0)


def blended(own: Scatter, pooled: Scatter, n_types: int) -> Scatter:
    """Let the donors that have little part in a contrast add to what those with a large one say about its variance.

    That rests on the groups' factors, which only further types can measure. Where a few donors vary less than that
    would have it, it is taken for chance, since skewed abundances often bring it about.
    """
    rest = np.maximum(pooled.df - own.df, 1e-9)
    borrowed = 1 / (1 / rest + 1 / POOLING_DF + 1 / (own.df * further_types(n_types) + 1e-9))
    share = np.minimum(borrowed * pooled.df / ((own.df + borrowed) * rest), 1)
    variance = (1 - share) * own.variance + share * pooled.variance
    return Scatter(np.maximum(variance, pooled.variance), own.df + borrowed)


def moderated(scatter: Scatter, noise: np.ndarray, added: np.ndarray, heavy: np.ndarray | None = None) -> Scatter:
    """Return the squared scale and the degrees of freedom of each estimate's error, as a t distribution.

    Its variance is the `noise` of counting, plus a part from donors that is unknown, plus what is `added` because it
    leaves no scatter. The unknown parts are inverse gamma over the types. Their level, their likeness and their trend
    with the noise are summed over on a grid, so that a few types say little and many say much.

    `heavy` is the variance of a further error that has the tails of a donor's bias.
    """
    n_types = len(noise)
    centred = np.log(noise) - np.log(noise).mean()
    estimates = np.log(np.maximum(scatter.variance, noise))
    step = min(0.4, np.sqrt(2 / scatter.df.max()))
    grid = np.arange(estimates.min() - REACH, estimates.max() + REACH, step)

    variances = noise[:, None] + np.exp(grid + TRENDS[:, None, None] * centred[:, None])  # (trends, types, grid)
    log_likelihood = -scatter.df[:, None] / 2 * (np.log(variances) + scatter.variance[:, None] / variances)
    likelihood = np.exp(log_likelihood - log_likelihood.max((0, 2), keepdims=True))

    levels = np.linspace(estimates.min() - 4, estimates.max() + 8, N_LEVELS)
    distance = grid - levels[:, None]
    priors = special.softmax(-PRIOR_DFS[:, None, None] / 2 * (distance + np.exp(-distance)), axis=-1)
    priors = priors.reshape(-1, len(grid))
    log_evidence = np.log(likelihood @ priors.T + 1e-300)  # (trends, types, priors)
    # The level's prior is flat in the log of the whole variance, which without other types gives Student's test.
    log_hyperprior = np.tile(special.log_expit(levels - np.log(noise).min()), len(PRIOR_DFS))
    log_hyperprior = log_hyperprior + np.log(TREND_CHANCES)[:, None, None]
    others = log_evidence.sum(1, keepdims=True) - log_evidence
    worth = further_types(n_types) / max(n_types - 1, 1)
    hyperposterior = special.softmax(log_hyperprior + worth * others, axis=(0, 2))
    posterior = likelihood * (hyperposterior @ priors) + 1e-300
    posterior /= posterior.sum((0, 2), keepdims=True)

    weights, variances = np.concatenate(posterior, axis=1), np.concatenate(variances + added[:, None], axis=1)
    is_used = (weights > 1e-9).any(0)
    weights, variances = weights[:, is_used], variances[:, is_used]
    if heavy is not None and heavy.any():
        weights = np.hstack([chance * weights for chance in HEAVY_CHANCES])
        variances = np.hstack([variances + heavy[:, None] / precision for precision in HEAVY_PRECISIONS])
    points = _upper_points(weights, np.sqrt(variances))
    df = np.exp(np.interp(-points[1] / points[0], -T_POINTS[:, 1] / T_POINTS[:, 0], np.log(DFS)))
    return Scatter((points[0] / special.stdtrit(df, TAILS[0])) ** 2, df)


def _upper_points(weights: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """Return the points above which `TAILS` of each row's mixture of normals lie, by Newton's method in logs."""
    points = -special.ndtri(TAILS)[:, None] * np.exp((weights * np.log(sds)).sum(1))
    for _ in range(5):
        z = points[..., None] / sds
        tail = (weights * special.ndtr(-z)).sum(-1)
        slope = (weights * z * np.exp(-(z**2) / 2)).sum(-1) / np.sqrt(2 * np.pi) / tail
        points = points * np.exp(np.log(tail / TAILS[:, None]) / slope)
    return points
