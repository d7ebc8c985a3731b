"""The types that stand for "no change", since shares alone cannot tell what rose from what fell."""

from typing import NamedTuple

import numpy as np

NEAR_MEDIAN_SDS = 2.5  # types whose change is this close to the median's stand for it
SURE_SHARE = 0.3  # of the types, which all get the full weight, so that no single one rules


class Yardstick(NamedTuple):
    """What each type is set against."""

    weights: np.ndarray  # of the types in the yardstick as a whole
    bases: np.ndarray  # the same in each type's row, without that type
    doubt: np.ndarray  # the variance that the choice of its base adds to each type's effect


def named_yardstick(reference: int, n_types: int) -> Yardstick:
    """Set every type against one."""
    weights = np.eye(n_types)[reference]
    return Yardstick(weights, np.tile(weights, (n_types, 1)), np.zeros(n_types))


def median_yardstick(changes: np.ndarray, variances: np.ndarray) -> Yardstick:
    """Set every type against the median one, joined by those whose change cannot be told from its own."""
    precisions = 1 / np.maximum(variances, np.quantile(variances, SURE_SHARE))
    order = np.argsort(changes)
    median = order[np.searchsorted(precisions[order].cumsum(), precisions.sum() / 2)]
    weights = precisions * (np.abs(changes - changes[median]) <= NEAR_MEDIAN_SDS * np.sqrt(variances))
    others = 1 - np.eye(len(changes))
    bases = weights * others
    doubt = np.zeros(len(changes))
    if not bases[median].any():  # then any of the others could be the unchanged one
        bases[median] = precisions * others[median]
        doubt[median] = np.average((changes - changes[median]) ** 2, weights=bases[median])
    return Yardstick(weights / weights.sum(), bases / bases.sum(1, keepdims=True), doubt)
