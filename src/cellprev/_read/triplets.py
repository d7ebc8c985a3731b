"""A Matrix Market file with its lists of genes and cells, from Cell Ranger, STARsolo, GEO or 3CA."""

import re
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import io, sparse

from .._input import opened_text, read_table, split_line
from .._messages import examples
from .metadata import typed
from .names import is_text, stem

FILES_3CA = "Exp_data.mtx", "Genes.txt", "Cells.csv"
COLUMNS_3CA = "cell_name", "sample", "cell_type"
ROLES = {"matrix": "matrix|counts?", "genes": "features?|genes?", "barcodes": "barcodes?"}
LIST_HEADERS = {"x", "v1", "barcode", "barcodes", "cell", "cells", "gene", "genes", "gene_id", "gene_ids", "id", ""}


class Triplet(NamedTuple):
    """The three files of one matrix."""

    matrix: Path
    genes: Path
    cells: Path
    is_3ca: bool = False


def _without_role(path: Path, role: str) -> str | None:
    """Return what is left of a file's name without the last word for its role, or None if it has none."""
    found = re.fullmatch(rf"(.*)(?<![a-z])(?:{ROLES[role]})(?![a-z])(.*)", stem(path).casefold())
    return None if found is None else re.sub(r"[\W_]+", "_", "_".join(found.groups())).strip("_")


def _companion(matrix: Path, role: str, texts: list[Path], *, may_be_shared: bool) -> Path | None:
    own_names = {_without_role(matrix, "matrix"), re.sub(r"[\W_]+", "_", stem(matrix).casefold())}
    candidates = {path: name for path in texts if (name := _without_role(path, role)) is not None}
    if role == "genes":  # "filtered_feature_bc_matrix_barcodes.tsv" has both words
        candidates = {path: name for path, name in candidates.items() if _without_role(path, "barcodes") is None}
    named = [path for path, name in candidates.items() if name in own_names]
    if not named and may_be_shared and len(candidates) == 1:
        named = list(candidates)
    return named[0] if named else None


def _find_3ca(matrices: list[Path], texts: list[Path]) -> list[Triplet]:
    """A study that is too large for one matrix numbers its parts."""
    by_name = {stem(path).casefold(): path for path in texts}
    tables = {name[5:]: path for name, path in by_name.items() if re.fullmatch(r"cells_?\d*", name)}
    triplets = []
    for number, cells in tables.items():
        own = [path for path in matrices if len(tables) == 1 or re.search(rf"(?<!\d){number}$", stem(path))]
        genes = by_name.get(f"genes{number}", by_name.get("genes"))
        if len(own) != 1 or genes is None:
            found = examples(sorted(path.name for path in [*matrices, *texts]), 10)
            raise ValueError(
                f"3CA has Genes.txt, and one .mtx file for each Cells.csv, but {str(cells.parent)!r} has: {found}."
            )
        triplets.append(Triplet(own[0], genes, cells, is_3ca=True))
    return triplets


def find_triplets(files: list[Path]) -> list[Triplet]:
    """Pair each matrix among one folder's files with its lists."""
    matrices = [path for path in files if ".mtx" in path.suffixes[-2:]]
    texts = [path for path in files if is_text(path)]
    has_barcodes = any(_without_role(path, "barcodes") is not None for path in texts)
    if matrices and not has_barcodes and (triplets := _find_3ca(matrices, texts)):
        return triplets
    # STARsolo puts other ways of counting beside its matrix.mtx.
    if sum(_without_role(path, "barcodes") is not None for path in texts) == 1:
        matrices = [path for path in matrices if stem(path) == "matrix"][:1] or matrices
    triplets = []
    for matrix in matrices:
        genes = _companion(matrix, "genes", texts, may_be_shared=True)
        cells = _companion(matrix, "barcodes", texts, may_be_shared=len(matrices) == 1)
        if genes is None or cells is None:
            lacking = "features.tsv or genes.tsv" if genes is None else "barcodes.tsv"
            raise ValueError(f"{str(matrix)!r} has no {lacking} beside it, under the same prefix.")
        triplets.append(Triplet(matrix, genes, cells))
    return triplets


def _read_list(path: Path) -> list[list[str]]:
    delimiter = "," if ".csv" in path.suffixes else "\t"
    with opened_text(path) as file:
        rows = [split_line(line, delimiter) for line in file if line.strip()]
    return rows[1:] if rows and rows[0][0].casefold() in LIST_HEADERS else rows


def _read_genes(path: Path) -> pd.DataFrame:
    table = pd.DataFrame(_read_list(path), dtype=object)
    if table.shape[1] < 2:
        return pd.DataFrame(index=pd.Index(table.to_numpy().ravel()))
    var = table.iloc[:, :3].set_axis(["gene_ids", "name", "feature_types"][: table.shape[1]], axis=1)
    return var.set_index(var.pop("name").fillna(var["gene_ids"]).rename(None))


def _read_cells(triplet: Triplet) -> pd.DataFrame:
    if not triplet.is_3ca:
        return pd.DataFrame(index=pd.Index([row[-1 if row[0].isdigit() else 0] for row in _read_list(triplet.cells)]))
    table = read_table(triplet.cells, one_of=COLUMNS_3CA)
    table = table.mask(table == "NA")  # as R writes a missing value
    names = table.pop("cell_name" if "cell_name" in table else table.columns[0]).astype(str)
    columns = {
        name: values.astype("category") if name in COLUMNS_3CA else typed(values) for name, values in table.items()
    }
    return pd.DataFrame(columns, table.index).set_axis(pd.Index(names.to_numpy(object)))


def read_triplet(triplet: Triplet) -> AnnData:
    """Read the values as they are in the file."""
    cells, genes = _read_cells(triplet), _read_genes(triplet.genes)
    try:
        stored = io.mmread(triplet.matrix, spmatrix=False)
    except (ValueError, EOFError, OSError, zlib.error) as error:
        raise ValueError(f"{str(triplet.matrix)!r} is damaged or cut short: {error}") from error
    if stored.shape not in ((len(genes), len(cells)), (len(cells), len(genes))):
        raise ValueError(
            f"{str(triplet.matrix)!r} has {stored.shape[0]:,} genes by {stored.shape[1]:,} cells, but "
            f"{triplet.genes.name} has {len(genes):,} lines and {triplet.cells.name} {len(cells):,} cells."
        )
    by_cells = stored.T if stored.shape == (len(genes), len(cells)) else stored
    return AnnData(sparse.csr_matrix(by_cells, dtype=np.float32), obs=cells, var=genes)
