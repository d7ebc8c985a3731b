"""Score what checked cells add on held-out donors, for any folder of labelled cohorts.

python benchmarks/checked.py FOLDER

Each sample of 200 cells or more gets its true labels for some cells, as if those had been checked.
"""

import math
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import clear_aml, keys, label_sets
from scipy import stats

import cellprev as cpv

MIN_CELLS = 200
CHECKED_SAMPLES = 40  # a cohort with fewer samples is checked several times over


def scores(table, truth):
    """Return the error, and the coverage and width for types of 1% or more."""
    counts = pd.crosstab(truth["sample"].astype(str), truth["label"].astype(str))
    table = table.astype({"sample": str, "cell_type": str}).set_index(["sample", "cell_type"])
    n_cells = counts.sum(axis=1)
    table["truth"] = counts.div(n_cells, axis=0).stack().reindex(table.index, fill_value=0)
    slack = 0.5 / n_cells.reindex(table.index, level="sample")
    table["coverage"] = table["truth"].between(table["lower"] - slack, table["upper"] + slack)
    table["width"] = table["upper"] - table["lower"]
    is_common = table.groupby("cell_type")["truth"].transform("mean") >= 0.01
    error = (table["estimate"] - table["truth"]).abs().groupby("sample").sum() / 2
    return table[is_common].groupby("sample")[["coverage", "width"]].mean().assign(error=error)


def counted(query):
    """Count the checked cells alone, with the beta-binomial interval for the other cells."""
    hits = pd.crosstab(query.obs["sample"], query.obs["checked"]).reindex(
        columns=query.obs["label"].unique(), fill_value=0
    )
    table = hits.rename_axis(columns="cell_type").stack().rename("hits").reset_index()
    n = table.groupby("sample", observed=True)["hits"].transform("sum").to_numpy()
    n_cells = query.obs["sample"].value_counts()[table["sample"]].to_numpy()
    hits = table["hits"].to_numpy()
    lower, upper = (hits + stats.betabinom.ppf([[0.05], [0.95]], n_cells - n, hits + 0.5, n - hits + 0.5)) / n_cells
    return table.assign(estimate=hits / n, lower=lower, upper=upper)


def designs(query, reference, seed):
    """Yield the name and the table of each way to estimate the query."""

    def run(**options):
        cpv.tl.prevalence(query, sample_key="sample", **options)
        return cpv.get.prevalence(query, level=0.9, scope="cells")

    yield "no checks", run(reference=reference)
    cpv.tl.pick_cells(query, 50, rng=seed)
    query.obs["checked"] = query.obs["label"].where(query.obs["to_check"])
    yield "50 picked", run(reference=reference, checked_key="checked")
    for n in 100, 50:
        query.obs["checked"] = query.obs.groupby("sample", observed=True).sample(n, random_state=seed)["label"]
        yield f"{n} random", run(reference=reference, checked_key="checked")
    yield "50 random, counted", counted(query)
    if query.obs["checked"].nunique() > 1:
        yield "50 random, no reference", run(checked_key="checked", use_rep=reference.keys.use_rep)


def cohort_scores(adata, options):
    n_repeats = math.ceil(CHECKED_SAMPLES / adata.obs["sample"].nunique())
    adata = adata[adata.obs[options["label_key"]].notna()]
    donors = sorted(adata.obs["donor"].unique())
    tables = []
    for fold in range(4):
        held = adata.obs["donor"].isin(donors[fold::4])
        reference = cpv.tl.fit_reference(adata[~held].copy(), **options)
        query = adata[held & adata.obs[options["label_key"]].isin(reference.types)]
        query = query[query.obs.groupby("sample", observed=True)["sample"].transform("size") >= MIN_CELLS].copy()
        query.obs = query.obs[["sample"]].assign(label=query.obs[options["label_key"]].astype(str))
        for seed in range(n_repeats if query.n_obs else 0):
            tables += [scores(table, query.obs).assign(design=name) for name, table in designs(query, reference, seed)]
    return pd.concat(tables).groupby("design", sort=False).mean()


def cohorts(folder):
    yield from label_sets(folder)
    if (folder / "vangalen2019_aml.h5ad").exists():
        adata = clear_aml(folder)
        yield "aml_malignant", adata, keys(adata) | {"label_key": "malignant"}


if __name__ == "__main__":
    table = pd.concat({name: cohort_scores(adata, options) for name, adata, options in cohorts(Path(sys.argv[1]))})
    ratios = table["error"] / table["error"].xs("50 random, counted", level=1).reindex(table.index, level=0)
    summary = table.groupby(level=1, sort=False)["coverage"].agg(["mean", "min"])
    summary["error_ratio"] = np.exp(np.log(ratios).groupby(level=1).mean())
    print(table.round(3).to_string(), summary.round(2).to_string(), sep="\n\n")
