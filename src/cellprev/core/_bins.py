"""Black boxes that need no classifier."""

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Seed


def bins(values: ArrayLike, *, n_bins: int, low: float, high: float) -> np.ndarray:
    """Return the bin of each value: one below `low`, one from `high` up, and equal ones between, as in the paper.

    Examples
    --------
    >>> import cellprev as cpv
    >>> cpv.core.bins([-9, -1, 2, 9], n_bins=4, low=-4, high=4)
    array([0, 1, 2, 3])
    """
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

    Examples
    --------
    >>> import cellprev as cpv
    >>> found = cpv.core.clusters([[0, 0], [0, 1], [9, 9]], n_clusters=2)
    >>> found == found[0]
    array([ True,  True, False])
    """
    from sklearn.cluster import KMeans

    seed = int(np.random.default_rng(rng).integers(2**31))
    training_points = np.asarray(points if fit_on is None else fit_on, float)
    model = KMeans(n_clusters, random_state=seed).fit(training_points)
    return model.predict(np.asarray(points, float))
