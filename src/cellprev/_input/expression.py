"""Find usable expression in an AnnData, and read its genes' values with any logarithm undone."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._messages import examples, logger
from .._spelling import option
from .blocks import by_rows, compressed, map_blocks
from .features import are_filtered, are_genes
from .obs import frame
from .scale import Scale, find_scale, recorded_factor

PROBE_RUNS = 12
PROBE_RUN_CELLS = 16
HIDDEN_SHARE = 0.05  # of the entries of `.raw`. If that many lie in genes that are zero in `X`, those were filtered


class NoExpressionError(ValueError):
    """An AnnData has no counts or TPM, logged or not."""


class Expression(NamedTuple):
    """A cells-by-features matrix that is dense, sparse by rows, backed or Dask."""

    matrix: Any
    columns: np.ndarray  # those of the matrix that are measured genes
    var: pd.DataFrame  # of those columns
    name: str
    scale: Scale = Scale(0.0, "")
    orthologues: pd.DataFrame | None = None  # two columns that link its genes to those of another species

    def map[R](
        self, function: Callable[[sparse.csr_array, np.ndarray], R], rows: np.ndarray, title: str, *, plain: bool = True
    ) -> Iterator[R]:
        """Yield `function(values, their rows)` for successive blocks of the ascending `rows`.

        With `plain`, the values are checked and unlogged.
        """
        work = partial(_checked, function, self.name, self.scale) if plain else function
        return map_blocks(self.matrix, partial(_of_columns, work, self.columns), rows, title)

    def blocks(self, rows: np.ndarray, title: str, *, plain: bool = True) -> Iterator[sparse.csr_array]:
        """Yield the values themselves, as `map` reads them."""
        return self.map(_unchanged, rows, title, plain=plain)

    def keeping(self, is_kept: np.ndarray) -> Expression:
        """Leave out the genes that are not marked."""
        return self._replace(columns=self.columns[is_kept], var=self.var[is_kept])

    def probe(self) -> sparse.csr_array:
        """Read a few runs of cells from across the matrix, as they are stored."""
        n_cells = self.matrix.shape[0]
        run_starts = np.linspace(0, n_cells, PROBE_RUNS, endpoint=False, dtype=int)
        rows = np.unique((run_starts[:, None] + np.arange(PROBE_RUN_CELLS)) % n_cells)
        return sparse.vstack(list(self.map(_copied, rows, "Reading", plain=False)), format="csr")


def _unchanged(block: sparse.csr_array, _rows: np.ndarray) -> sparse.csr_array:
    return block


def _copied(block: sparse.csr_array, _rows: np.ndarray) -> sparse.csr_array:
    """A view of a few rows would keep their whole Dask chunk in memory."""
    return block.copy()


def _of_columns[R](function: Callable[..., R], columns: np.ndarray, stored: Any, rows: np.ndarray) -> R:
    block = compressed(stored)
    return function(block if len(columns) == block.shape[1] else block[:, columns], rows)


def _checked[R](function: Callable[..., R], name: str, scale: Scale, block: sparse.csr_array, rows: np.ndarray) -> R:
    # As unsigned integers, negative numbers and NaN lie above infinity, so one pass clears most blocks.
    is_suspect = block.data.view(np.uint32).max(initial=0) >= np.float32(np.inf).view(np.uint32)
    if is_suspect and not (block.data.min() >= 0 and np.isfinite(block.data.max())):
        kind = "negative" if np.isfinite(block.data).all() else "NaN or infinite"
        raise ValueError(f"`{name}` holds {kind} values. cellprev needs counts or TPM, logged or not.")
    scale.undo(block)
    return function(block, rows)


class _Candidate(NamedTuple):
    expression: Expression
    probe: sparse.csr_array


def _candidate(name: str, matrix: Any, var: Any) -> _Candidate | None:
    """Open a matrix, unless it is absent or scaled."""
    if matrix is None or 0 in matrix.shape:
        return None
    var = frame(var)
    expression = Expression(by_rows(matrix, name), np.arange(len(var)), var, name)
    is_kept = are_genes(var) & ~are_filtered(var)
    if not is_kept.all():
        expression = expression.keeping(is_kept)
    probe = expression.probe()
    return None if (probe.data < 0).any() else _Candidate(expression, probe)


def matrix_of(adata: AnnData) -> Any:
    """Return `X`, which a backed file may lack."""
    return None if adata.isbacked and "X" not in adata.file else adata.X


def _lacks_genes_of(found: _Candidate, raw: _Candidate, names: pd.Index) -> bool:
    """Tell whether `X`, whose columns have these `names`, holds zeros in place of values that `.raw` has."""
    expressed = found.expression.var.index[np.unique(found.probe.indices[found.probe.data > 0])]
    raw_names = raw.expression.var.index
    is_hidden = raw_names.isin(names) & ~raw_names.isin(expressed)
    return bool(is_hidden[raw.probe.indices].sum() > HIDDEN_SHARE * raw.probe.nnz)


def _choose(adata: AnnData, layer: str | None) -> _Candidate:
    layers = [key for key in adata.layers if key is not None]

    def of_layer(key: str) -> _Candidate | None:
        return _candidate(f"layers[{key!r}]", adata.layers[key], adata.var)

    if layer is not None:
        if layer not in layers:
            raise ValueError(f"{option('layer', layer)} is not in `layers`. It has: {examples(layers, 20)}.")
        if (found := of_layer(layer)) is None:
            raise ValueError(
                f"{option('layer', layer)} holds negative values, so it is scaled. cellprev needs counts or TPM."
            )
        return found

    matrix = matrix_of(adata)
    found = _candidate("X", matrix, adata.var)
    is_marked = are_filtered(frame(adata.var)).any()
    raw = None
    # A matrix that is stored by columns is too slow to read just for a look.
    if adata.raw is not None and (found is None or is_marked or getattr(adata.raw.X, "format", None) != "csc"):
        raw = _candidate("raw.X", adata.raw.X, adata.raw.var)
    if found is not None:
        if raw is None or not (is_marked or _lacks_genes_of(found, raw, adata.var_names)):
            return found
        problem = "Some genes of `X` were filtered and set to zero"
    else:
        problem = (
            "There is no `X`" if matrix is None or not adata.n_vars else "`X` holds negative values, so it is scaled"
        )
    usable = [raw] if raw is not None else [found for found in map(of_layer, layers) if found is not None]
    if len(usable) > 1:
        raise ValueError(
            f"{problem}. Name the layer with counts or TPM in {option('layer')}: one of {examples(layers, 20)}."
        )
    if not usable:
        raise NoExpressionError(
            f"{problem}, and neither `.raw` nor a layer has counts or TPM. Supply them, or name an embedding in "
            f"{option('use_rep')}. `obsm` has: {examples(adata.obsm, 20)}."
        )
    logger.warning("%s. Using `%s`.", problem, usable[0].expression.name)
    return usable[0]


def find_expression(adata: AnnData, layer: str | None, values: str | None) -> Expression:
    """Return `layer`, or `X`. In place of a scaled or filtered `X`, return `.raw` or the one layer that is usable."""
    expression, probe = _choose(adata, layer)
    scale = find_scale(probe, values, recorded_factor(adata.uns), record_applies=expression.name == "X")
    logger.log(
        logging.WARNING if scale.is_guess else logging.INFO,
        f"The values of `%s` are taken to be {scale.name}, {scale.reason}. %s overrules this.",
        expression.name,
        option("values"),
    )
    return expression._replace(scale=scale)
