"""The files that the command line reads and writes."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData

from .._files import replacing
from .._input import MAX_NUMBERED_GROUPS, obs, read_table
from .._messages import examples, warn

MISSING = ["na", "n/a", "#n/a", "nan", "<na>", "null"]
NUMBER_LIKE = re.compile(r"[-+−<>~$€£]?\s*\d[\d\s.,']*[%€]?")  # such as "1,5", "<40" and "12%"
RESULT_KEYS = ("prevalence", "prevalence_probabilities", "comparison", "validation", "simulated")


@contextmanager
def repeated_names_allowed() -> Iterator[None]:
    """Keep anndata quiet about barcodes or genes that repeat, which cellprev handles."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* names are not unique")
        yield


def is_reference(path: Path) -> bool:
    """Tell a saved reference from cells. A damaged one is known by its name."""
    try:
        with h5py.File(path, "r") as file:
            return "layout" in file
    except OSError:
        return path.name.endswith(".ref.h5")


def read_cells(path: Path) -> AnnData:
    """Read `.h5ad`, zarr, 10x or 3CA. The matrix of an `.h5ad` stays on disk."""
    if not path.exists():
        raise ValueError(f"There is no file or folder {str(path)!r}.")
    if (path / "Cells.csv").exists():
        from ..datasets import read_3ca

        return read_3ca(path)
    try:
        with repeated_names_allowed():
            if path.suffix == ".h5ad":
                return anndata.read_h5ad(path, backed="r")
            if path.suffix == ".zarr" or (path / "obs").is_dir():
                return anndata.read_zarr(path)
            if path.suffix == ".h5" or any(path.glob("*matrix.mtx*")):
                import scanpy

                readers = getattr(scanpy, "io", scanpy)  # where they are from 1.13 on
                return readers.read_10x_mtx(path) if path.is_dir() else readers.read_10x_h5(path)
    except Exception as error:  # each reader fails in its own ways
        raise ValueError(f"Cannot read {str(path)!r}. Is it damaged or cut short? ({error})") from error
    raise ValueError(f"{str(path)!r} is not an .h5ad file, a zarr store, 10x output or a 3CA folder.")


def check_out(folder: Path) -> None:
    """Refuse, before any long work, a folder that cannot be written or whose files must not be replaced."""
    for path in folder, *folder.parents:
        if path.is_file():
            raise ValueError(f"Cannot write to the folder {str(folder)!r}: {str(path)!r} is a file.")
    for path in folder / "result.h5ad", folder / "validation.h5ad":
        if _holds_other_data(path):
            raise ValueError(f"{str(path)!r} holds data of your own, which would be lost. Choose another --out.")


def _holds_other_data(path: Path) -> bool:
    """Tell whether `path` is an HDF5 file that `write_result` did not write."""
    if not path.is_file() or not h5py.is_hdf5(path):
        return False
    with h5py.File(path, "r") as file:
        has_result = any(key in file.get("uns", ()) for key in ("prevalence", "validation"))
        return "X" in file or not has_result


def read_result(path: Path) -> AnnData:
    """Read the result in a folder that `run` wrote, or in a file."""
    return read_cells(path / "result.h5ad" if (path / "result.h5ad").is_file() else path)


def write_result(adata: AnnData, path: Path) -> None:
    """Save cellprev's results and `obs`, without the expression."""
    uns = {name: value for name, value in adata.uns.items() if name in RESULT_KEYS or name.endswith("_colors")}
    obsm = {name: adata.obsm[name] for name in RESULT_KEYS if name in adata.obsm}
    with repeated_names_allowed():
        write_cells(AnnData(obs=adata.obs, obsm=obsm, uns=uns), path)


def write_cells(adata: AnnData, path: Path) -> None:
    """Save an AnnData of our own making, whatever text its `obs` holds."""
    object_columns = adata.obs.columns[adata.obs.dtypes == np.dtype(object)]
    adata.obs = adata.obs.astype(dict.fromkeys(object_columns, "category"))
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(draft)


def _lookup(table: pd.DataFrame, key: str, wanted: Sequence[str], path: Path) -> pd.DataFrame:
    """Return the table's row for each wanted name. Rows that repeat must agree."""
    table = table.dropna(subset=key).drop_duplicates().set_index(key)
    if table.index.has_duplicates:
        raise ValueError(f"{str(path)!r} has conflicting rows for {examples(table.index[table.index.duplicated()])}.")
    return table.reindex(wanted)


