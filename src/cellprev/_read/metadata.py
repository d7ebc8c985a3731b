"""Add to `obs` what tables say of cells and of samples."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input import MAX_NUMBERED_GROUPS, obs, read_table
from .._messages import examples, warn
from .barcodes import cell_names, match_barcodes

MISSING = ["na", "n/a", "#n/a", "nan", "<na>", "null"]
NUMBER_LIKE = re.compile(r"[-+−<>~$€£]?\s*\d[\d\s.,']*[%€]?")  # such as "1,5", "<40" and "12%"
DECIMAL_COMMA = re.compile(r"-?\d+,\d+")


def typed(values: pd.Series) -> pd.Series:
    """Turn a column of text into numbers if that is all it holds, and otherwise into categories. "007" is a name."""
    is_numbered = values.dropna().astype(str).str.match(r"0\d").any()
    return values.astype("category") if is_numbered else obs.typed(values)


def _lookup(table: pd.DataFrame, keys: pd.Series, wanted: Sequence[str], path: Path) -> pd.DataFrame:
    """Return the table's row for each wanted key. Rows that repeat must agree."""
    is_repeat = pd.concat([table, keys], axis=1, ignore_index=True).duplicated()
    table = table.set_axis(keys.to_numpy(object))[(keys.notna() & ~is_repeat).to_numpy()]
    if table.index.has_duplicates:
        raise ValueError(f"{str(path)!r} has conflicting rows for {examples(table.index[table.index.duplicated()])}.")
    return table.reindex(wanted)


def _for_whole_samples(given: pd.Series, samples: pd.Series, before: pd.Series | None) -> pd.Series:
    """Extend a fact about samples to the cells that a table leaves out."""
    by_sample = given.groupby(samples.to_numpy())
    n_values = by_sample.transform("nunique")
    given = given.where(given.notna() | (n_values != 1), by_sample.transform("first"))
    if before is None:
        return given
    return given.where(
        given.notna() | (n_values > 0), before.astype(object).map(obs.text, na_action="ignore").to_numpy()
    )


def add_labels(
    adatas: Sequence[AnnData],
    path: Path,
    sample_key: str,
    cell_keys: Collection[str] | None = None,
    sample_keys: Collection[str] = (),
) -> list[str]:
    """Copy columns from a table with a row per cell, and return their names. Its barcodes may be in any column.

    By default all columns are copied. `sample_keys` name those that hold facts about samples.
    """
    sample_keys = [sample_key, *sample_keys]
    table = read_table(path, one_of=() if cell_keys is None else [*cell_keys, *sample_keys])
    if sample_key not in table:
        table = table.rename(columns=lambda name: sample_key if name.casefold() == sample_key.casefold() else name)
    parts = [cell_names(adata, sample_key if sample_key in adata.obs else "sample") for adata in adatas]
    cells = pd.concat(parts, ignore_index=True)
    ours, theirs = match_barcodes(cells, table, sample_key, path)
    unmatched = theirs[~theirs.isin(ours)].dropna()
    if len(unmatched):
        warn(f"{len(unmatched):,} rows of {str(path)!r} match no cell, such as {examples(unmatched, 3)}.")
    wanted = [
        name
        for name in table
        if name and name != theirs.name and (cell_keys is None or name in [*cell_keys, *sample_keys])
    ]
    start = 0
    for adata, part in zip(adatas, parts, strict=True):
        keys = ours.iloc[start : start + adata.n_obs]
        start += adata.n_obs
        if not keys.isin(theirs).any():
            continue
        found = _lookup(table[wanted], theirs, keys.tolist(), path).reset_index(drop=True)
        for name, values in found.items():
            if name in sample_keys:
                values = values.str.replace("\xa0", " ") if values.notna().any() else values
                values = _for_whole_samples(values, part["sample"], adata.obs.get(name))
            is_named = cell_keys is not None or name in sample_keys
            values = values.astype("category") if is_named else typed(values)
            adata.obs[name] = values.values
    return wanted


def _covariate(values: pd.Series, path: Path, *, is_group: bool) -> pd.Series:
    """Return numbers or categories, but never numbers taken for categories because of how they are spelled.

    Groups may have names such as "<40", as long as those are few and recur.
    """
    numbers = obs.typed(values)
    given = values.dropna()
    number_like = given.map(lambda text: bool(NUMBER_LIKE.fullmatch(text)))
    names_groups = is_group and given.nunique() <= min(len(given) / 2, MAX_NUMBERED_GROUPS)
    if isinstance(numbers.dtype, pd.CategoricalDtype) and number_like.mean() > 0.5 and not names_groups:
        unparsed = given[pd.to_numeric(given, errors="coerce").isna()]
        raise ValueError(
            f"The column {values.name!r} of {str(path)!r} looks numeric, but holds {examples(unparsed, 3)}. Write "
            "plain numbers with a decimal point, or start each category with a letter."
        )
    return numbers


def add_sample_metadata(
    adatas: Sequence[AnnData],
    path: Path,
    sample_key: str,
    keys: Collection[str] | None = None,
    covariates: Mapping[str, bool] | None = None,
) -> None:
    """Copy the columns named in `keys` and `covariates` from a table with a row per sample, or by default all.

    The `covariates` may be numbers. Each is mapped to whether it is the column of groups.
    """
    covariates = covariates or {}
    named = [*(keys or ()), *covariates]
    table = read_table(path, [sample_key], named)
    wanted = [
        name
        for name in table
        if name in named or (keys is None and name != sample_key and name.casefold() not in ("", "path"))
    ]
    for adata in adatas:
        samples = obs.units(adata, sample_key, "sample_key")
        absent = samples.names[~np.isin(samples.names, table[sample_key].dropna().to_numpy(str))]
        if len(absent) == len(samples.names) and adata is not adatas[0]:
            continue  # a table for the query need not describe the atlas
        if len(absent):
            raise ValueError(f"{str(path)!r} has no row for {examples(absent)}. It has {examples(table[sample_key])}.")
        for name, values in _lookup(table[wanted], table[sample_key], samples.names.tolist(), path).items():
            values = values.mask(values.map(str).str.casefold().isin(MISSING))
            if name in covariates:
                values = _covariate(values, path, is_group=covariates[name])
            elif keys is None:
                values = typed(values)
                if len(commas := [text for text in values.dropna() if DECIMAL_COMMA.fullmatch(str(text))]):
                    warn(f"The column {name!r} of {str(path)!r} holds {examples(commas, 3)}, so it is not numeric.")
            else:
                values = values.astype("category")
            adata.obs[name] = values.iloc[samples.codes].values
