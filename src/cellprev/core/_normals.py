"""Mixtures of normal distributions, part of whose variance is shared with other such mixtures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax


def apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply each matrix by its vector."""
    return (matrices @ vectors[..., None])[..., 0]


def outer(vectors: np.ndarray) -> np.ndarray:
    """Return each vector's outer product with itself."""
    return vectors[..., :, None] * vectors[..., None, :]


def symmetric_root(covariances: np.ndarray) -> np.ndarray:
    """Return symmetric square roots. Unlike Cholesky's, they exist where rounding has left a variance under zero."""
    variances, axes = np.linalg.eigh(covariances)
    return axes * np.sqrt(variances.clip(0))[..., None, :] @ axes.mT


def covariance_root(covariance: np.ndarray) -> np.ndarray:
    """Return Cholesky's root where there is one, since it takes a tenth of the time."""
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        return symmetric_root(covariance)


def add_diagonal(matrices: np.ndarray, values: np.ndarray | float) -> np.ndarray:
    """Add to the diagonals in place, and return the matrices."""
    np.einsum("...ii->...i", matrices)[...] += values
    return matrices


class Quadratic(NamedTuple):
    """A log-likelihood near a point, or one for each component of a mixture."""

    point: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    information: np.ndarray  # minus the Hessian

    def moved_to(self, point: np.ndarray) -> Quadratic:
        """Return the same function, as seen from another point."""
        step = point - self.point
        gradient = self.gradient - apply(self.information, step)
        value = self.value + ((self.gradient + gradient) * step).sum(-1) / 2
        return Quadratic(point, value, gradient, self.information)

    def blurred(self, covariances: np.ndarray) -> Quadratic:
        """Return the log-likelihood of the mean of a normal variable, given this one of the variable itself."""
        stretch = np.eye(self.point.shape[-1]) + self.information @ covariances
        inverse = np.linalg.inv(stretch)
        gradient = apply(inverse, self.gradient)
        gain = (self.gradient * apply(covariances, gradient)).sum(-1) - np.linalg.slogdet(stretch)[1]
        return Quadratic(self.point, self.value + gain / 2, gradient, inverse @ self.information)


class NormalMixture(NamedTuple):
    """Each array has a first axis of components."""

    log_weights: np.ndarray  # up to a constant
    means: np.ndarray
    covariances: np.ndarray
    loadings: np.ndarray  # on shared standard normal errors, whose variance is part of `covariances`

    @classmethod
    def join(cls, parts: Sequence[NormalMixture]) -> NormalMixture:
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    @property
    def weights(self) -> np.ndarray:
        return softmax(self.log_weights)

    @property
    def mean(self) -> np.ndarray:
        return self.weights @ self.means

    @property
    def own_covariances(self) -> np.ndarray:
        """The covariances given the shared errors."""
        return self.covariances - self.loadings @ self.loadings.mT

    def take(self, components: np.ndarray) -> NormalMixture:
        return NormalMixture(*(values[components] for values in self))

    def as_one_normal(self) -> NormalMixture:
        """Return the normal distribution with the same mean and covariance."""
        covariances = self.covariances + outer(self.means - self.mean)
        moments = (np.tensordot(self.weights[None], values, 1) for values in (self.means, covariances, self.loadings))
        return NormalMixture(np.zeros(1), *moments)

    def scaled(self, factor: float) -> NormalMixture:
        return NormalMixture(
            self.log_weights, factor * self.means, factor**2 * self.covariances, factor * self.loadings
        )

    def with_own_error(self, sd: float) -> NormalMixture:
        """Add an independent error to each coordinate."""
        return self._replace(covariances=add_diagonal(self.covariances.copy(), sd**2)) if sd else self

    def with_coordinate(self, sd: float) -> NormalMixture:
        """Add a coordinate that is the sum of an error of its own and a further shared one, both of this size."""
        covariances = np.pad(self.covariances, [(0, 0), (0, 1), (0, 1)])
        loadings = np.pad(self.loadings, [(0, 0), (0, 1), (0, 1)])
        covariances[:, -1, -1] = 2 * sd**2
        loadings[:, -1, -1] = sd
        return NormalMixture(self.log_weights, np.pad(self.means, [(0, 0), (0, 1)]), covariances, loadings)

    def with_shared_error(self, sd: float) -> NormalMixture:
        """Add a further shared error to each coordinate, unless its size is zero."""
        if not sd:
            return self
        root = np.broadcast_to(sd * np.eye(self.means.shape[1]), self.covariances.shape)
        return self.with_own_error(sd)._replace(loadings=np.concatenate([self.loadings, root], 2))

    def given_shared(self, mean: np.ndarray, root: np.ndarray) -> NormalMixture:
        """Give the shared errors this mean and this square root of their covariance."""
        loadings = self.loadings @ root
        covariances = self.own_covariances + loadings @ loadings.mT
        return NormalMixture(self.log_weights, self.means + self.loadings @ mean, covariances, loadings)

    def updated(self, likelihood: Quadratic) -> NormalMixture:
        """Return the posterior. The weights gain the log of each component's evidence."""
        blurred = likelihood.moved_to(self.means).blurred(self.covariances)
        absorbed = self.covariances @ blurred.information
        return NormalMixture(
            log_weights=self.log_weights + blurred.value,
            means=self.means + apply(self.covariances, blurred.gradient),
            covariances=self.covariances - absorbed @ self.covariances,
            loadings=self.loadings - absorbed @ self.loadings,
        )

    def draw(self, shared_noise: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw once for each row of standard normal `shared_noise`. Return the draws and their components."""
        components = rng.choice(len(self.means), len(shared_noise), p=self.weights)
        draws = rng.standard_normal((len(shared_noise), self.means.shape[1]))
        for component in np.unique(components):
            rows = components == component
            normal = self.take(component)
            shared = shared_noise[rows, : normal.loadings.shape[1]] @ normal.loadings.T
            draws[rows] = normal.means + shared + draws[rows] @ covariance_root(normal.own_covariances).T
        return draws, components
