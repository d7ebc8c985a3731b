"""Tell cells from empty droplets."""

from functools import partial
from typing import Any

import numpy as np
from anndata.abc import CSRDataset
from scipy import sparse

from .._compiling import compiled
from .._messages import examples, logger
from .blocks import compressed, map_blocks
from .expression import Expression
from .obs import Coded

# A barcode looks like a droplet if it has few genes, and a tenth of the counts or genes of its sample's cells.
DROPLET_GENES = 100
DROPLET_SHARE = 0.1
EMPTY_GENES = 10  # with fewer, such a barcode is not even a platelet or a red cell


@compiled(fastmath=True)
def _sizes(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    sizes = np.zeros((len(starts) - 1, 2), np.float32)
    for barcode in range(len(sizes)):
        n_genes = 0
        total = np.float32(0)
        own = values[starts[barcode] : starts[barcode + 1]]
        for entry in range(len(own)):
            n_genes += own[entry] != 0
            total += own[entry]
        sizes[barcode, 0] = n_genes
        sizes[barcode, 1] = total
    return sizes


def _genes_and_totals(columns: np.ndarray, stored: Any, _rows: np.ndarray) -> np.ndarray:
    block: Any = compressed(stored) if sparse.issparse(stored) else np.asarray(stored)
    if len(columns) < block.shape[1]:
        block = block[:, columns]
    if sparse.issparse(block):
        return _sizes(block.indptr, block.data)
    return np.c_[np.count_nonzero(block, axis=1), block.sum(1, dtype=np.float32)]


def _may_be_small(expression: Expression) -> np.ndarray:
    """Mark the barcodes that could have few genes. A sparse matrix shows the others without being read."""
    matrix = expression.matrix
    if getattr(matrix, "format", None) != "csr" or not expression.probe().data.all():
        return np.ones(matrix.shape[0], bool)
    n_other_features = matrix.shape[1] - len(expression.columns)
    starts = matrix.group["indptr"][:] if isinstance(matrix, CSRDataset) else matrix.indptr
    return np.diff(starts) - n_other_features < DROPLET_GENES


def _far_below_cells(sizes: np.ndarray) -> np.ndarray:
    """However many droplets there are, the largest barcodes that hold a quarter of the total are cells."""
    ascending = np.sort(sizes)
    cumulative = ascending.cumsum(dtype=float)
    cell_size = ascending[np.searchsorted(cumulative, 0.75 * cumulative[-1]).clip(max=len(sizes) - 1)]
    return sizes < DROPLET_SHARE * cell_size


def are_cells(expression: Expression, samples: Coded, is_labelled: np.ndarray) -> np.ndarray:
    """Mark the barcodes that are cells, and refuse a sample that is mostly droplets.

    A barcode with a label is a cell. So are those of a sample that has no counts at all, which is flagged later.
    """
    is_cell = np.ones(len(is_labelled), bool)
    rows = np.flatnonzero(np.isin(samples.codes, samples.codes[~is_labelled & _may_be_small(expression)]))
    if not len(rows):
        return is_cell
    blocks = map_blocks(expression.matrix, partial(_genes_and_totals, expression.columns), rows, "Counting")
    n_genes, totals = np.concatenate(list(blocks)).T
    unfiltered = []
    coded = samples.take(rows)
    for name, index in zip(coded.names, coded.groups(), strict=True):
        genes = n_genes[index]
        if genes.min() >= DROPLET_GENES or not genes.any():
            continue
        is_small = _far_below_cells(genes) | _far_below_cells(totals[index])
        is_droplet = is_small & (genes < DROPLET_GENES) & ~is_labelled[rows[index]]
        if is_droplet[genes > 0].mean() > 0.5:
            unfiltered.append(name)
        is_cell[rows[index]] = ~(is_droplet & (genes < EMPTY_GENES))
    if unfiltered:
        raise ValueError(
            f"Most barcodes of {examples(unfiltered)} are empty droplets, with under {DROPLET_GENES} genes. Use the "
            "filtered matrix, or call the cells first, as with `scanpy.pp.filter_cells(adata, min_genes=200)`."
        )
    if not is_cell.all():
        logger.warning("%s barcodes are empty, and are not counted as cells.", f"{(~is_cell).sum():,}")
    return is_cell
