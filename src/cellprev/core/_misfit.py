"""Whether a sample looks like the reference, judged by how the reference's own held-out donors look."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

STATISTICS = ("displacement", "unknown", "foreign")
FLOORS = np.array([0.3, 0.02, 0.005])  # added to each statistic before its logarithm is taken
PRIOR_SPREAD = 0.3  # of those logarithms between donors; it counts as three donors
LONE_DONOR = np.array([2.5, 0.1, 0.05])  # the limits where no donor can be held out
PRIOR_DISPLACEMENT = 0.08  # per dimension, for the same case
LIMIT_SDS = 2.2
FOREIGN_GENES, FOREIGN_FOLD = 20, 3
STRANGE_SDS = 2.5


@dataclass(frozen=True)
class Landmarks:
    """Where the training cells of each type lie, and which genes they express."""

    means: np.ndarray  # (n_types, n_features)
    whitener: np.ndarray  # makes the scatter within types a standard normal
    detection: np.ndarray | None  # share of each type's cells that express each gene

    def residuals(self, features: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return each cell's whitened offset from the centre of its predicted type."""
        return ((features - self.means[predicted]) @ self.whitener).clip(-1000, 1000).astype(np.float16)

    def foreign(self, detected: np.ndarray, predicted: np.ndarray, present: np.ndarray) -> float:
        """Return the share of cells that express a gene far beyond what their types explain, for the top genes."""
        if self.detection is None or not detected.any():
            return 0.0
        expected = np.bincount(predicted, minlength=len(self.means)).astype(np.float32) @ self.detection * present
        excess = detected - 2 * np.sqrt(detected) - FOREIGN_FOLD * expected * detected.sum() / expected.sum()
        return float(np.sort(excess)[-FOREIGN_GENES:].clip(0).mean() / len(predicted))


def fit_landmarks(features: np.ndarray, labels: np.ndarray, n_types: int, detected: np.ndarray | None) -> Landmarks:
    """Summarise labelled cells. `detected` counts the cells of each type that express each gene."""
    sizes, width = np.bincount(labels, minlength=n_types)[:, None], features.shape[1]
    means = np.zeros((n_types, width))
    np.add.at(means, labels, features)
    means /= np.maximum(sizes, 1)
    offsets = features - means[labels]
    scatter = (offsets.T @ offsets + width * 0.1 * (features.var(0).mean() or 1) * np.eye(width)) / len(labels)
    whitener = np.linalg.inv(np.linalg.cholesky(scatter)).T
    if detected is not None:
        detected = ((detected + 2 * (detected.sum(0) + 1) / len(labels)) / (sizes + 2)).astype(np.float32)
    return Landmarks(means.astype(np.float32), whitener.astype(np.float32), detected)


class Appearance(NamedTuple):
    """How one sample's cells differ from their predicted types."""

    residuals: np.ndarray
    predicted: np.ndarray
    foreign: float

    def groups(self) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """Return the type, rows and residuals of each predicted type with enough cells to judge."""
        rows = {
            kind: np.flatnonzero(self.predicted == kind) for kind in np.flatnonzero(np.bincount(self.predicted) > 2)
        }
        return [(int(kind), index, self.residuals[index].astype(np.float32)) for kind, index in rows.items()]


def _displacement(residuals: np.ndarray) -> float:
    """Return the squared length of the mean, less what sampling noise adds to it."""
    n_cells = len(residuals)
    return float(((residuals.sum(0) ** 2).sum() - np.vdot(residuals, residuals)) / (n_cells * (n_cells - 1)))


def _strange(residuals: np.ndarray, limit: float) -> np.ndarray:
    """Mark the cells that lie beyond `limit` in the direction that the other outlying cells take."""
    squares = np.einsum("ij,ij->i", residuals, residuals)
    weights = np.ones(len(residuals), np.float32)
    for _ in range(4):
        total = weights @ residuals
        along = residuals @ total
        length = np.sqrt(np.maximum(total @ total - 2 * weights * along + weights**2 * squares, 1e-6))
        reach = (along - weights * squares) / length  # a cell does not vote for its own direction
        weights = reach.clip(0.1, 2 * limit) ** 2
    return reach > limit


class Misfit(NamedTuple):
    """The verdict on one sample."""

    statistics: np.ndarray
    """Its displacement as a multiple of a typical donor's, its share of unknown cells, and its foreign genes."""
    exceeded: np.ndarray
    strange: np.ndarray
    """Marks the cells that look like no type."""


@dataclass(frozen=True)
class Norms:
    """What is ordinary for a donor that the classifier never saw."""

    displacement: np.ndarray  # typical, per type
    limits: np.ndarray  # of the `STATISTICS`

    def judge(self, sample: Appearance) -> Misfit:
        """Compare a sample with the norms."""
        strange, seen, usual = np.zeros(len(sample.predicted), bool), 0.0, 0.0
        for kind, rows, residuals in sample.groups():
            typical = self.displacement[kind]
            strange[rows] = _strange(residuals, STRANGE_SDS + typical**0.5)
            seen += len(rows) * max(_displacement(residuals), 0)
            usual += len(rows) * typical + residuals.shape[1] ** 0.5
        statistics = np.array([seen / usual if usual else 0, strange.sum() / max(len(strange), 1), sample.foreign])
        return Misfit(statistics, statistics > self.limits, strange)


def learn_norms(samples: Sequence[Appearance], n_types: int, width: int) -> Norms:
    """Learn the norms from held-out samples. With fewer than two, use the priors."""
    found = [(kind, len(rows), _displacement(r)) for sample in samples for kind, rows, r in sample.groups()]
    if len(samples) < 2 or not found:
        return Norms(np.full(n_types, PRIOR_DISPLACEMENT * width), LONE_DONOR)
    kinds, sizes, values = map(np.array, zip(*found, strict=True))
    logs, weights = np.log(values.clip(0) + 0.01 * width), sizes / (sizes + 10)
    overall = np.average(logs, weights=weights)
    typical = np.exp(
        (np.bincount(kinds, weights * logs, n_types) + 2 * overall) / (np.bincount(kinds, weights, n_types) + 2)
    )
    logs = np.log([Norms(typical, LONE_DONOR).judge(sample).statistics + FLOORS for sample in samples])
    n = len(samples)
    spread = np.sqrt((n * logs.var(0) + 3 * PRIOR_SPREAD**2) / (n + 2) * (1 + 1 / n))
    return Norms(typical, np.exp(logs.mean(0) + LIMIT_SDS * spread) - FLOORS)
