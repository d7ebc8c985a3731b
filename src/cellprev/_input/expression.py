"""Find usable expression in an AnnData, and read it in row blocks, with any logarithm undone."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numba
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._messages import examples, logger, progress
from .._parallel import thread_map
from .._spelling import option
from .obs import frame

R = TypeVar("R")

BLOCK_CELLS = 2048
DISK_BLOCK_CELLS = 1024  # each is a copy, which adds to the peak memory
BLOCK_ENTRIES = 2**24  # of a dense matrix
DASK_BATCH = 64  # chunks whose results are held at once
LARGEST_LOG = 24.0  # log2 of a million is 20, so a cell with a larger value has not been logged
LOG_FACTORS = (1.0, 0.0, float(np.log(2)), float(np.log(10)))  # x is expm1(value * factor); 0 stands for no log


class Expression(NamedTuple):
    """A cells-by-genes matrix that is dense, sparse by rows, backed or Dask."""

    matrix: Any
    var: pd.DataFrame
    name: str
    log_factor: float
    orthologues: pd.DataFrame | None = None  # two columns that link its genes to those of another species

    def map(self, function: Callable[[sparse.csr_array, np.ndarray], R], rows: np.ndarray, title: str) -> Iterator[R]:
        """Yield `function(unlogged values, their rows)` for successive blocks of the ascending `rows`."""
        return _map_blocks(self.matrix, partial(_unlogged, function, self.name, self.log_factor), rows, title)


def _map_blocks(matrix: Any, work: Callable[[Any, np.ndarray], R], rows: np.ndarray, title: str) -> Iterator[R]:
    if hasattr(matrix, "to_delayed"):
        return _map_dask(matrix, work, rows, title)
    by_rows = getattr(matrix, "format", None) == "csr"
    size = BLOCK_CELLS if sparse.issparse(matrix) else DISK_BLOCK_CELLS
    if not by_rows:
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


def _compressed(block: Any, _rows: object = None) -> sparse.csr_array:
    """Return a block as float32 rows, sharing what memory it can. The result must not be changed in place."""
    if not sparse.issparse(block):
        return sparse.csr_array(np.asarray(block, np.float32))
    result = sparse.csr_array(block.shape, dtype=np.float32)
    result.data = np.asarray(block.data, np.float32)
    result.indices = block.indices
    result.indptr = block.indptr
    return result


def _unlogged(function: Callable[..., R], name: str, log_factor: float, raw: Any, rows: np.ndarray) -> R:
    block = _compressed(raw)
    if block.nnz and not (block.data.min() >= 0 and np.isfinite(block.data.max())):
        kind = "negative" if np.isfinite(block.data).all() else "NaN or infinite"
        raise ValueError(f"`{name}` holds {kind} values. cellprev needs counts or TPM, logged or not.")
    logged = _may_be_logged(block.indptr, block.data)
    if log_factor and logged.any():
        where = True if logged.all() else np.repeat(logged, np.diff(block.indptr))
        block.data = np.expm1(block.data * np.float32(log_factor), where=where, out=block.data.copy())
    return function(block, rows)


@numba.njit(cache=True, nogil=True)
def _may_be_logged(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Find the cells whose values are small and not whole. Deciding by cell lets one matrix mix counts and logs."""
    found = np.zeros(len(starts) - 1, np.bool_)
    for cell in range(len(found)):
        fractional = False
        for value in values[starts[cell] : starts[cell + 1]]:
            fractional |= value != np.rint(value)
            if value > LARGEST_LOG:
                fractional = False
                break
        found[cell] = fractional
    return found


def _probe(matrix: Any) -> sparse.csr_array:
    """Read a few runs of cells from across the matrix."""
    n_cells = matrix.shape[0]
    run_starts = np.linspace(0, n_cells, 12, endpoint=False, dtype=int)
    rows = np.unique((run_starts[:, None] + np.arange(16)) % n_cells)
    return sparse.vstack(list(_map_blocks(matrix, _compressed, rows, "Reading")), format="csr")


def _log_factor(probe: sparse.csr_array) -> float:
    """Find the base at which cells have equal totals, or values that are multiples of their smallest.

    Without either sign, it is scanpy's natural logarithm.
    """
    rows = np.flatnonzero(_may_be_logged(probe.indptr, probe.data))[:100]
    cells = [np.unique(probe.data[probe.indptr[row] : probe.indptr[row + 1]], return_counts=True) for row in rows]
    cells = [(values[values > 0].astype(float), times[values > 0]) for values, times in cells if len(values) > 2]
    if not cells:
        return LOG_FACTORS[0]

    def misfit(factor: float) -> float:
        plain = [np.expm1(values * factor) if factor else values for values, _ in cells]
        totals = np.array([values @ times for values, (_, times) in zip(plain, cells, strict=True)])
        spread = np.median(np.abs(totals / np.median(totals) - 1)) if len(cells) >= 5 else np.inf
        multiples = np.concatenate([values[1:8] / values[0] for values in plain])
        off_whole = np.abs(multiples - multiples.round()) + (multiples < 1.5)
        return min(spread, np.median(off_whole))

    best = min(LOG_FACTORS, key=misfit)
    return best if misfit(best) < 1e-3 else LOG_FACTORS[0]


def _by_rows(matrix: Any, name: str) -> Any:
    if getattr(matrix, "format", None) != "csc":
        return matrix
    if not sparse.issparse(matrix):
        logger.warning("`%s` is stored by columns, so it is read whole. Save it as CSR to have it streamed.", name)
        matrix = matrix.to_memory()
    return matrix.tocsr()


def find_expression(adata: AnnData, layer: str | None) -> Expression:
    """Return `layer`, or `X`. In place of a scaled `X`, return `.raw` or the one layer that is not scaled."""
    layers = [key for key in adata.layers if key is not None]
    if layer is not None and layer not in layers:
        raise ValueError(f"{option('layer', layer)} is not in `layers`. It has: {examples(layers, 20)}.")

    def opened(name: str, matrix: Any, var: Any) -> Expression | None:
        if matrix is None or 0 in matrix.shape:
            return None
        matrix = _by_rows(matrix, name)
        probe = _probe(matrix)
        return None if (probe.data < 0).any() else Expression(matrix, frame(var), name, _log_factor(probe))

    def opened_layer(key: str) -> Expression | None:
        return opened(f"layers[{key!r}]", adata.layers[key], adata.var)

    found = opened("X", adata.X, adata.var) if layer is None else opened_layer(layer)
    if found is not None:
        return found
    if layer is not None:
        raise ValueError(
            f"{option('layer', layer)} holds negative values, so it is scaled. cellprev needs counts or TPM."
        )
    raw = None if adata.raw is None else opened("raw.X", adata.raw.X, adata.raw.var)
    usable = [raw] if raw is not None else [found for found in map(opened_layer, layers) if found is not None]
    problem = "There is no `X`" if adata.X is None or not adata.n_vars else "`X` holds negative values, so it is scaled"
    if len(usable) > 1:
        raise ValueError(
            f"{problem}. Name the layer with counts or TPM in {option('layer')}: one of {examples(layers, 20)}."
        )
    if not usable:
        raise ValueError(
            f"{problem}, and neither `.raw` nor a layer has counts or TPM. Supply them, or name an embedding in "
            f"{option('use_rep')}. `obsm` has: {examples(adata.obsm, 20)}."
        )
    logger.warning("%s. Using `%s`.", problem, usable[0].name)
    return usable[0]
