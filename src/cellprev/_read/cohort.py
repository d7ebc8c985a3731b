"""One AnnData with `obs["sample"]`, from whatever files a lab has."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input import are_genes, obs, read_table
from .._messages import examples, logger, progress, warn
from .._spelling import option
from . import names
from .barcodes import SEPARATOR, NoBarcodesError
from .finding import Source, find_sources
from .joining import Joiner
from .metadata import add_labels, add_sample_metadata, typed
from .sheet import is_sheet, read_sample_sheet
from .stores import repeated_names_allowed

PathLike = str | os.PathLike[str]

SAMPLE_LIKE = re.compile(
    r"(?i)orig.ident|batch|(sample|donor|patient|subject|individual|biopsy|specimen|library|mouse).*"
)
AGGR_TABLES = ("aggregation.csv", "aggregation_csv.csv")
AGGR_IDS = ("sample_id", "library_id")


class Cohort(NamedTuple):
    """Cells as they were read, before any table that the user names has been added."""

    adata: AnnData
    doubt: str  # why a file cannot be taken for one sample, unless such a table names its samples
    is_joined: bool


def _constant(name: str, n_cells: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(n_cells, np.int8), [name])


def _name_aggregated(source: Source, numbers: np.ndarray, name: str) -> pd.DataFrame:
    """Return a row of facts for each barcode suffix, from the table that `cellranger aggr` was given if it is near."""
    for path in (folder / table for folder in source.path.parents[:3] for table in AGGR_TABLES):
        if path.is_file():
            table = read_table(path, one_of=AGGR_IDS)
            if numbers.max() <= len(table):
                table["sample"] = table.pop(next(column for column in AGGR_IDS if column in table))
                return table.drop(columns=["molecule_h5", "sample_outs"], errors="ignore").iloc[numbers - 1]
    return pd.DataFrame({"sample": [f"{name}-{number}" for number in numbers]})


def _name_samples(adata: AnnData, source: Source, name: str, *, is_alone: bool) -> None:
    """Fill `obs["sample"]` with the run's name, or with those that its barcodes carry."""
    marks = names.samples_in_barcodes(adata.obs_names)
    if marks is None:
        adata.obs["sample"] = _constant(name, adata.n_obs)
        return
    # Another file may have the same marks, such as "plate1".
    prefixes = ["" if is_alone or name in mark else f"{name}_" for mark in marks.names]
    facts = pd.DataFrame(
        {"sample": [prefix + mark if mark else name for prefix, mark in zip(prefixes, marks.names, strict=True)]}
    )
    if np.char.isdigit(marks.names).all():
        facts = _name_aggregated(source, marks.names.astype(int), name)
    for column, values in facts.items():
        adata.obs[column] = (
            (values.astype("category") if column == "sample" else typed(values)).iloc[marks.codes].values
        )
    logger.warning("The barcodes of %r are of %d samples: %s.", str(source.path), len(facts), examples(facts["sample"]))


def _read(source: Source, sample_key: str) -> AnnData:
    """Read a matrix with the tables beside it. A pipeline's output keeps only its genes, and barcodes with counts."""
    adata = source.read()
    if not adata.n_obs:
        raise ValueError(f"{str(source.path)!r} has no cells.")
    if source.is_pipeline_output and not adata.obs.shape[1]:
        has_counts = np.diff(adata.X.indptr) > 0
        is_gene = are_genes(adata.var)
        if has_counts.any() and not (has_counts.all() and is_gene.all()):
            adata = adata[has_counts, is_gene].copy()
    for table in source.tables:
        try:
            add_labels([adata], table, sample_key)
        except NoBarcodesError:
            logger.warning("%r is passed over, since it does not list the cells of %r.", str(table), source.path.name)
    return adata


