"""Hard cases on the public cohorts that docs/accuracy.md lists: missing types, other studies, tumours, other classifiers.

python benchmarks/stress.py FOLDER [missing_type] [transfer] [malignant] [own_classifier] [partly_labelled]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import KEYS, MIN_CELLS, read

import cellprev as cpv

BLOOD = [
    ["B cells"],
    ["CD14+ Monocytes", "FCGR3A+ Monocytes", "Dendritic cells"],
    ["CD4 T cells", "CD8 T cells", "NK cells"],
]
LINEAGES = {
    "kang2018_pbmc": BLOOD,
    "kang2018_pbmc_ctrl": BLOOD,
    "tirosh2016_melanoma": [["B cell"], ["Macrophage"], ["T cell"]],
    "vangalen2019_aml": [["T", "CTL", "NK"], ["earlyEry", "lateEry"]],
}


def folds(adata, n_folds=4):
    """Yield each group of donors as a list."""
    donors = sorted(adata.obs["donor"].unique())
    return (donors[fold::n_folds] for fold in range(n_folds))


def scored(query, truth_key="cell_type"):
    """Return each estimate beside its truth, for samples that are large enough to score."""
    table = cpv.get.prevalence(query, level=0.9, scope="cells").merge(cpv.get.truth(query, label_key=truth_key))
    table = table.merge(cpv.get.flags(query)).query("n_cells >= @MIN_CELLS")
    miss = np.maximum(table["lower"] - table["truth"], table["truth"] - table["upper"])
    return table.assign(covered=miss <= 0.5 / table["n_cells"], error=(table["estimate"] - table["truth"]).abs() / 2)


def summary(tables):
    table = pd.concat(tables, keys=range(len(tables)), names=["run", None])
    samples = (
        table.groupby(["method", "run", "sample"]).agg({"error": "sum", "flagged": "first"}).groupby("method").mean()
    )
    common = table[table.groupby("cell_type")["truth"].transform("mean") >= 0.01]
    return samples.assign(coverage=common.groupby("method")["covered"].mean())


def missing_type(folder):
    rows = []
    for name, lineages in LINEAGES.items():
        adata = read(folder, name)
        for lineage in [], *lineages:
            for donors in folds(adata):
                held, removed = adata.obs["donor"].isin(donors), adata.obs["cell_type"].isin(lineage)
                share = removed[held].groupby(adata.obs["sample"][held], observed=True).agg(["mean", "size"])
                share = share[(share["size"] >= MIN_CELLS) & (share["mean"] >= 0.1 * bool(lineage))]
                if len(share):
                    query = adata[adata.obs["sample"].isin(share.index)].copy()
                    cpv.tl.prevalence(
                        query,
                        sample_key="sample",
                        reference=cpv.tl.fit_reference(adata[~held & ~removed].copy(), **KEYS),
                    )
                    flags = cpv.get.flags(query).set_index("sample")
                    flags["novel_share"] = cpv.get.composition(query).get("Not in reference", 0)
                    rows.append(flags.assign(cohort=name, removed=bool(lineage), true_share=share["mean"]))
    table = pd.concat(rows)
    means = {"n": ("flagged", "size")} | {name: (name, "mean") for name in ("flagged", "novel_share", "true_share")}
    return pd.concat([table, table.assign(cohort="all")]).groupby(["removed", "cohort"]).agg(**means)


def transfer(folder):
    full, control, rng, tables = (
        read(folder, "kang2018_pbmc"),
        read(folder, "kang2018_pbmc_ctrl"),
        np.random.default_rng(0),
        {},
    )

    def run(title, reference, query):
        query = query.copy()
        for options in {}, {"method": "cc", "adapt": False}:
            cpv.tl.prevalence(query, sample_key="sample", reference=reference, **options)
            tables.setdefault(title, []).append(scored(query))

    for donors in folds(full):
        (wide, wide_query), (narrow, narrow_query) = (
            (cpv.tl.fit_reference(a[~a.obs["donor"].isin(donors)].copy(), **KEYS), a[a.obs["donor"].isin(donors)])
            for a in (full, control)
        )
        untreated = full.obs["condition"].str.startswith(("ctrl", "control"))
        run("1,287 genes to 14,053, controls", narrow, wide_query[untreated[wide_query.obs_names]])
        run("1,287 genes to 14,053, stimulated", narrow, wide_query[~untreated[wide_query.obs_names]])
        run("14,053 genes to 1,287", wide, narrow_query)
        controls = cpv.tl.fit_reference(full[untreated & ~full.obs["donor"].isin(donors)].copy(), **KEYS)
        run("14,053 genes, controls to stimulated", controls, wide_query[~untreated[wide_query.obs_names]])
        for size, reference, query in ("14,053", wide, wide_query), ("1,287", narrow, narrow_query):
            for share in 0, 0.1, 0.3, 0.6:
                run(f"{size} genes, {share:.0%} dropped", reference, query[:, rng.random(query.n_vars) >= share])
            for share in 0.5, 0.25:
                thin = query.copy()
                thin.X.data = rng.binomial(thin.X.data.astype(int), share)
                run(f"{size} genes, {share:.0%} of the counts", reference, thin)
    return pd.concat({title: summary(found) for title, found in tables.items()}).unstack()


def malignant(folder):
    """Leave out each donor whose `malignant` is clear. Learn that column itself, or all types and sum the tumour's."""
    adata, rows = read(folder, "vangalen2019_aml"), []
    tumour = [name for name in adata.obs["cell_type"].unique() if name.endswith("-like")]
    unclear = (adata.obs["malignant"] == "unclear").groupby(adata.obs["donor"], observed=True).mean()
    clear = adata.obs["donor"].isin(unclear.index[unclear < 0.1])
    for donor in unclear.index[unclear < 0.1]:
        held = adata.obs["donor"] == donor
        query = adata[held].copy()
        known = {"truth": (query.obs["malignant"] == "malignant").mean(), "slack": 0.5 / query.n_obs}
        for label_key, donors, summed in ("malignant", clear & ~held, "malignant"), ("cell_type", ~held, tumour):
            reference = cpv.tl.fit_reference(adata[donors].copy(), **KEYS | {"label_key": label_key})
            cpv.tl.prevalence(query, sample_key="sample", reference=reference, method=["hierarchical", "cc"])
            rows.append(cpv.get.ratio(query, summed, level=0.9, scope="cells").assign(labels=label_key, **known))
    table = pd.concat(rows, ignore_index=True).eval("covered = lower - slack <= truth <= upper + slack")
    table = table.eval("error = abs(estimate - truth)").eval("width = upper - lower")
    ours = table.query("method == 'hierarchical'")
    print(ours.pivot(index=["sample", "truth"], columns="labels", values=["estimate", "lower", "upper"]).round(2))
    return table.groupby(["labels", "method"]).agg({"covered": "sum", "error": "mean", "width": "mean"})


