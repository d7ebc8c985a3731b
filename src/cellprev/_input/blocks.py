"""Read a matrix that is dense, sparse, backed or Dask in blocks of rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from .._messages import logger, progress
from .._parallel import thread_map

R = TypeVar("R")

BLOCK_CELLS = 2048
DISK_BLOCK_CELLS = 1024  # each is a copy, which adds to the peak memory
BLOCK_ENTRIES = 2**24  # of a dense matrix
DASK_BATCH = 64  # chunks whose results are held at once


def map_blocks(matrix: Any, work: Callable[[Any, np.ndarray], R], rows: np.ndarray, title: str) -> Iterator[R]:
    """Yield `work(block, its rows)` for successive blocks of the ascending `rows`, in the matrix's own format."""
    if hasattr(matrix, "to_delayed"):
        return _map_dask(matrix, work, rows, title)
    is_csr = getattr(matrix, "format", None) == "csr"
    size = BLOCK_CELLS if sparse.issparse(matrix) else DISK_BLOCK_CELLS
    if not is_csr:
        size = int(np.clip(BLOCK_ENTRIES // matrix.shape[1], 1, BLOCK_CELLS))
    # Few and scattered rows of a matrix in memory are gathered into full blocks. From disk, a block is one read.
    place = np.arange(len(rows)) if sparse.issparse(matrix) else rows
    blocks = np.split(rows, np.flatnonzero(np.diff(place // size)) + 1)
    return thread_map(partial(_work_on_rows, work, matrix, 0), blocks, title)


def _map_dask(matrix: Any, work: Callable[[Any, np.ndarray], R], rows: np.ndarray, title: str) -> Iterator[R]:
    import dask

    chunks = matrix.rechunk({1: -1}).to_delayed().ravel()
    edges = np.cumsum((0, *matrix.chunks[0]))
    parts = zip(chunks, edges, np.split(rows, np.searchsorted(rows, edges[1:-1])), strict=False)
    packed = dask.delayed([work], traverse=False)[0]  # one object, sent to each worker once
    tasks = [dask.delayed(_work_on_rows)(packed, chunk, int(start), part) for chunk, start, part in parts if len(part)]
    for start in progress(range(0, len(tasks), DASK_BATCH), title):
        yield from dask.compute(*tasks[start : start + DASK_BATCH])


def _work_on_rows(work: Callable[[Any, np.ndarray], R], matrix: Any, offset: int, rows: np.ndarray) -> R:
    start = int(rows[0]) - offset
    stop = int(rows[-1]) + 1 - offset
    whole = len(rows) == stop - start
    if not sparse.issparse(matrix):
        block = matrix[start:stop]
        return work(block if whole else block[rows - rows[0]], rows)
    matrix = matrix.tocsr()
    if not whole:
        return work(matrix[rows - offset], rows)
    # SciPy would copy these rows, which takes as long as classifying them.
    block = sparse.csr_array((len(rows), matrix.shape[1]))
    span = slice(matrix.indptr[start], matrix.indptr[stop])
    block.data = matrix.data[span]
    block.indices = matrix.indices[span]
    block.indptr = matrix.indptr[start : stop + 1] - span.start
    return work(block, rows)


def compressed(block: Any) -> sparse.csr_array:
    """Return a block as float32 rows, sharing what memory it can. The result must not be changed in place."""
    if not sparse.issparse(block):
        return sparse.csr_array(np.asarray(block, np.float32))
    result = sparse.csr_array(block.shape, dtype=np.float32)
    result.data = np.asarray(block.data, np.float32)
    result.indices = block.indices
    result.indptr = block.indptr
    return result


def by_rows(matrix: Any, name: str) -> Any:
    """Convert a matrix that is stored by columns."""
    if getattr(matrix, "format", None) != "csc":
        return matrix
    if not sparse.issparse(matrix):
        logger.warning("`%s` is stored by columns, so it is read whole. Save it as CSR to have it streamed.", name)
        matrix = matrix.to_memory()
    return matrix.tocsr()