def _sample_doubt(adata: AnnData, source: Source, sample_key: str, *, strict: bool) -> str:
    """Say why a file without the column of samples may still hold several, or return ""."""
    cells = adata.obs
    if strict and cells.shape[1]:
        columns = examples(cells.columns, 40)
        return f"{option('sample_key', sample_key)} is not a column of {str(source.path)!r}. It has: {columns}."
    likely = [name for name in cells if SAMPLE_LIKE.fullmatch(str(name)) and not obs.holds_objects(cells[name])]
    if varying := [name for name in likely if 1 < cells[name].nunique() <= len(cells) / 2]:
        return (
            f"{str(source.path)!r} has no column {sample_key!r}, but {examples(varying)} may name its samples. Pass "
            f"that as {option('sample_key')}, or {option('sample_name')} if all its cells are of one."
        )
    return ""


def _sheet_sources(path: Path) -> dict[str, Source]:
    sources = {}
    for name, file in read_sample_sheet(path)["path"].items():
        found = find_sources(Path(file))
        if len(found) > 1:
            raise ValueError(
                f"In {str(path)!r}, the path of {name!r} holds several samples: {examples(s.path for s in found)}."
            )
        sources[name] = found[0]
    return sources


def _distinct_barcodes(adata: AnnData, files: np.ndarray) -> None:
    """Put the sample in front of barcodes that repeat, and refuse cells that are in two files."""
    if adata.obs_names.is_unique:
        return
    samples = adata.obs["sample"].astype(str).to_numpy(object)
    adata.obs_names = samples + SEPARATOR + adata.obs_names.to_numpy(object)
    n_files = pd.Series(files).groupby(adata.obs_names.to_numpy(object)).transform("nunique")
    repeated = (n_files > 1).groupby(samples).mean()
    if (repeated > 0.5).any():
        raise ValueError(
            f"The cells of {examples(repeated.index[repeated > 0.5])} are in two files. Move one away, or list the "
            "files to read in a sample sheet."
        )


@repeated_names_allowed()
def read_files(
    paths: Sequence[Path], *, sample_key: str, layer: str | None, values: str | None, strict: bool = False
) -> Cohort:
    """Read and join all that `paths` hold. With `strict`, a lone AnnData that has columns must have `sample_key`."""
    is_listed = len(paths) == 1 and is_sheet(paths[0])
    if is_listed:
        sources = _sheet_sources(paths[0])
    else:
        found = [source for path in paths for source in find_sources(path)]
        sources = dict(zip(names.sample_names([source.run for source in found]), found, strict=True))
        if len(sources) < len(found):
            raise ValueError(f"Some of {examples(paths)} are of one run. Give each once.")

    doubts = []
    file_numbers: list[np.ndarray] = []
    with Joiner(layer, values) as joiner:
        for name, source in progress(sources.items(), "Reading"):
            adata = _read(source, sample_key)
            if is_listed:
                adata.obs["sample"] = adata.obs[sample_key] = _constant(name, adata.n_obs)
            elif sample_key not in adata.obs:
                is_strict = sample_key != "sample" or (strict and source.is_store and len(sources) == 1)
                doubts.append(_sample_doubt(adata, source, sample_key, strict=is_strict))
                if "sample" not in adata.obs:
                    _name_samples(adata, source, name, is_alone=len(sources) == 1)
                adata.obs[sample_key] = adata.obs["sample"]
            if len(sources) > 1:
                adata.obs["sample"] = adata.obs[sample_key].astype(object).map(obs.text, na_action="ignore")
                joiner.add(adata, source.path)
                file_numbers.append(np.full(adata.n_obs, len(file_numbers)))
                del adata
        if len(sources) > 1:
            adata = joiner.joined()
            files = np.concatenate(file_numbers)
            if adata.obs["sample"].nunique() == 1:  # a placeholder, such as "SeuratProject"
                adata.obs["sample"] = adata.obs[sample_key] = pd.Categorical.from_codes(files, list(sources))
            _distinct_barcodes(adata, files)
    if is_listed:
        adata.obs["sample"] = adata.obs[sample_key] = pd.Categorical(adata.obs["sample"].astype(object), list(sources))
        add_sample_metadata([adata], paths[0], "sample")
    return Cohort(adata, next(filter(None, doubts), ""), is_joined=len(sources) > 1)


