"""Whether a sample looks like the reference, judged by how the reference's own held-out donors look."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._classify import Residuals, TypeResiduals
from .._compiling import ARITHMETIC, compiled


class Statistics(NamedTuple):
    """The measures of a sample's misfit, or one number about each of them."""

    displacement: float  # of its types from their centroids, as a multiple of a typical donor's
    outlier_fraction: float
    foreign_score: float


LOG_OFFSETS = np.array(Statistics(0.3, 0.02, 0.005))  # added to each statistic before its logarithm is taken
PRIOR_SD = 0.3  # of those logarithms between donors; it counts as three donors
LIMIT_SDS = 2.2
PRIOR_LIMITS = np.array(Statistics(2.5, 0.1, 0.05))  # where no donor can be held out
PRIOR_DISPLACEMENT = 0.08  # per feature, for the same case
OUTLIER_SDS = 2.5


def _displacement(residuals: np.ndarray) -> float:
    """Return the squared length of the mean, less what sampling noise adds to it."""
    n_cells = len(residuals)
    total = np.ones(n_cells, residuals.dtype) @ residuals
    return float((total @ total - np.vdot(residuals, residuals)) / (n_cells * (n_cells - 1)))


@compiled(**ARITHMETIC)
def _outliers(residuals: np.ndarray, limit: float) -> np.ndarray:
    """Mark the cells that lie beyond `limit` in the direction that the other outlying cells take."""
    n_cells, n_features = residuals.shape
    weights = np.ones(n_cells, np.float32)
    is_outlier = np.zeros(n_cells, np.bool_)
    for _ in range(4):
        direction = np.zeros(n_features, np.float32)
        for cell in range(n_cells):
            weight = weights[cell]
            for k in range(n_features):
                direction[k] += weight * residuals[cell, k]
        for cell in range(n_cells):
            product = squared_length = np.float32(0)
            for k in range(n_features):
                of_others = direction[k] - weights[cell] * residuals[cell, k]
                product += of_others * residuals[cell, k]
                squared_length += of_others * of_others
            projection = product / np.sqrt(squared_length + 1e-6)
            weights[cell] = min(max(projection, 0.1), 2 * limit) ** 2
            is_outlier[cell] = projection > limit
    return is_outlier


class Misfit(NamedTuple):
    """How one sample differs from the reference."""

    statistics: Statistics
    is_outlier: np.ndarray  # marks the cells that look like no type
    offset: np.ndarray  # the direction in which its types lie from their centroids


@dataclass(frozen=True)
class MisfitBaseline:
    """What is ordinary for a donor that the classifier never saw."""

    displacement: np.ndarray  # typical, per type
    limits: np.ndarray  # of the `Statistics`, in their order

    @property
    def displacement_limit(self) -> float:
        return float(Statistics(*self.limits).displacement)

    def pooled_displacement(self, samples: Sequence[Residuals]) -> float:
        """Return how far the samples' types lie from their centroids, as a multiple of a typical donor's."""
        groups = [group for sample in samples for group in sample.by_type()]
        return self._displacement(groups)

    def _displacement(self, groups: Sequence[TypeResiduals]) -> float:
        observed = 0.0
        expected = 0.0
        for label, rows, residuals in groups:
            observed += len(rows) * max(_displacement(residuals), 0)
            expected += len(rows) * self.displacement[label] + residuals.shape[1] ** 0.5
        return observed / expected if expected else 0.0

    def measure(self, sample: Residuals) -> Misfit:
        """Compare a sample with the baseline."""
        groups = sample.by_type()
        is_outlier = np.zeros(len(sample.predicted), bool)
        for label, rows, residuals in groups:
            is_outlier[rows] = _outliers(residuals, OUTLIER_SDS + self.displacement[label] ** 0.5)
        statistics = Statistics(
            displacement=self._displacement(groups),
            outlier_fraction=is_outlier.sum() / max(len(is_outlier), 1),
            foreign_score=sample.foreign_score,
        )
        # Each sizeable type counts about once, so that the offset does not depend on the composition.
        weights = [len(group.rows) / (len(group.rows) + 10) for group in groups]
        offset = np.zeros(sample.values.shape[1])
        if groups:
            offset = np.average([group.values.mean(0) for group in groups], axis=0, weights=weights)
        return Misfit(statistics, is_outlier, offset)


def fit_baseline(samples: Sequence[Residuals], n_types: int, n_features: int) -> MisfitBaseline:
    """Learn the baseline from held-out samples. With fewer than two, use the priors."""
    groups = [
        (group.label, len(group.rows), _displacement(group.values)) for sample in samples for group in sample.by_type()
    ]
    if len(samples) < 2 or not groups:
        return MisfitBaseline(np.full(n_types, PRIOR_DISPLACEMENT * n_features), PRIOR_LIMITS)

    # Each type's geometric mean is shrunk toward that of all types, which counts as two samples.
    labels, sizes, displacements = map(np.array, zip(*groups, strict=True))
    log_displacements = np.log(displacements.clip(0) + 0.01 * n_features)
    weights = sizes / (sizes + 10)
    overall = np.average(log_displacements, weights=weights)
    type_sums = np.bincount(labels, weights * log_displacements, n_types)
    type_weights = np.bincount(labels, weights, n_types)
    typical = np.exp((type_sums + 2 * overall) / (type_weights + 2))

    provisional = MisfitBaseline(typical, PRIOR_LIMITS)
    logs = np.log(np.array([provisional.measure(sample).statistics for sample in samples]) + LOG_OFFSETS)
    n_samples = len(samples)
    variance = (n_samples * logs.var(0) + 3 * PRIOR_SD**2) / (n_samples + 2)
    predictive_sd = np.sqrt(variance * (1 + 1 / n_samples))
    return MisfitBaseline(typical, np.exp(logs.mean(0) + LIMIT_SDS * predictive_sd) - LOG_OFFSETS)
