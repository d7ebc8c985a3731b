"""Readers for public cohorts."""

import gzip
import os
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
from anndata import AnnData, concat
from scipy import io, sparse

from .._checks import choice
from .._files import replacing
from .._messages import progress
from .._read import FILES_3CA, read_cohort, read_counts
from ._download import Folder, fetch, manifest


def read_3ca(folder: str | os.PathLike[str]) -> AnnData:
    """Read a study of the Curated Cancer Cell Atlas: a `.mtx` matrix, `Genes.txt` and `Cells.csv`, or numbered parts.

    Returns
    -------
    The values as they are in the file, and the columns of `Cells.csv` in `obs`. `sample` is text, and an empty
    `cell_type` is missing.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[6, 4]], n_genes=20)
    >>> with TemporaryDirectory() as folder:
    ...     cpv.datasets.write_3ca(adata, folder)
    ...     cpv.datasets.read_3ca(folder).shape
    (10, 20)
    """
    return read_cohort(folder)


def write_3ca(adata: AnnData, folder: str | os.PathLike[str]) -> None:
    """Write `X`, the genes and `obs` into an existing folder, in the layout that :func:`read_3ca` reads.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[6, 4]], n_genes=20)
    >>> with TemporaryDirectory() as folder:
    ...     cpv.datasets.write_3ca(adata, folder)
    ...     sorted(path.name for path in Path(folder).iterdir())
    ['Cells.csv', 'Exp_data.mtx', 'Genes.txt']
    """
    with ExitStack() as stack:
        matrix, genes, cells = (stack.enter_context(replacing(Path(folder, name))) for name in FILES_3CA)
        io.mmwrite(matrix, sparse.coo_array(adata.X.T))
        genes.write_text("".join(f'"{gene}"\n' for gene in adata.var_names), "utf-8")
        adata.obs.to_csv(cells, index_label="cell_name")


def vangalen2019(folder: Folder = None) -> AnnData:
    """Load the bone marrow of van Galen and others (2019): 15 patients with AML and 3 healthy donors.

    Parameters
    ----------
    folder
        Holds the unpacked files of `GSE116256_RAW.tar`. By default they are downloaded, to the folder that the
        environment variable `CELLPREV_CACHE` names or else to the user's cache.

    Returns
    -------
    UMI counts, with `sample`, `donor`, `condition`, `cell_type` and `malignant` in `obs`. The labels are the output of
    the authors' own classifier, and types that end in "-like" are malignant.

    Examples
    --------
    `cpv.datasets.vangalen2019()` loads the cells. The manifest says what it will fetch:

    >>> import cellprev as cpv
    >>> entry = cpv.datasets.manifest()["vangalen2019"]
    >>> list(entry["downloads"]), len(entry["samples"])
    (['GSE116256_RAW.tar'], 18)
    """
    place = fetch("vangalen2019", folder)
    entry = manifest()["vangalen2019"]
    files = {name.split("_", 1)[1]: place / name for name in entry["files"]}
    parts = []
    for sample in progress(entry["samples"], "Reading"):
        part = read_counts(files[f"{sample}.dem.txt.gz"])
        labels = pd.read_csv(files[f"{sample}.anno.txt.gz"], sep="\t", index_col=0).loc[part.obs_names]
        part.obs = part.obs.assign(
            sample=sample,
            donor=sample.split("-")[0],
            condition="healthy" if sample.startswith("BM") else "AML",
            cell_type=labels["CellType"],
            malignant=labels["PredictionRefined"],
        )
        parts.append(part)
    adata = concat(parts)
    adata.obs = adata.obs.astype("category")
    return adata


def darmanis2017(folder: Folder = None, *, source: str = "3ca") -> AnnData:
    """Load the glioblastomas of Darmanis and others (2017), which the paper analyses.

    This reader has been tested on simulated files in the same layout, and not on the real ones.

    Parameters
    ----------
    folder
        Holds the files. Those of 3CA must be downloaded by hand. GEO's are downloaded if no folder is given.
    source
        `"3ca"` for the paper's TPM, or `"geo"` for read counts.

    Returns
    -------
    Expression, with each cell's patient as `sample` and the authors' `cell_type` in `obs`.

    Examples
    --------
    `cpv.datasets.darmanis2017(folder)` loads the cells. The manifest says which files the folder needs:

    >>> import cellprev as cpv
    >>> list(cpv.datasets.manifest()["darmanis2017_3ca"]["files"])
    ['Cells.csv', 'Genes.txt', 'Meta-data.csv', 'normalized_Exp_data_TPM.mtx']
    """
    choice("source", source, ("3ca", "geo"))
    place = fetch(f"darmanis2017_{source}", folder)
    if source == "3ca":
        return read_3ca(place)
    characteristics = {}
    with gzip.open(place / "GSE84465_series_matrix.txt.gz", "rt", encoding="utf-8") as file:
        for line in file:
            if line.startswith("!Sample_characteristics_ch1"):
                pairs = [field.strip('"\n').partition(": ") for field in line.split("\t")[1:]]
                characteristics[pairs[0][0]] = [value for _, _, value in pairs]
    adata = read_counts(place / "GSE84465_GBM_All_data.csv.gz")
    try:
        cells = pd.DataFrame(characteristics)
        cells = cells.set_index(cells["plate id"] + "." + cells["well"]).loc[adata.obs_names]
        adata.obs = cells[["patient id", "cell type"]].set_axis(["sample", "cell_type"], axis=1).astype("category")
    except KeyError as error:
        raise ValueError(f"The series matrix does not describe these cells: it lacks {str(error)[:200]}.") from None
    return adata
