"""Scores of held-out estimates."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks import choice
from .._layout import current_samples, stored
from ._results import names

COMMON = 0.01  # mean share of the cells


def validation(adata: AnnData, *, by: str = "method", min_cells: int = 1, key: str = "validation") -> pd.DataFrame:
    """Return the error and coverage that :func:`cellprev.tl.validate` measured.

    Parameters
    ----------
    by
        `"method"`, `"cell_type"` for each method and type, or `"sample"` for every estimate beside its truth.
    min_cells
        Leave out samples with fewer cells.

    Returns
    -------
    `error`
        Per method, the mean total variation distance from the truth. Otherwise, the absolute error.
    `error_ratio`
        That error over the error of counting. It is NaN for a method that merged types, which eases its task.
    `coverage`, `width`, `interval_score`
        How often the interval holds the truth to within half a cell, its width, and the width plus `2 / (1 - level)`
        times any miss. Per method, they are for types of at least 1% of the cells, and the rest have `rare_coverage`.
    `flagged`
        The share of samples that were flagged.
    """
    choice("by", by, ("method", "cell_type", "sample"))
    result = stored(adata, key, "validate")
    current_samples(adata, result)
    labels, numbers = ["regime", "method", "sample", "cell_type"], ["truth", "estimate", "lower", "upper", "n_cells"]
    stored_table, level = result["table"], float(result["params"]["level"])
    table = pd.DataFrame(
        {n: names(stored_table[n]) for n in labels} | {n: stored_table[n] for n in [*numbers, "flagged"]}
    )
    table["merged"] = stored_table["merged"]
    table = table[table["n_cells"] >= min_cells].copy()
    miss = np.maximum(table["lower"] - table["truth"], table["truth"] - table["upper"]).clip(lower=0).fillna(1)
    table["error"], table["coverage"] = (table["estimate"] - table["truth"]).abs(), miss <= 0.5 / table["n_cells"]
    table["width"] = table["upper"] - table["lower"]
    table["interval_score"] = table["width"] + 2 / (1 - level) * miss
    if by == "sample":
        return table.assign(level=level)

    scores, keys = ["error", "coverage", "width", "interval_score", "flagged"], ["regime", "method"]
    if by == "cell_type":
        summary = table.groupby([*keys, by], sort=False)[["truth", *scores]].mean()
    else:
        common = table.groupby([*keys, "cell_type"])["truth"].transform("mean") >= COMMON
        summary = table[common].groupby(keys, sort=False)[scores].mean()
        summary["error"] = table.groupby([*keys, "sample"])["error"].sum().groupby(keys).mean() / 2
        summary["rare_coverage"] = table[~common].groupby(keys)["coverage"].mean()
    counting = summary["error"].xs("cc", level="method").reindex(summary.index.droplevel("method"))
    summary.insert(summary.columns.get_loc("error") + 1, "error_ratio", summary["error"] / counting.to_numpy())
    if by == "method":
        summary["error_ratio"] = summary["error_ratio"].mask(table.groupby(keys)["merged"].any())
    return summary.assign(level=level).reset_index()
