"""Score the default method where the reference comes from another study.

python benchmarks/transfer.py FOLDER [SEED]

Each .h5ad file in the folder has `study`, `sample`, `donor` and `cell_type` in `obs`. `uns["pairs"]` lists its pairs of
a reference's and a query's study, and `uns["hide"]` the types to take out of the reference in the last regime.
"""

import logging
import sys
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from cohorts import KEYS, MIN_CELLS
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cellprev as cpv

NOVEL = "Not in reference"
LEVEL = 0.9
ERROR_FLOOR = 0.005  # added to both errors of a ratio, or the pairs that everyone gets right would rule the mean
MIN_TYPE_CELLS = 5
LOGISTIC = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500))


def shifted(query, rng):
    """Draw a third of each sample's cells, favouring its types at random."""
    kept = []
    for rows in query.obs.groupby("sample", observed=True).indices.values():
        labels = query.obs["cell_type"].cat.codes.to_numpy()[rows]
        log_weights = rng.normal(0, 2, labels.max() + 1)[labels] - np.log(np.bincount(labels)[labels]) / 2
        order = np.argsort(-log_weights - rng.gumbel(size=len(rows)))
        kept.append(rows[order[: max(MIN_CELLS, len(rows) // 3)]])
    return query[np.sort(np.concatenate(kept))]


def regimes(adata, source, target, rng):
    """Yield each regime's name, its atlas, its query, and the query's labelled donor if it has one."""
    atlas = adata[adata.obs["study"] == source]
    atlas = atlas[atlas.obs.groupby("cell_type", observed=True)["cell_type"].transform("size") >= MIN_TYPE_CELLS]
    query = adata[(adata.obs["study"] == target) & adata.obs["cell_type"].isin(atlas.obs["cell_type"])]
    yield "across", atlas, query, None
    yield "shifted", atlas, shifted(query, rng), None
    sizes = query.obs["donor"].value_counts()
    if len(sizes) > 2:
        yield "one labelled donor", atlas, query, rng.choice(sizes.index[sizes >= sizes.median()])
    if query.obs["cell_type"].isin(adata.uns["hide"]).mean() >= 0.05:
        yield "a missing type", atlas[~atlas.obs["cell_type"].isin(adata.uns["hide"])], query, None


def counted(labels, samples):
    return pd.crosstab(samples.astype(str), labels.astype(str), normalize="index")


def scores(atlas, query, donor):
    """Return the errors of cellprev and of three ways of counting, and how cellprev's intervals and flags did."""
    query = query.copy()
    is_shown = (query.obs["donor"] == donor).to_numpy()
    truth = query.obs["cell_type"].astype(str).where(query.obs["cell_type"].isin(atlas.obs["cell_type"]), NOVEL)
    query.obs["cell_type"] = truth.where(is_shown)
    cpv.tl.prevalence(query, **KEYS, reference=atlas)
    labels = {"adapted": query.obs["prevalence_type"]}
    # Whoever counts would add the labelled donor to the atlas.
    training = ad.concat([atlas, query[is_shown]], index_unique="-")
    for name, classifier in ("logistic", LOGISTIC), ("unadapted", "blend"):
        cpv.tl.classify(query, cpv.tl.fit_classifier(training, label_key="cell_type", classifier=classifier))
        labels[name] = query.obs["predicted_type"]

    sizes = query.obs["sample"][~is_shown].astype(str).value_counts()
    sizes = sizes[sizes >= MIN_CELLS]
    shares = counted(truth, query.obs["sample"]).loc[sizes.index]
    estimates = {name: counted(values, query.obs["sample"]) for name, values in labels.items()}
    estimates["cellprev"] = cpv.get.composition(query)
    row = {
        name: table.loc[sizes.index].sub(shares, fill_value=0).abs().sum(axis=1).mean() / 2
        for name, table in estimates.items()
    }

    common = shares.loc[:, shares.mean() >= 0.01].stack().rename_axis(["sample", "cell_type"])
    bounds = cpv.get.prevalence(query, level=LEVEL, scope="cells").set_index(["sample", "cell_type"])
    bounds = bounds[["lower", "upper"]].reindex(common.index, fill_value=0)
    slack = 0.5 / sizes[common.index.get_level_values("sample")].to_numpy()
    return row | {
        "coverage": common.between(bounds["lower"] - slack, bounds["upper"] + slack).mean(),
        "width": (bounds["upper"] - bounds["lower"]).mean(),
        "flagged": cpv.get.flags(query, samples=list(sizes.index))["flagged"].mean(),
    }


def summary(table):
    """Return each regime's means. Those of the ratios of errors are geometric."""
    rivals = ["logistic", "unadapted", "adapted"]
    log_ratios = np.log(table[rivals] + ERROR_FLOOR).rsub(np.log(table["cellprev"] + ERROR_FLOOR), axis=0)
    ratios = np.exp(log_ratios.groupby("regime", sort=False).mean()).add_prefix("ratio to ")
    return table.groupby("regime", sort=False).mean().join(ratios).T


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", cpv.CellprevWarning)
    generator = np.random.default_rng(int(sys.argv[2]) if sys.argv[2:] else 0)
    rows = {}
    for path in sorted(Path(sys.argv[1]).glob("*.h5ad")):
        cells = ad.read_h5ad(path)
        for pair in cells.uns["pairs"]:
            for regime, *task in regimes(cells, *pair, generator):
                rows[regime, " to ".join(pair)] = scores(*task)
    results = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["regime", "pair"])
    print(results.round(3).to_string(), summary(results).round(3).to_string(), sep="\n\n")
