"""Cells scaled to a common total, in memory."""

from functools import partial

import numpy as np
from scipy import sparse

from .._input import Expression
from .._learn.normalise import normalised


def _block(slots: np.ndarray, target: float, block: sparse.csr_array, _rows: np.ndarray) -> sparse.csr_array:
    return normalised(block, slots, np.ones(len(slots), bool), slots.max() + 1, target)


def scaled(source: Expression, rows: np.ndarray, slots: np.ndarray, target: float) -> sparse.csr_array:
    """Return the ascending `rows`, unlogged and summing to `target`, with each column moved to its slot."""
    return sparse.vstack(list(source.map(partial(_block, slots, target), rows, "Reading")), format="csr")
