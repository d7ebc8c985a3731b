"""Join the biopsies of a sample sheet into one file, so that the reference is adapted to all of them together."""

from functools import reduce
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .._classify import read_normalised
from .._input import Genes, Keys, find_expression
from .._messages import examples, progress
from ..datasets import read_sample_sheet
from ._inputs import add_sample_metadata, read_cells, repeated_names_allowed, write_cells

TOTAL = 1e6  # of each cell. At this scale, no value can be taken for a logarithm


def is_sheet(path: Path) -> bool:
    return path.suffix.lower() in {".csv", ".tsv", ".txt"}


@repeated_names_allowed()
def join_sheet(
    path: Path, out: Path, *, sample_key: str, keys: Keys, layer: str | None, covariates: dict[str, bool]
) -> None:
    """Write the cells of every row, with the sheet's other columns, on the genes that all of them have.

    One biopsy is in memory at a time. Expression is left out where `keys` name something to read in its place.
    """
    sheet = read_sample_sheet(path)
    needs_expression = keys.use_rep is None and keys.prediction_key is None and keys.probability_key is None
    tables = []
    gene_tables = []
    for name, file in sheet["path"].items():
        biopsy = read_cells(Path(file))
        obsm = {key: biopsy.obsm[key] for key in (keys.use_rep, keys.probability_key) if key in biopsy.obsm}
        uns = {key: biopsy.uns[key] for key in (keys.probability_key, "simulated") if key in biopsy.uns}
        tables.append(AnnData(obs=biopsy.obs.assign(**{sample_key: name, "sample": name}), obsm=obsm, uns=uns))
        if needs_expression:
            gene_tables.append(find_expression(biopsy, layer).var)
    names = pd.Index(np.concatenate([table.obs_names for table in tables]))
    separator = None if names.is_unique else ":"
    cells = anndata.concat(tables, join="outer", keys=sheet.index, index_unique=separator, uns_merge="same")
    add_sample_metadata([cells], path, "sample", [name for name in sheet if name not in ("path", "")], covariates)
    if not needs_expression:
        write_cells(cells, out)
        return

    genes = Genes.from_var(gene_tables[0])
    matches = [genes.match(var) for var in gene_tables]
    shared = reduce(np.intersect1d, [match[match >= 0] for match in matches])
    if not len(shared):
        first_names = [var.index[0] for var in gene_tables]
        raise ValueError(f"The files of {str(path)!r} have no gene in common. Their first are {examples(first_names)}.")
    _, first_columns = np.unique(genes.column_genes, return_index=True)
    write_cells(AnnData(obs=cells.obs, var=gene_tables[0].iloc[first_columns[shared]], uns=cells.uns), out)
    with h5py.File(out, "r+") as joined:
        empty = sparse.csr_matrix((0, len(shared)), dtype=np.float32)
        anndata.io.write_elem(joined, "X", empty, dataset_kwargs={"indptr_dtype": "int64"})
        for file, match in zip(progress(sheet["path"], "Joining"), matches, strict=True):
            biopsy = read_cells(Path(file))
            places = np.where(np.isin(match, shared), np.searchsorted(shared, match), -1)
            x = read_normalised(find_expression(biopsy, layer), np.arange(biopsy.n_obs), places, TOTAL)
            anndata.io.sparse_dataset(joined["X"]).append(sparse.csr_matrix(x))
