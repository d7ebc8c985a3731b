"""One pass over sparse rows that picks genes, scales each cell and counts the genes detected."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._compiling import compiled
from .._input import Expression, compressed_rows


class Tally(NamedTuple):
    """Where to count the cells that express each gene, by group."""

    groups: np.ndarray  # of each cell
    counts: np.ndarray  # `(n_groups, n_columns)`


def read_normalised(
    source: Expression, rows: np.ndarray, column_genes: np.ndarray, target_sum: float
) -> sparse.csr_array:
    """Return the ascending `rows`, unlogged and summing to `target_sum`, with one column for each gene."""
    blocks = source.map(partial(_all_genes, column_genes, target_sum), rows, "Reading")
    return sparse.vstack(list(blocks), format="csr")


def _all_genes(
    column_genes: np.ndarray, target_sum: float, block: sparse.csr_array, _rows: np.ndarray
) -> sparse.csr_array:
    return normalised(block, column_genes, np.ones(len(column_genes), bool), column_genes.max() + 1, target_sum)


def normalised(
    block: sparse.csr_array,
    columns: np.ndarray,
    counted: np.ndarray,
    width: int,
    target_sum: float,
    tally: Tally | None = None,
) -> sparse.csr_array:
    """Scale each cell's `counted` columns to `target_sum`, and move each column to its place in `columns`.

    Those with a place of -1 are dropped, and those that share a place are summed.
    """
    starts = np.zeros(block.shape[0] + 1, np.int32 if block.nnz < 2**31 else np.int64)
    places = np.empty(block.nnz + 1, starts.dtype)
    values = np.empty(block.nnz + 1, np.float32)
    lookup = np.where(counted, columns, -2).astype(np.int32)
    _pick(block.indptr, unsigned(block.indices), block.data, lookup, target_sum, starts, places, values, tally)
    result = compressed_rows(values[: starts[-1]], places[: starts[-1]], starts, width)
    if np.bincount(columns + 1)[1:].max(initial=0) > 1:
        result.sum_duplicates()
    return result


def logged(cells: sparse.csr_array) -> sparse.csr_array:
    """Return the logarithm of one plus each value. NumPy's `log1p` is several times slower on most processors."""
    values = cells.data + 1
    return compressed_rows(np.log(values, out=values), cells.indices, cells.indptr, cells.shape[1])


def unsigned(indices: np.ndarray) -> np.ndarray:
    """View indices as unsigned, which spares compiled code a test for negative ones."""
    return indices.view(f"u{indices.itemsize}")


@compiled()
def _pick(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    lookup: np.ndarray,
    target_sum: float,
    starts: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    tally: Tally | None,
) -> None:
    end = np.uint64(0)
    for cell in range(len(starts) - 1):
        total = 0.0
        genes = indices[indptr[cell] : indptr[cell + 1]]
        counts = data[indptr[cell] : indptr[cell + 1]]
        if tally is not None:
            detected = tally.counts[tally.groups[cell]]
        for entry in range(len(genes)):
            gene = genes[entry]
            place = lookup[gene]
            value = counts[entry]
            if tally is not None:
                detected[gene] += value > 0
            total += value * (place > -2)
            # Always written, and kept only if the end moves, which spares a branch.
            places[end] = place
            values[end] = value
            end += np.uint64((place >= 0) & (value > 0))
        starts[cell + 1] = end
        kept = values[starts[cell] : starts[cell + 1]]
        factor = target_sum / total if total > 0 else 0.0
        for entry in range(len(kept)):
            kept[entry] *= factor
