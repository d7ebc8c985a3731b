"""Find the cells that a table's rows are of, however their barcodes were respelled on the way."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from anndata import AnnData

from .._input import obs
from .._messages import examples

SEPARATOR = ":"  # between a sample and a barcode that another sample has too
PROBED_ROWS = 1000
CHANCE_SHARE = 0.2  # of one sample's barcodes, which another may have too


class NoBarcodesError(ValueError):
    """A table is not about these cells."""


class Keys(NamedTuple):
    """The cells and a table's rows, spelled alike."""

    of_cells: pd.Series
    of_rows: pd.Series

    def matched(self) -> pd.Series:
        return self.of_cells[self.of_cells.isin(self.of_rows.dropna())]


def cell_names(adata: AnnData, sample_key: str) -> pd.DataFrame:
    """Return each cell's name, sample, and barcode as its file had it."""
    names = adata.obs_names.astype(str).tolist()
    samples = [""] * len(names)
    if sample_key in adata.obs:
        samples = adata.obs[sample_key].astype(object).map(obs.text).tolist()
    barcodes = [name.removeprefix(sample + SEPARATOR) for name, sample in zip(names, samples, strict=True)]
    return pd.DataFrame({"name": names, "sample": samples, "barcode": barcodes}, dtype=object)


def _plain(names: pd.Series, suffix: str = "1") -> pd.Series:
    """Spell barcodes without the "-1" of a single run, and with one separator, since R turns "-" into "."."""
    separated = names.str.replace(r"[\W_]+", "_", regex=True)
    return separated.str.replace(rf"(?<=[A-Z\d])_{suffix}(?=_|$)", "", n=1, regex=True)


def _with_samples(cells: pd.DataFrame, names: pd.Series, samples: pd.Series) -> Iterator[Keys]:
    for suffix in "1", r"\d{1,3}":  # the second is that of `cellranger aggr`
        of_cells = cells["sample"] + SEPARATOR + _plain(cells["barcode"], suffix)
        yield Keys(of_cells, (samples + SEPARATOR + _plain(names, suffix)).rename(names.name))


def _without_samples(cells: pd.DataFrame, names: pd.Series) -> Iterator[Keys]:
    yield Keys(cells["name"], names)
    barcodes, rows = _plain(cells["barcode"]), _plain(names)
    yield Keys(barcodes, rows)
    yield Keys(_plain(cells["sample"]) + "_" + barcodes, rows)
    yield Keys(barcodes + "_" + _plain(cells["sample"]), rows)
    # The table may be of one sample, a few of whose barcodes others have by chance.
    n_found = barcodes.isin(rows).groupby(cells["sample"]).sum().nlargest(2)
    if len(n_found) == 2 and n_found.iloc[1] < CHANCE_SHARE * n_found.iloc[0] and n_found.iloc[0] == rows.nunique():
        yield Keys(barcodes.where(cells["sample"] == n_found.index[0], ""), rows)


def _could_name_cells(column: pd.Series, cells: pd.DataFrame) -> bool:
    probe = column.dropna().iloc[:PROBED_ROWS]
    if pd.to_numeric(probe, errors="coerce").notna().all():
        return bool(len(probe)) and probe.isin(cells["barcode"]).any()
    return probe.nunique() > len(probe) / 50


def _best(candidates: Iterator[Keys]) -> Keys | None:
    """Return the keys that match the most rows, each to one cell if any do."""
    best, best_score = None, (False, 0)
    for keys in candidates:
        matched = keys.matched()
        score = len(matched) > 0 and matched.is_unique, matched.nunique()
        if score > best_score:
            best, best_score = keys, score
        if score == (True, min(len(keys.of_cells), keys.of_rows.nunique())):
            break
    return best


def match_barcodes(cells: pd.DataFrame, table: pd.DataFrame, sample_key: str, path: Path) -> Keys:
    """Return the keys of `cell_names` and of the rows. Those of the rows are named after their column."""
    columns = [values.astype(object) for _, values in table.items() if _could_name_cells(values, cells)]
    found = _best(keys for names in columns for keys in _without_samples(cells, names))
    if sample_key in table and table[sample_key].isin(cells["sample"]).any():
        # A row of another sample must not match by its barcode alone.
        samples = table[sample_key].astype(object)
        by_sample = _best(keys for names in columns for keys in _with_samples(cells, names, samples))
        if by_sample is not None and (found is None or not _is_clearly_better(found, by_sample)):
            found = by_sample
    if found is None:
        barcodes = examples(cells["barcode"], 3)
        raise NoBarcodesError(f"No column of {str(path)!r} has the cells' barcodes, which look like {barcodes}.")
    matched = found.matched()
    if not matched.is_unique:
        raise ValueError(
            f"Barcodes such as {matched[matched.duplicated()].iloc[0]!r} repeat, so {str(path)!r} is ambiguous. Give "
            f"it the column {sample_key!r}, with the names {examples(cells['sample'].unique())}."
        )
    return found


def _is_clearly_better(first: Keys, second: Keys) -> bool:
    matched = first.matched()
    return matched.is_unique and len(matched) > (1 + CHANCE_SHARE) * len(second.matched())