def own_classifier(folder):
    """Train CellTypist on three donors, label three more, and estimate the last two. Leiden clusters need no training."""
    import celltypist
    import scanpy as sc

    tables = {}
    for name in "kang2018_pbmc_ctrl", "kang2018_pbmc":
        adata = read(folder, name)
        cpv.pp.log_tpm(adata, target_sum=1e4)
        cpv.pp.pca(adata)
        sc.pp.neighbors(adata)
        sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
        for donors in folds(adata):
            trained = adata.obs["donor"].isin(
                [donor for donor in sorted(adata.obs["donor"].unique()) if donor not in donors][:3]
            )
            model = celltypist.train(
                adata[trained].copy(), "cell_type", use_SGD=True, check_expression=False, max_iter=10
            )
            query = adata[~trained].copy()
            result = celltypist.annotate(query, model)
            query.obs["celltypist"], query.obsm["celltypist"] = (
                result.predicted_labels["predicted_labels"],
                result.probability_matrix,
            )
            hidden = query.obs["sample"][query.obs["donor"].isin(donors)].unique().tolist()
            sources = {
                "CellTypist's labels": {"prediction_key": "celltypist"},
                "CellTypist's probabilities": {"probability_key": "celltypist"},
            }
            for title, source in (sources | {"Leiden clusters": {"prediction_key": "leiden"}}).items():
                cpv.tl.prevalence(query, **KEYS, **source, query_samples=hidden, method=["hierarchical", "cc"])
                tables.setdefault(title, []).append(scored(query, None))
    return pd.concat({title: summary(found) for title, found in tables.items()}).unstack()


def partly_labelled(folder):
    """Hide the least confident 30% of every sample's labels."""
    tables = {}
    for name in "kang2018_pbmc", "haber2017_intestine", "sadefeldman2018_melanoma":
        adata = read(folder, name)
        use_rep = None if adata.n_vars else "X_pca"
        cpv.tl.classify(adata, cpv.tl.fit_classifier(adata, label_key="cell_type", use_rep=use_rep))
        confidence = cpv.get.probabilities(adata, key="predicted_type").max(axis=1)
        adata.obs["partial"] = adata.obs["cell_type"].where(
            confidence.groupby(adata.obs["sample"], observed=True).rank(pct=True) > 0.3
        )
        cpv.tl.prevalence(adata, **KEYS | {"label_key": "partial"}, use_rep=use_rep)
        tables[name] = summary([scored(adata)])
    return pd.concat(tables)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (missing_type, transfer, malignant, own_classifier, partly_labelled)}
    for part in sys.argv[2:] or parts:
        print(f"\n{part}", parts[part](Path(sys.argv[1])).round(3).to_string(), sep="\n", flush=True)