def add_labels(adatas: Sequence[AnnData], path: Path, keys: Sequence[str]) -> None:
    """Copy the columns named in `keys` from a table with a row per cell. Its barcodes may be in any column."""
    table = read_table(path, one_of=keys)
    barcodes = pd.Index(np.concatenate([adata.obs_names.to_numpy(object) for adata in adatas]))
    matches = table.drop(columns=keys, errors="ignore").apply(lambda values: values.isin(barcodes).sum())
    if not matches.any():
        raise ValueError(
            f"No column of {str(path)!r} has the cells' barcodes, which look like {examples(barcodes, 3)}."
        )
    key = matches.idxmax()
    table = table[[key, *(column for column in table if column in keys)]]
    if barcodes[barcodes.isin(table[key])].has_duplicates:
        raise ValueError(
            f"Barcodes such as {barcodes[barcodes.duplicated()][0]!r} repeat, so {str(path)!r} is ambiguous."
        )
    unmatched = table[key][~table[key].isin(barcodes)].dropna()
    if len(unmatched):
        warn(f"{len(unmatched):,} rows of {str(path)!r} match no cell, such as {examples(unmatched, 3)}.")
    for adata in adatas:
        if adata.obs_names.isin(table[key]).any():
            for name, values in _lookup(table, key, adata.obs_names, path).items():
                adata.obs[name] = pd.Categorical(values)


def _covariate(values: pd.Series, path: Path, *, is_group: bool) -> pd.Series:
    """Return numbers or categories, but never numbers taken for categories because of how they are spelled.

    Groups may have names such as "<40", as long as those are few and recur.
    """
    typed = obs.typed(values)
    given = values.dropna()
    number_like = given.map(lambda text: bool(NUMBER_LIKE.fullmatch(text)))
    names_groups = is_group and given.nunique() <= min(len(given) / 2, MAX_NUMBERED_GROUPS)
    if isinstance(typed.dtype, pd.CategoricalDtype) and number_like.mean() > 0.5 and not names_groups:
        unparsed = given[pd.to_numeric(given, errors="coerce").isna()]
        raise ValueError(
            f"The column {values.name!r} of {str(path)!r} looks numeric, but holds {examples(unparsed, 3)}. Write "
            "plain numbers with a decimal point, or start each category with a letter."
        )
    return typed


def add_sample_metadata(
    adatas: Sequence[AnnData], path: Path, sample_key: str, keys: Sequence[str], covariates: Mapping[str, bool]
) -> None:
    """Copy the columns named in `keys` and `covariates` from a table with a row per sample.

    The `covariates` may be numbers. Each is mapped to whether it is the column of groups.
    """
    table = read_table(path, [sample_key], [*keys, *covariates])
    table = table[[sample_key, *(column for column in table if column in [*keys, *covariates])]]
    for adata in adatas:
        samples = obs.units(adata, sample_key, "sample_key")
        absent = samples.names[~np.isin(samples.names, table[sample_key].dropna().to_numpy(str))]
        if len(absent) == len(samples.names) and adata is not adatas[0]:
            continue  # a table for the query need not describe the atlas
        if len(absent):
            raise ValueError(f"{str(path)!r} has no row for {examples(absent)}. It has {examples(table[sample_key])}.")
        for name, values in _lookup(table, sample_key, samples.names.tolist(), path).items():
            values = values.mask(values.map(str).str.casefold().isin(MISSING))
            values = (
                _covariate(values, path, is_group=covariates[name]) if name in covariates else values.astype("category")
            )
            per_cell = values.iloc[samples.codes]
            adata.obs[name] = per_cell.to_numpy() if values.dtype.kind in "if" else per_cell.array


def load(
    paths: Sequence[Path],
    *,
    sample_key: str,
    labels: Path | None,
    samples: Path | None,
    cell_keys: Sequence[str | None],
    sample_keys: Sequence[str | None],
    covariates: Mapping[str, bool] | None = None,
    name: str | None = None,
) -> list[AnnData]:
    """Read cells, and add the columns that tables hold for them.

    The first file is one sample if it has a `name`. So is a file without `obs`, which takes the file's name.
    """
    adatas = [read_cells(path) for path in paths]
    came_without_obs = [adata.obs.shape[1] == 0 for adata in adatas]
    metadata_keys = [key for key in sample_keys if key]
    if labels is not None:
        add_labels(adatas, labels, [sample_key, *filter(None, cell_keys), *metadata_keys])
    for adata, path, had_no_obs in zip(adatas, paths, came_without_obs, strict=True):
        if name and adata is adatas[0]:
            adata.obs[sample_key] = pd.Categorical([name] * adata.n_obs)
        elif had_no_obs and sample_key not in adata.obs:
            file_name = path.resolve().name.removesuffix(path.suffix)
            adata.obs[sample_key] = pd.Categorical([file_name] * adata.n_obs)
    if samples is not None:
        add_sample_metadata(adatas, samples, sample_key, metadata_keys, covariates or {})
    return adatas
