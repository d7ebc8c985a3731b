"""The default classifier: a neural network, a logistic regression and a forest on the same features."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import softmax

from ..core import fit_logistic
from .forest import Forest
from .network import Network, fit_network

WEIGHTS = np.array([0.6, 0.25, 0.15], np.float32)  # of the three members' log-probabilities
N_TREES = 32
VOTE_FLOOR = 0.01  # a type that got no vote is unlikely, not impossible


@dataclass(frozen=True)
class Blend:
    """The members, and the centre and scale of their input."""

    centre: np.ndarray
    scale: float
    network: Network
    slopes: np.ndarray
    intercepts: np.ndarray
    forest_axes: np.ndarray
    forest: Forest

    @property
    def name(self) -> str:
        return "blend"

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        """Return the weighted geometric mean of the members' probabilities, `(n_cells, n_types)`."""
        x = (features - self.centre) / self.scale
        votes = self.forest.predict_proba(x @ self.forest_axes)
        logits = [self.network.logits(x), x @ self.slopes + self.intercepts, np.log(votes + VOTE_FLOOR)]
        return softmax(sum(weight * member for weight, member in zip(WEIGHTS, logits, strict=True)), axis=1)


def fit_blend(features: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Blend:
    """Train on cells whose labels `y` take every value from 0 to `n_types - 1`."""
    # One scale for all columns: whitening would raise the noisy last components to the level of the first.
    centre = features.mean(0)
    scale = float(np.sqrt(features.var(0).mean())) or 1.0
    x = (features - centre) / scale
    axes = _forest_axes(x, y)
    forest = _fit_forest(np.asfortranarray(x @ axes, np.float32), y, rng)
    network = fit_network(x, y, rng)
    slopes, intercepts = fit_logistic(x, y, y.max() + 1)
    return Blend(centre, scale, network, slopes, intercepts, axes, forest)


def _fit_forest(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Forest:
    from sklearn.tree import ExtraTreeClassifier

    seeds = np.random.RandomState(rng.integers(2**31)).randint(2**31 - 1, size=N_TREES)
    trees = (ExtraTreeClassifier(min_samples_leaf=2, max_features=0.3, random_state=seed) for seed in seeds)
    return Forest.from_sklearn(tree.fit(x, y, check_input=False) for tree in trees)


def _forest_axes(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the linear discriminants and ten leading columns. Trees split along axes, so these suit them."""
    width = x.shape[1]
    n_types = y.max() + 1
    means = np.stack([x[y == label].mean(0) for label in range(n_types)])[y]
    within = (x - means).T @ (x - means) / len(x) + 0.05 * np.eye(width)
    between = means.T @ means / len(x)
    _, eigenvectors = linalg.eigh(between, within)  # in ascending order
    discriminants = eigenvectors[:, ::-1][:, : n_types - 1]
    return np.c_[discriminants, np.eye(width)[:, :10]].astype(np.float32)
