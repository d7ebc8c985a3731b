"""A mixture of Student distributions in the query's own components, which draws the lines between types where the
query's cells are sparse."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

MAX_ROUNDS = 50
TOLERANCE = 0.02  # of the largest change in any cell's weights
TAIL_DF = 10
PRIOR_CELLS = 0.5  # of each component


class Mixture(NamedTuple):
    """Components with one scatter."""

    whitener: np.ndarray
    means: np.ndarray  # whitened, (n_components, n_dimensions)
    sizes: np.ndarray

    def log_joint(self, embedding: np.ndarray, own_weights: np.ndarray | None = None) -> np.ndarray:
        """Return each cell's log-density under each component, with the component's log-share added.

        `own_weights` takes each cell out of the means that it went into. Without that, a type that is absent would
        keep every cell that it was once given.
        """
        points = embedding @ self.whitener
        squared = (points**2).sum(1)[:, None] - 2 * points @ self.means.T + (self.means**2).sum(1)
        others = self.sizes + 1e-3
        if own_weights is not None:
            others = others - own_weights
            squared *= ((self.sizes + 1e-3) / others) ** 2
        spread = 1 + 1 / others  # a mean of few cells is itself uncertain
        n_dimensions = points.shape[1]
        log_density = -(TAIL_DF + n_dimensions) / 2 * np.log1p(squared.clip(0) / spread / TAIL_DF)
        return log_density - n_dimensions / 2 * np.log(spread) + np.log(self.sizes + PRIOR_CELLS)


def _from_weights(embedding: np.ndarray, weights: np.ndarray) -> Mixture:
    n_cells, n_dimensions = embedding.shape
    sizes = weights.sum(0)
    means = weights.T @ embedding / (sizes[:, None] + 1e-6)
    scatter = (embedding.T @ embedding - (means.T * sizes) @ means) / n_cells
    ridge = 1e-3 * embedding.var(0).mean() + 1e-9
    whitener = np.linalg.inv(np.linalg.cholesky(scatter + ridge * np.eye(n_dimensions))).T
    return Mixture(whitener, means @ whitener, sizes)


def fit_mixture(embedding: np.ndarray, start: np.ndarray, log_prior: np.ndarray) -> Mixture:
    """Run EM from the weights in `start`. Each cell has its own prior. Both are `(n_cells, n_components)`."""
    embedding = embedding.astype(float)
    weights = start.astype(float)
    for _ in range(MAX_ROUNDS):
        before = weights
        weights = softmax(log_prior + _from_weights(embedding, weights).log_joint(embedding, weights), axis=1)
        if np.abs(weights - before).max() < TOLERANCE:
            break
    return Mixture(*(values.astype(np.float32) for values in _from_weights(embedding, weights)))
