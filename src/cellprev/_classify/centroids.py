"""Where each type's training cells lie among the features, and how far other cells lie from there."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .sums import group_sums

FOREIGN_GENES = 20  # that a sample's score is averaged over
FOREIGN_FOLD = 3  # a gene counts once it is detected this many times as often as expected
RESIDUAL_STEP = 0.25  # of a standard deviation. Kept this coarsely, each takes one byte
RIDGE = 0.1  # of the features' mean variance, added to the scatter within types once for each feature


@dataclass(frozen=True)
class Centroids:
    """The mean features of each type's training cells, their pooled scatter, and the genes that they express."""

    means: np.ndarray  # (n_types, n_features)
    whitener: np.ndarray  # makes the scatter within types a standard normal
    detection_rates: np.ndarray | None  # (n_types, n_genes). An embedding has none

    def residuals(self, features: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return each cell's whitened offset from the centroid of its predicted type, in units of `RESIDUAL_STEP`."""
        whitened = (features - self.means[predicted]) @ self.whitener
        return np.rint(whitened / RESIDUAL_STEP).clip(-127, 127).astype(np.int8)

    def foreign_score(self, detected: np.ndarray, predicted: np.ndarray, is_measured: np.ndarray) -> float:
        """Return the share of cells that express a gene far beyond what their types explain, for the top genes."""
        if self.detection_rates is None or not detected.any():
            return 0.0
        type_counts = np.bincount(predicted, minlength=len(self.means)).astype(np.float32)
        present = np.flatnonzero(type_counts)
        expected = type_counts[present] @ self.detection_rates[present] * is_measured
        allowed = FOREIGN_FOLD * expected * detected.sum() / expected.sum()  # at this sample's depth
        lower_bound = detected - 2 * np.sqrt(detected)
        top_excess = np.sort((lower_bound - allowed).clip(0))[-FOREIGN_GENES:]
        return float(top_excess.mean() / len(predicted))


def fit_centroids(features: np.ndarray, labels: np.ndarray, n_types: int, detected: np.ndarray | None) -> Centroids:
    """Summarise labelled cells. `detected` counts the cells of each type that express each gene."""
    n_cells, n_features = features.shape
    sizes = np.bincount(labels, minlength=n_types)[:, None]
    means = group_sums(features.astype(float), labels, n_types) / np.maximum(sizes, 1)

    offsets = features - means[labels]
    ridge = n_features * RIDGE * (features.var(0).mean() or 1)
    covariance = (offsets.T @ offsets + ridge * np.eye(n_features)) / n_cells
    whitener = np.linalg.inv(np.linalg.cholesky(covariance)).T

    detection_rates = None
    if detected is not None:
        pseudocounts = 2 * (detected.sum(0) + 1) / n_cells  # two cells that are like the average one
        detection_rates = ((detected + pseudocounts) / (sizes + 2)).astype(np.float32)
    return Centroids(means.astype(np.float32), whitener.astype(np.float32), detection_rates)


class TypeResiduals(NamedTuple):
    """The cells of one sample that are predicted to be of one type."""

    label: int
    rows: np.ndarray
    values: np.ndarray


class Residuals(NamedTuple):
    """How one sample's cells differ from the centroids of their predicted types."""

    values: np.ndarray  # (n_cells, n_features)
    predicted: np.ndarray
    foreign_score: float

    def by_type(self) -> list[TypeResiduals]:
        """Split by predicted type, leaving out those with under three cells."""
        groups = []
        for label in np.flatnonzero(np.bincount(self.predicted) > 2):
            rows = np.flatnonzero(self.predicted == label)
            groups.append(TypeResiduals(int(label), rows, self.values[rows]))
        return groups
