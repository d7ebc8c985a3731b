"""Sums over groups of cells."""

import numpy as np
from scipy import sparse

from .._compiling import compiled
from .normalise import unsigned


def group_sums(x: np.ndarray | sparse.csr_array, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the sum of each group's rows, `(n_groups, n_columns)`."""
    if isinstance(x, np.ndarray):
        ones = np.ones(len(groups), np.float32)
        return sparse.csr_array((ones, (groups, np.arange(len(groups)))), shape=(n_groups, len(groups))) @ x
    sums = np.zeros((n_groups, x.shape[1]), x.dtype)
    _add_rows(x.indptr, unsigned(x.indices), x.data, groups.astype(np.intp), sums)
    return sums


@compiled()
def _add_rows(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, groups: np.ndarray, out: np.ndarray) -> None:
    """Several times as fast as a product of two sparse matrices."""
    for cell in range(len(groups)):
        row = out[groups[cell]]
        genes = indices[indptr[cell] : indptr[cell + 1]]
        values = data[indptr[cell] :]
        for entry in range(len(genes)):
            row[genes[entry]] += values[entry]


def detections(block: sparse.csr_array, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Count the cells of each group that express each column's gene, `(n_groups, n_columns)`."""
    counts = np.zeros((n_groups, block.shape[1]), np.int32)
    _add_rows(block.indptr, unsigned(block.indices), block.data > 0, groups, counts)
    return counts