@repeated_names_allowed()
def with_tables(
    cohorts: Sequence[Cohort],
    *,
    sample_key: str,
    sample_name: str | None,
    labels: Path | None,
    samples: Path | None,
    cell_keys: Collection[str] | None = None,
    sample_keys: Collection[str] | None = None,
    covariates: Mapping[str, bool] | None = None,
) -> list[AnnData]:
    """Add the named columns of the two tables, or by default all. `sample_name` is that of the first cohort."""
    adatas = [cohort.adata for cohort in cohorts]
    added = [] if labels is None else add_labels(adatas, labels, sample_key, cell_keys, sample_keys or ())
    if sample_name:
        adatas[0].obs[sample_key] = _constant(sample_name, adatas[0].n_obs)
    for cohort in cohorts[bool(sample_name) :]:
        if cohort.doubt and sample_key not in added:
            raise ValueError(cohort.doubt)
    if samples is not None:
        add_sample_metadata(adatas, samples, sample_key, sample_keys, covariates)
    return adatas


def read_cohort(
    path: PathLike | Sequence[PathLike],
    *,
    sample_key: str = "sample",
    sample_name: str | None = None,
    labels: PathLike | None = None,
    samples: PathLike | None = None,
    layer: str | None = None,
    values: str | None = None,
) -> AnnData:
    """Read a cohort from the files that it came in, with each cell's sample in `obs["sample"]`.

    A file's own column of samples comes first. Otherwise a sample is named after its run or file, and a matrix that
    was merged from several is split by its barcodes. A table beside a matrix, such as `metadata.csv` or GEO's
    `anno.txt.gz`, is added to `obs`.

    Parameters
    ----------
    path
        A folder of Cell Ranger or STARsolo runs or of GEO's files, a 3CA study, a text table of counts, 10x's `.h5`,
        `.h5ad`, zarr or `.h5mu`, or a list of these. Or a sample sheet, with the columns `sample` and `path`.
    sample_key
        The column that names the samples in your files and tables.
    sample_name
        Take all cells as one sample of this name.
    labels, samples
        Tables with a row for each cell or each sample, whose columns are added to `obs`.
    layer, values
        Which matrix of each file to join, and what it holds, as in :func:`cellprev.tl.fit_reference`.

    Returns
    -------
    One file's values as they are. Several files are joined on all their genes, with any logs undone, and barcodes
    that repeat become `"sample:barcode"`. Over 256 MiB, the matrix stays on disk: `.to_memory()` loads it.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[30, 20], [10, 50]], n_genes=100)
    >>> with TemporaryDirectory() as folder:
    ...     adata[:50].to_df().T.to_csv(f"{folder}/GSM01_P1.counts.csv.gz")
    ...     adata[50:].to_df().to_csv(f"{folder}/GSM02_P2.counts.tsv", sep="\\t")
    ...     cohort = cpv.read_cohort(folder)
    >>> cohort.obs["sample"].value_counts().to_dict()
    {'P2': 60, 'P1': 50}
    """
    given = [path] if isinstance(path, str | os.PathLike) else path
    if not isinstance(given, Sequence) or not given:
        raise ValueError(f"`path` must be a file, a folder or a list of them, got {type(path).__name__}.")
    cohort = read_files([Path(each).expanduser() for each in given], sample_key=sample_key, layer=layer, values=values)
    if not cohort.is_joined and (layer is not None or values is not None):
        warn("One file is read as it is, so `layer` and `values` have no effect. Pass them to `tl.prevalence`.")
    labels_path, samples_path = (None if table is None else Path(table).expanduser() for table in (labels, samples))
    (adata,) = with_tables(
        [cohort], sample_key=sample_key, sample_name=sample_name, labels=labels_path, samples=samples_path
    )
    adata.obs["sample"] = adata.obs[sample_key]
    return adata
