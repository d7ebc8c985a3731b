"""The report's second question: what is in each biopsy?"""

from typing import Any, NamedTuple

import pandas as pd
from anndata import AnnData

from .. import get, pl
from .._result import UNCORRECTED

MAX_ENTRIES = 30_000  # of samples by types. A larger page would be slow to open
OTHER_TYPES = "All other types"
OTHER_COLOUR = "#bdbdbd"


class Share(NamedTuple):
    name: str
    colour: str
    estimate: float
    lower: float
    upper: float


class Biopsy(NamedTuple):
    """One sample's row, and its own view."""

    number: int
    name: str
    n_cells: int
    basis: str  # how its shares were found
    is_labelled: bool
    reason: str  # why it is flagged, or ""
    lineages: list[Share]
    types: list[Share]
    pairs: list[Any]  # of types that cannot be told apart


def lineage_shares(adata: AnnData, key: str, lineages: pd.DataFrame) -> pd.DataFrame:
    """Return the first method's long table for the lineages. The types that have none are summed too."""
    method = get.settings(adata, key=key)["methods"][0]
    types = get.draws(adata, key=key).types
    grouping = dict(zip(lineages["cell_type"], lineages["lineage"], strict=True))
    table = get.prevalence(adata, method=method, groups=grouping, key=key)
    others = [name for name in dict.fromkeys(table["cell_type"]) if name not in grouping.values()]
    if len(others) > 1 and set(others) <= set(types):
        table = get.prevalence(adata, method=method, groups=grouping | dict.fromkeys(others, OTHER_TYPES), key=key)
    return table.rename(columns={"cell_type": "lineage"})


def _basis(sizes: Any) -> str:
    if sizes.n_labelled == sizes.n_cells:
        return "labelled"
    known = [
        f"{number:,} {kind}"
        for kind, number in (("labelled", sizes.n_labelled), ("checked", sizes.n_checked))
        if number
    ]
    return ", ".join([UNCORRECTED if sizes.method == UNCORRECTED else "estimated", *known])


def _shares(table: pd.DataFrame, samples: list[str], legend: pl.Legend) -> list[list[Share]]:
    """Spread a long table, whose second column has the names, over the samples."""
    wanted = pd.MultiIndex.from_product([samples, legend.names])
    numbers = table.set_index(list(table.columns[:2])).loc[wanted, ["estimate", "lower", "upper"]].to_numpy()
    return [
        [Share(name, colour, *values) for name, colour, values in zip(legend.names, legend.colours, row, strict=True)]
        for row in numbers.reshape(len(samples), -1, 3).tolist()
    ]


def _lineage_legend(table: pd.DataFrame, types: pl.Legend) -> pl.Legend:
    """Order and colour the lineages as their types are."""
    own_names = [lineage or name for name, lineage in zip(types.names, types.lineages, strict=True)]
    names = [name for name in dict.fromkeys([*own_names, *table["lineage"]]) if name in set(table["lineage"])]
    hue_of = dict(zip(own_names, types.lineage_colours, strict=True))
    hues = [hue_of.get(name, OTHER_COLOUR) for name in names]
    return pl.Legend(names, hues, names, hues)


def biopsies(adata: AnnData, key: str, lineages: pd.DataFrame | None) -> dict[str, Any]:
    """Return the samples in their natural order. Where there are too many, the flagged ones are kept."""
    settings = get.settings(adata, key=key)
    method = settings["methods"][0]
    flags = get.flags(adata, method=method, key=key).set_index("sample", drop=False)
    table = get.prevalence(adata, method=method, key=key)
    legend = pl.type_legend(adata, table["cell_type"], settings["label_key"], lineages, key)
    ordered = flags.loc[pl.natural(flags["sample"])]
    kept = ordered.sort_values("flagged", ascending=False, kind="stable").index[
        : max(1, MAX_ENTRIES // len(legend.names))
    ]
    ordered = ordered[ordered.index.isin(kept)]
    samples = ordered.index.tolist()

    by_lineage: list[list[Share]] = [[] for _ in samples]
    if lineages is not None:
        sums = lineage_shares(adata, key, lineages)
        by_lineage = _shares(sums, samples, _lineage_legend(sums, legend))
    by_type = _shares(table, samples, legend)
    pairs = get.tradeoffs(adata, method=method, samples=samples, key=key).query("confounded")
    pairs_of = {name: list(rows.itertuples()) for name, rows in pairs.groupby("sample")}
    rows = [
        Biopsy(
            number=number + 1,
            name=sizes.sample,
            n_cells=sizes.n_cells,
            basis=_basis(sizes),
            is_labelled=sizes.n_labelled == sizes.n_cells,
            reason=sizes.reason,
            lineages=by_lineage[number],
            types=by_type[number],
            pairs=pairs_of.get(sizes.sample, []),
        )
        for number, sizes in enumerate(ordered.itertuples())
    ]
    return {"rows": rows, "legend": legend, "n_samples": len(flags), "n_cells": int(flags["n_cells"].sum())}
