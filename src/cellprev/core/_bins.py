"""Black boxes that need no classifier."""

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Seed


def bins(values: ArrayLike, *, n_bins: int, low: float, high: float) -> np.ndarray:
    """Return the bin of each value: one below `low`, one from `high` up, and equal ones between, as in the paper."""
    values = np.asarray(values, float)
    if n_bins < 3 or not low < high or np.isnan(values).any():
        raise ValueError("Binning needs three or more bins, `low` under `high`, and values that are not NaN.")
    return np.digitize(values, np.linspace(low, high, n_bins - 1))


def clusters(points: ArrayLike, *, n_clusters: int, fit_on: ArrayLike | None = None, rng: Seed = 0) -> np.ndarray:
    """Return each point's k-means cluster. The clusters never see a label, so any cells may shape them.

    Parameters
    ----------
    points
        Shape `(n_cells, n_features)`.
    fit_on
        The points that shape the clusters, by default all. With the same ones and `rng`, calls agree on the clusters.
    """
    from sklearn.cluster import KMeans

    model = KMeans(n_clusters, random_state=int(np.random.default_rng(rng).integers(2**31)))
    return model.fit(np.asarray(points if fit_on is None else fit_on, float)).predict(np.asarray(points, float))
