"""The list of cells to check: written with a blank column, and read back filled in."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input import obs, read_table
from .._messages import examples
from ..report import write_csv

CHECKED = "checked"  # the column to fill in, and that of `obs` which it becomes


def _cells(adata: AnnData, sample_key: str) -> pd.DataFrame:
    samples = obs.units(adata, sample_key, "sample_key")
    return pd.DataFrame({"sample": samples.names[samples.codes], "barcode": list(map(obs.text, adata.obs_names))})


def write_picks(adata: AnnData, sample_key: str, folder: Path) -> Path:
    """Write the cells that `tl.pick_cells` marked. An earlier list may have been filled in, so none is replaced."""
    numbered = (folder / f"to_check_{number}.csv" for number in itertools.count(2))
    path = next(path for path in itertools.chain([folder / "to_check.csv"], numbered) if not path.exists())
    picked = _cells(adata, sample_key)[adata.obs["to_check"].to_numpy()]
    write_csv(picked.sort_values("sample", kind="stable").assign(**{CHECKED: ""}), path)
    return path


def _unescaped(names: pd.Series) -> pd.Series:
    """Drop the quote that keeps a spreadsheet from running a name as a formula."""
    return names.fillna("").str.replace(r"^'(?=[=+\-@])", "", regex=True)


def add_checks(adata: AnnData, paths: Sequence[Path], sample_key: str, key: str) -> None:
    """Fill `obs[key]` from lists of checked cells. The sample is read only where a barcode does not name one cell."""
    cells = _cells(adata, sample_key)
    identifiers = ["barcode"] if cells["barcode"].is_unique else ["sample", "barcode"]
    index = pd.MultiIndex.from_frame(cells[identifiers])
    if index.has_duplicates:
        raise ValueError(f"Barcodes such as {index[index.duplicated()][0][-1]!r} repeat within a sample. Rename them.")
    checked = np.full(adata.n_obs, None)
    if key in adata.obs:
        checked = adata.obs[key].to_numpy(object, copy=True)
    for path in paths:
        table = read_table(path, [*identifiers, key]).dropna(subset=key)
        rows = index.get_indexer(pd.MultiIndex.from_arrays([_unescaped(table[name]) for name in identifiers]))
        if (rows < 0).any():
            unmatched = table.loc[rows < 0, identifiers].fillna("").agg(" ".join, axis=1)
            raise ValueError(f"{len(unmatched):,} rows of {str(path)!r} match no cell: {examples(unmatched, 3)}.")
        for row, name in zip(rows, _unescaped(table[key]), strict=True):
            if not pd.isna(checked[row]) and obs.folded([checked[row]]) != obs.folded([name]):
                raise ValueError(
                    f"{str(path)!r} says that {cells['barcode'][row]!r} is {name!r}, but it was also checked as "
                    f"{checked[row]!r}."
                )
            checked[row] = name
    adata.obs[key] = pd.Categorical(checked)
