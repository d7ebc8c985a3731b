"""What a reference keeps of each type's expression, so that it can be fitted to any query's genes and platform."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .._classify import detections, group_sums, logged, subsample
from .linear import factor_scores, group_means
from .mismatch import marker_mismatch

MIN_PROFILE_CELLS = 3  # the mean of fewer would give a cell's expression away
DETECTED_VARIANCE = 0.25  # of a gene's log, among the cells of a type in which it is detected
MARKERS_PER_TYPE = 50
MARKER_LIMITS = (500, 2000)
N_RIVALS = 7  # the nearest types, against each of which a type gets markers
N_FACTORS = 15
FACTOR_CELLS = 5000
MAX_DONORS = 20  # that are held out to see how much each type varies
MIN_DONOR_CELLS = 20  # of a type, both in the held-out donor and in the rest


@dataclass(frozen=True)
class Profiles:
    """Means over the cells of each type, as arrays `(n_profiles, n_genes)`. Cells are scaled to 10,000 counts."""

    types: np.ndarray  # the reference's number for each row. A type with hardly any cells has none
    sizes: np.ndarray
    means: np.ndarray
    log_means: np.ndarray
    detection_rates: np.ndarray
    factors: np.ndarray  # loadings of the logs' covariance within types, (n_genes, n_factors)
    donor_mismatch: np.ndarray  # of a held-out donor's cells to their own type

    @property
    def log_variances(self) -> np.ndarray:
        """The variance of the logs, nearly all of which comes from whether a gene is detected."""
        dropout = self.log_means**2 * (1 / self.detection_rates.clip(1e-6) - 1)
        return dropout + DETECTED_VARIANCE * self.detection_rates

    def target_sum(self, genes: np.ndarray) -> float:
        """Return how many of an average type's 10,000 counts fall on these genes."""
        return float(self.means[:, genes].sum(1).mean())

    def on_genes(self, genes: np.ndarray) -> Profiles:
        """Return the profiles of cells in which only these genes were measured, scaled to `target_sum`."""
        means = self.means[:, genes]
        detection_rates = self.detection_rates[:, genes]
        scale = self.target_sum(genes) / (means.sum(1, keepdims=True) + 1e-9)
        if_detected = np.expm1(self.log_means[:, genes] / detection_rates.clip(1e-6))
        log_means = detection_rates * np.log1p(scale * if_detected)
        return Profiles(
            self.types, self.sizes, scale * means, log_means, detection_rates, self.factors[genes], self.donor_mismatch
        )

    def markers(self) -> np.ndarray:
        """Return the genes that best tell each type from its nearest others, taking turns between the pairs."""
        n_types, n_genes = self.log_means.shape
        n_markers = min(n_genes, int(np.clip(MARKERS_PER_TYPE * n_types, *MARKER_LIMITS)))
        variances = self.log_variances
        sizes = self.sizes[:, None].astype(np.float32)
        variances = (sizes * variances + 5 * variances.mean(0)) / (sizes + 5) + 0.15 * variances.mean()
        products = self.log_means @ self.log_means.T
        distances = products.diagonal() - 2 * products  # squared, up to a constant in each row
        np.fill_diagonal(distances, np.inf)
        best_rank = np.full(n_genes, n_genes)
        for label, rivals in enumerate(distances.argsort(1)[:, : min(N_RIVALS, n_types - 1)]):
            differences = self.log_means[label] - self.log_means[rivals]
            for scores in differences / np.sqrt(variances[label] + variances[rivals]):
                top = np.argpartition(-scores, n_markers - 1)[:n_markers]
                top = top[np.argsort(-scores[top], kind="stable")]
                best_rank[top] = np.minimum(best_rank[top], np.arange(n_markers))
        return np.sort(np.argsort(best_rank, kind="stable")[:n_markers])


def fit_profiles(
    x: sparse.csr_array, labels: np.ndarray, donors: np.ndarray, rng: np.random.Generator
) -> Profiles | None:
    """Summarise cells that are scaled to 10,000 counts. There is nothing to adapt without two sizeable types."""
    sizes = np.bincount(labels)
    types = np.flatnonzero(sizes >= MIN_PROFILE_CELLS)
    if len(types) < 2:
        return None
    logs = logged(x)
    log_means = group_means(logs, labels, len(sizes))
    profiles = Profiles(
        types=types,
        sizes=sizes[types],
        means=group_means(x, labels, len(sizes))[types],
        log_means=log_means[types],
        detection_rates=(detections(x, labels, len(sizes))[types] / sizes[types, None]).astype(np.float32),
        factors=np.zeros((x.shape[1], 0), np.float32),
        donor_mismatch=_donor_mismatch(x, labels, donors)[types],
    )

    rows = subsample(labels, FACTOR_CELLS, rng)
    markers = profiles.markers()
    logs = logs[rows]
    scores = factor_scores(logs[:, markers].toarray() - log_means[:, markers][labels[rows]], N_FACTORS)
    factors = logs.T @ scores - log_means.T @ group_sums(scores, labels[rows], len(sizes))
    return replace(profiles, factors=factors)


def _donor_mismatch(x: sparse.csr_array, labels: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """Return the mean mismatch of each type in one donor to that type in the others. A tumour's is large."""
    sizes = np.bincount(labels)
    sums = group_sums(x, labels, len(sizes))
    total = np.zeros(len(sizes))
    n_donors = np.zeros(len(sizes))
    for donor in np.argsort(-np.bincount(donors), kind="stable")[:MAX_DONORS]:
        is_own = donors == donor
        own_sizes = np.bincount(labels[is_own], minlength=len(sizes))
        rest_sizes = sizes - own_sizes
        in_rest = rest_sizes >= MIN_PROFILE_CELLS
        compared = np.minimum(own_sizes, rest_sizes) >= MIN_DONOR_CELLS
        if not compared.any():
            continue
        own_sums = group_sums(x[is_own], labels[is_own], len(sizes))
        rest = (sums - own_sums)[in_rest].clip(0) / rest_sizes[in_rest, None].astype(np.float32)
        own = own_sums[compared] / own_sizes[compared, None].astype(np.float32)
        mismatch = marker_mismatch(rest, own, own_sizes[compared])
        total[compared] += mismatch[:, compared[in_rest]].diagonal()
        n_donors += compared
    return total / n_donors.clip(1)
