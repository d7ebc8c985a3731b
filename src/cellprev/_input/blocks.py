"""Read a matrix that is dense, sparse, backed or Dask in blocks of rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from anndata.abc import CSRDataset
from scipy import sparse

from .._messages import logger, progress
from .._parallel import n_threads, thread_map

BLOCK_CELLS = 2048
DISK_BLOCK_CELLS = 1024  # each is a copy, which adds to the peak memory
BLOCK_ENTRIES = 2**24  # of a dense matrix
DASK_BATCH = 64  # chunks whose results are held at once


def map_blocks[R](matrix: Any, work: Callable[[Any, np.ndarray], R], rows: np.ndarray, title: str) -> Iterator[R]:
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


def _map_dask[R](matrix: Any, work: Callable[[Any, np.ndarray], R], rows: np.ndarray, title: str) -> Iterator[R]:
    import dask

    chunks = matrix.rechunk({1: -1}).to_delayed().ravel()
    edges = np.cumsum((0, *matrix.chunks[0]))
    parts = zip(chunks, edges, np.split(rows, np.searchsorted(rows, edges[1:-1])), strict=False)
    packed = dask.delayed([work], traverse=False)[0]  # one object, sent to each worker once
    tasks = [dask.delayed(_work_on_rows)(packed, chunk, int(start), part) for chunk, start, part in parts if len(part)]
    n_workers = dask.config.get("num_workers", None) or n_threads()  # a cluster has its own
    for start in progress(range(0, len(tasks), DASK_BATCH), title):
        yield from dask.compute(*tasks[start : start + DASK_BATCH], num_workers=n_workers)


def _work_on_rows[R](work: Callable[[Any, np.ndarray], R], matrix: Any, offset: int, rows: np.ndarray) -> R:
    start = int(rows[0]) - offset
    stop = int(rows[-1]) + 1 - offset
    whole = len(rows) == stop - start
    if sparse.issparse(matrix):
        matrix = matrix.tocsr()
        return work(_run_of_rows(matrix, start, stop) if whole else matrix[rows - offset], rows)
    block = _run_of_rows(matrix, start, stop) if isinstance(matrix, CSRDataset) else matrix[start:stop]
    return work(block if whole else block[rows - rows[0]], rows)


def _run_of_rows(matrix: Any, start: int, stop: int) -> sparse.csr_array:
    """Slice the three arrays. SciPy's and anndata's own slicing take as long as classifying the rows."""
    arrays = matrix.group if isinstance(matrix, CSRDataset) else vars(matrix)
    starts = arrays["indptr"][start : stop + 1]
    indices = arrays["indices"][starts[0] : starts[-1]]
    # A file may have any kind of integer, and a different one in each array.
    indices = indices.astype(np.int64 if indices.itemsize > 4 else np.int32, copy=False)
    values = arrays["data"][starts[0] : starts[-1]]
    return compressed_rows(values, indices, (starts - starts[0]).astype(indices.dtype), matrix.shape[1])


def compressed_rows(values: np.ndarray, indices: np.ndarray, starts: np.ndarray, width: int) -> sparse.csr_array:
    """Wrap the three arrays. SciPy's constructor would copy those that are views of larger ones."""
    block = sparse.csr_array((len(starts) - 1, width))
    block.data = values
    block.indices = indices
    block.indptr = starts
    return block


def compressed(block: Any) -> sparse.csr_array:
    """Return a block as float32 rows, sharing what memory it can. The result must not be changed in place."""
    if not sparse.issparse(block):
        return sparse.csr_array(np.asarray(block, np.float32))
    return compressed_rows(np.asarray(block.data, np.float32), block.indices, block.indptr, block.shape[1])


def by_rows(matrix: Any, name: str) -> Any:
    """Convert a matrix that is stored by columns."""
    if getattr(matrix, "format", None) != "csc":
        return matrix
    if not sparse.issparse(matrix):
        logger.warning("`%s` is stored by columns, so it is read whole. Save it as CSR to have it streamed.", name)
        matrix = matrix.to_memory()
    return matrix.tocsr()
