"""Scores of held-out estimates."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks import choice
from .._input import obs
from .._result import ValidationResult, load
from ..core import interval
from ._groups import lineages

COMMON = 0.01  # mean share of the cells
RUN = ["regime", "method"]
SCORES = ["error", "coverage", "width", "interval_score", "flagged"]


def validation(
    adata: AnnData,
    *,
    by: str = "method",
    groups: obs.Grouping | str | None = None,
    min_cells: int = 1,
    key: str = "validation",
) -> pd.DataFrame:
    """Return the error and coverage that :func:`cellprev.tl.validate` measured.

    Parameters
    ----------
    by
        `"method"`, `"cell_type"` for each method and type, or `"sample"` for every estimate beside its truth.
    groups
        Score these sums of types, as in :func:`prevalence`. A method that merged types is left out.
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

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.validate(adata, sample_key="sample", label_key="cell_type", n_folds=2)
    >>> scores = cpv.get.validation(adata).set_index("method")
    >>> (scores["error"] < 0.05).to_dict()
    {'hierarchical': True, 'cc': True}
    """
    choice("by", by, ("method", "cell_type", "sample"))
    stored = load(adata, key, ValidationResult)
    stored.provenance.check(adata)
    level = float(stored.params["level"])
    table = stored.result.table
    if groups is not None:
        table = _summed(stored.result, lineages(adata, stored.result.types, stored.params["label_key"], groups), level)
    table = _with_scores(table[table["n_cells"] >= min_cells], level)
    if by == "sample":
        return table.assign(level=level)
    summary = _by_cell_type(table) if by == "cell_type" else _by_method(table)
    return summary.assign(level=level).reset_index()


def _summed(result: ValidationResult, groups: np.ndarray, level: float) -> pd.DataFrame:
    """Return the table for the groups of types, with intervals from the sums of their draws."""
    if result.draws is None:
        raise ValueError("This result has no draws to sum, since it is older. Run `cellprev.tl.validate` again.")
    table = result.table[~result.table.groupby(RUN)["merged"].transform("any")]
    places = obs.positions(table["cell_type"], result.types)
    names = np.where(places < 0, table["cell_type"], groups[places])
    sums = table.assign(cell_type=names).groupby([*RUN, "sample", "cell_type"], sort=False)
    draws = np.zeros((sums.ngroups, result.draws.shape[1]))
    np.add.at(draws, sums.ngroup(), result.draws[table.index])
    lower, upper = interval(draws.T, level=level)
    summed = sums[["truth", "estimate"]].sum(min_count=1).join(sums[["n_cells", "flagged", "merged"]].first())
    summed = summed.assign(lower=np.minimum(lower, summed["estimate"]), upper=np.maximum(upper, summed["estimate"]))
    return summed.reset_index()[table.columns]


def _with_scores(table: pd.DataFrame, level: float) -> pd.DataFrame:
    outside = np.maximum(table["lower"] - table["truth"], table["truth"] - table["upper"])
    miss = outside.clip(lower=0).fillna(1)  # having no interval is the worst miss
    width = table["upper"] - table["lower"]
    return table.assign(
        error=(table["estimate"] - table["truth"]).abs(),
        coverage=miss <= 0.5 / table["n_cells"],
        width=width,
        interval_score=width + 2 / (1 - level) * miss,
    )


def _insert_error_ratio(summary: pd.DataFrame) -> None:
    counting = summary["error"].xs("cc", level="method").reindex(summary.index.droplevel("method"))
    summary.insert(summary.columns.get_loc("error") + 1, "error_ratio", summary["error"] / counting.to_numpy())


def _by_cell_type(table: pd.DataFrame) -> pd.DataFrame:
    summary = table.groupby([*RUN, "cell_type"], sort=False)[["truth", *SCORES]].mean()
    _insert_error_ratio(summary)
    return summary


def _by_method(table: pd.DataFrame) -> pd.DataFrame:
    is_common = table.groupby([*RUN, "cell_type"])["truth"].transform("mean") >= COMMON
    summary = table[is_common].groupby(RUN, sort=False)[SCORES].mean()
    total_variation = table.groupby([*RUN, "sample"])["error"].sum() / 2
    summary["error"] = total_variation.groupby(RUN).mean()
    summary["rare_coverage"] = table[~is_common].groupby(RUN)["coverage"].mean()
    _insert_error_ratio(summary)
    summary["error_ratio"] = summary["error_ratio"].mask(table.groupby(RUN)["merged"].any())
    return summary
