"""Join matrices through files on disk, so that only one of them is ever in memory."""

import weakref
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._classify import normalised
from .._files import SCRATCH_PREFIX, writing
from .._input import Expression, Genes, NoExpressionError, find_expression, obs
from .._messages import examples
from . import stores

TOTAL = 1e6  # of a cell whose logs were undone. At this scale, no value can be taken for a logarithm
PARTS = {"data": np.float32, "indices": np.int32}


class Joiner:
    """Takes one AnnData after another. A gene that a file lacks is zero in its cells."""

    def __init__(self, layer: str | None, values: str | None) -> None:
        self.layer = layer
        self.values = values
        self.folder = TemporaryDirectory(prefix=SCRATCH_PREFIX, ignore_cleanup_errors=True)
        self.tables: list[AnnData] = []
        self.blank_columns: set[str] = set()  # of some file's `obs`, which would spoil the others' types
        self.without_expression: list[Path] = []
        self.var: pd.DataFrame | None = None
        self.row_lengths: list[np.ndarray] = []
        self.is_handed_over = False  # to a backed AnnData, which then removes the folder

    def add(self, adata: AnnData, path: Path) -> None:
        named = {key: value for key, value in adata.uns.items() if key in adata.obsm or key == "simulated"}
        self.blank_columns |= set(adata.obs.columns[adata.obs.isna().all()])
        self.tables.append(
            AnnData(obs=obs.storable(adata.obs).dropna(axis=1, how="all"), obsm=dict(adata.obsm), uns=named)
        )
        try:
            expression = find_expression(adata, self.layer, self.values)
            columns = self._columns(expression.var)
            for block in expression.blocks(np.arange(adata.n_obs), "Joining"):
                self._append(block, columns, expression)
        except NoExpressionError:
            self.without_expression.append(path)
        except ValueError as error:
            raise ValueError(f"In {str(path)!r}: {error}") from None

    def _columns(self, var: pd.DataFrame) -> np.ndarray:
        """Return where each of a file's genes goes, adding those that are new."""
        if self.var is None:
            self.var = var
        if var.index.equals(self.var.index[: len(var)]):
            return np.arange(len(var))
        genes = Genes.from_var(self.var)
        found = genes.match(var)
        if (found >= 0).sum() < 0.1 * min(len(var), len(genes)):
            raise ValueError(
                f"Its genes are named like {examples(var.index, 3)}, but those of the files before it like "
                f"{examples(self.var.index, 3)}. Give all files one kind of name."
            )
        _, first_columns = np.unique(genes.column_genes, return_index=True)
        columns = first_columns[found]
        columns[found < 0] = len(self.var) + np.arange((found < 0).sum())
        self.var = pd.concat([self.var, var[found < 0]])
        return columns

    def _append(self, block: sparse.csr_array, columns: np.ndarray, expression: Expression) -> None:
        assert self.var is not None
        if expression.scale.is_known and expression.scale.log_factor:
            block = normalised(block, columns, np.ones(len(columns), bool), len(self.var), TOTAL)
        else:
            block = sparse.csr_array(
                (block.data.copy(), columns[block.indices], block.indptr), (block.shape[0], len(self.var))
            )
        block.sum_duplicates()
        self.row_lengths.append(np.diff(block.indptr))
        for part, dtype in PARTS.items():
            with writing(self.folder.name), Path(self.folder.name, part).open("ab") as file:
                file.write(getattr(block, part).astype(dtype).tobytes())

    def joined(self) -> AnnData:
        """Return the cohort: in memory if it is small, and otherwise backed by temporary files that go when it does."""
        cells = anndata.concat(self.tables, join="outer", uns_merge="same")
        shared = [key for key in cells.obsm if all(key in table.obsm for table in self.tables)]
        blank = dict.fromkeys(sorted(self.blank_columns - set(cells.obs)), np.nan)
        cells.obs = cells.obs.assign(**blank)
        slots: dict[str, Any] = {
            "obs": obs.storable(cells.obs),
            "obsm": {key: cells.obsm[key] for key in shared},
            "uns": cells.uns,
        }
        if self.var is None:
            return AnnData(**slots)
        if self.without_expression:
            raise ValueError(f"Unlike the other files, {examples(self.without_expression)} has no counts or TPM.")
        starts = np.r_[0, np.concatenate(self.row_lengths).cumsum(dtype=np.int64)]
        if 8 * starts[-1] <= stores.IN_MEMORY_BYTES:
            data, indices = (np.fromfile(Path(self.folder.name, part), dtype) for part, dtype in PARTS.items())
            return AnnData(
                sparse.csr_matrix((data, indices, starts), (cells.n_obs, len(self.var))), var=self.var, **slots
            )
        adata = self._backed(starts)
        for name, value in slots.items():
            setattr(adata, name, value)
        return adata

    def _backed(self, starts: np.ndarray) -> AnnData:
        """Wrap the raw files in an `.h5ad`, without copying them."""
        assert self.var is not None
        path = Path(self.folder.name, "cohort.h5ad")
        n_cells = len(starts) - 1
        outline = AnnData(sparse.csr_matrix((n_cells, len(self.var)), dtype=np.float32), var=self.var)

        def link_matrix(file: h5py.File) -> None:
            for part in "indptr", *PARTS:
                del file["X"][part]
            file["X/indptr"] = starts
            for part, dtype in PARTS.items():
                raw = Path(self.folder.name, part)
                file["X"].create_dataset(part, (starts[-1],), dtype, external=[(str(raw), 0, raw.stat().st_size)])

        stores.write_store(outline, path, link_matrix)
        adata = anndata.read_h5ad(path, backed="r")
        weakref.finalize(adata, self.folder.cleanup)
        self.is_handed_over = True
        return adata

    def __enter__(self) -> Joiner:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.is_handed_over:
            self.folder.cleanup()
