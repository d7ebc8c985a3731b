"""One pass over sparse rows that picks genes, scales each cell and counts the genes detected."""

import numba
import numpy as np
from scipy import sparse


def normalised(
    block: sparse.csr_array, columns: np.ndarray, counted: np.ndarray, width: int, target: float
) -> sparse.csr_array:
    """Scale each cell so that its `counted` columns sum to `target`, and move each column to its place in `columns`.

    Those with a place of -1 are dropped, and those that share a place are summed.
    """
    starts = np.zeros(block.shape[0] + 1, np.int32 if block.nnz < 2**31 else np.int64)
    places, values = np.empty(block.nnz + 1, starts.dtype), np.empty(block.nnz + 1, np.float32)
    lookup = np.where(counted, columns, -2).astype(np.int32)
    _pick(block.indptr, unsigned(block.indices), block.data, lookup, target, starts, places, values)
    result = sparse.csr_array((values[: starts[-1]], places[: starts[-1]], starts), shape=(block.shape[0], width))
    if np.bincount(columns + 1)[1:].max(initial=0) > 1:
        result.sum_duplicates()
    return result


def unsigned(indices: np.ndarray) -> np.ndarray:
    """View indices as unsigned, which spares compiled code a test for negative ones."""
    return indices.view(f"u{indices.itemsize}")


@numba.njit(cache=True, nogil=True)
def _pick(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    lookup: np.ndarray,
    target: float,
    starts: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
) -> None:
    end = np.uint64(0)
    for cell in range(len(starts) - 1):
        total, genes, counts = 0.0, indices[indptr[cell] : indptr[cell + 1]], data[indptr[cell] : indptr[cell + 1]]
        for entry in range(len(genes)):
            place, value = lookup[genes[entry]], counts[entry]
            total += value * (place > -2)
            places[end], values[end] = place, value  # always written, and kept only if the end moves: no branch
            end += np.uint64((place >= 0) & (value > 0))
        starts[cell + 1] = end
        kept, factor = values[starts[cell] : starts[cell + 1]], target / total if total > 0 else 0.0
        for entry in range(len(kept)):
            kept[entry] *= factor


def detections(block: sparse.csr_array, groups: np.ndarray, n_groups: int) -> np.ndarray:
    """Count the cells of each group that express each column's gene, `(n_groups, n_columns)`."""
    counts = np.zeros((n_groups, block.shape[1]), np.int32)
    _detect(block.indptr, unsigned(block.indices), block.data, groups, counts)
    return counts


@numba.njit(cache=True, nogil=True)
def _detect(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, groups: np.ndarray, counts: np.ndarray) -> None:
    for cell in range(len(groups)):
        row, genes, values = counts[groups[cell]], indices[indptr[cell] : indptr[cell + 1]], data[indptr[cell] :]
        for entry in range(len(genes)):
            row[genes[entry]] += values[entry] > 0
