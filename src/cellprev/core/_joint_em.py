"""The joint maximum of the paper's model."""

from typing import NamedTuple

import numpy as np

from ._estimators import rates
from ._mixture import TINY


class Mode(NamedTuple):
    """A joint maximum, for each sample."""

    prevalence: np.ndarray
    rates: np.ndarray


def joint_em(
    type_pseudocounts: np.ndarray, rate_pseudocounts: np.ndarray, counts: np.ndarray, *, tolerance: float, max_iter: int
) -> Mode:
    """Run EM on the prevalences and the rates together."""
    n_types = len(type_pseudocounts)
    prevalence = np.full((len(counts), n_types), 1 / n_types)
    matrix = rates(rate_pseudocounts + 1e-3)
    for _ in range(max_iter):
        joint = prevalence[:, :, None] * matrix
        frequencies = joint.sum(axis=1) + TINY
        expected_cells = joint * (counts / frequencies)[:, None]
        previous = prevalence
        prevalence = rates(type_pseudocounts + expected_cells.sum(axis=2))
        matrix = rates(rate_pseudocounts + expected_cells)
        if np.abs(prevalence - previous).max() < tolerance:
            break
    return Mode(prevalence, matrix)
