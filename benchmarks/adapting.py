"""What adapting must keep and must not invent, on the public cohorts that docs/accuracy.md lists.

python benchmarks/adapting.py FOLDER [tumours] [planted] [confounded] [panels] [small]

The pairs of studies are in FOLDER/transfer.
"""

import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import KEYS, read
from scipy import sparse
from transfer import NOVEL, counted

import cellprev as cpv

N_RUNS = 10


def pair(folder, name, source, target):
    """Return an atlas, and a query of the types that it has."""
    adata = read(folder / "transfer", name)
    atlas = adata[adata.obs["study"] == source].copy()
    return atlas, adata[(adata.obs["study"] == target) & adata.obs["cell_type"].isin(atlas.obs["cell_type"])].copy()


def error(query, reference, **options):
    cpv.tl.prevalence(query, sample_key="sample", reference=reference, **options)
    truth = counted(query.obs["cell_type"], query.obs["sample"])
    return cpv.get.composition(query).sub(truth, fill_value=0).abs().sum(axis=1).mean() / 2


def tumours(folder):
    """Count each tumour as what an atlas of normal cells lacks."""
    cases = {}
    for source, target in read(folder / "transfer", "ovarian").uns["pairs"]:
        atlas, query = pair(folder, "ovarian", source, target)
        cases[target] = atlas[atlas.obs["cell_type"] != "Epithelial"], query, query.obs["cell_type"] == "Epithelial"
    aml = read(folder, "vangalen2019_aml")
    patients = aml[aml.obs["condition"] != "healthy"].copy()
    cases["AML"] = aml[aml.obs["condition"] == "healthy"], patients, patients.obs["cell_type"].str.endswith("-like")
    tables = {}
    for name, (atlas, query, is_tumour) in cases.items():
        cpv.tl.prevalence(query, sample_key="sample", reference=cpv.tl.fit_reference(atlas, **KEYS))
        truth = is_tumour.groupby(query.obs["sample"].astype(str)).mean().rename("truth")
        found = cpv.get.prevalence(query, level=0.9, scope="cells").query("cell_type == @NOVEL").set_index("sample")
        found = found[["estimate", "lower", "upper"]].reindex(truth.index, fill_value=0)
        tables[name] = found.join(truth).join(cpv.get.flags(query).set_index("sample")["flagged"])
    return pd.concat(tables)


def in_groups(query, rng, n_samples=None):
    """Split the samples into two groups at random. With `n_samples`, first deal the cells into that many."""
    query = query.copy()
    if n_samples is not None:
        query.obs["sample"] = query.obs["donor"] = pd.Categorical(rng.integers(n_samples, size=query.n_obs))
    samples = query.obs["sample"].unique()
    query.obs["second"] = query.obs["sample"].isin(rng.choice(samples, len(samples) // 2, replace=False))
    return query


def planted(folder):
    """Cut one type to a third in one group, and set its effect beside the one from the true labels."""
    rng = np.random.default_rng(0)
    rows = []
    for name, source, target, changed in [
        ("blood", "pbmc3k", "kang2018", ["B", "CD14 monocyte", "CD4 T", "CD16 monocyte"]),
        ("blood", "kang2018", "pbmc3k", ["B", "CD14 monocyte", "CD4 T", "CD8 T"]),
        ("pancreas", "segerstolpe2016", "baron2016", ["alpha", "delta", "ductal"]),
    ]:
        atlas, whole = pair(folder, name, source, target)
        reference = cpv.tl.fit_reference(atlas, **KEYS)
        for cell_type in changed * 3:
            query = in_groups(whole, rng, None if target == "kang2018" else 8)
            is_cut = query.obs["second"] & (query.obs["cell_type"] == cell_type) & (rng.random(query.n_obs) > 1 / 3)
            query = query[~is_cut].copy()
            row = {"query": target, "cell_type": cell_type}
            for labels, label_key in ("true", "cell_type"), ("estimated", None):
                cpv.tl.prevalence(query, sample_key="sample", label_key=label_key, reference=reference)
                cpv.tl.compare(query, group_key="second")
                row[labels] = cpv.get.comparison(query).set_index("cell_type").loc[cell_type, "effect"]
            rows.append(row | {"warned": bool(cpv.get.settings(query, key="comparison")["confounding"])})
    return pd.DataFrame(rows).groupby(["query", "cell_type"]).mean().eval("ratio = estimated / true")


def confounded(folder):
    """Change how one group's cells were measured, and nothing else. The changes are simulated."""
    rng = np.random.default_rng(0)

    def other_platform(counts):
        return rng.binomial(counts.astype(int), np.minimum(1, 0.6 * rng.lognormal(0, 0.8, counts.shape[1])))

    def ambient(share):
        return lambda counts: counts + rng.poisson(share * np.outer(counts.sum(1), counts.sum(0) / counts.sum()))

    changes = {"none": np.asarray, "platform": other_platform, "10% ambient": ambient(0.1), "30% ambient": ambient(0.3)}
    rows = []
    for name, source, target in ("blood", "pbmc3k", "kang2018"), ("blood", "kang2018", "pbmc3k"):
        atlas, whole = pair(folder, name, source, target)
        reference = cpv.tl.fit_reference(atlas, **KEYS)
        for title, change in [*changes.items()] * N_RUNS:
            query = in_groups(whole, rng, None if target == "kang2018" else 8)
            counts = query.X.toarray().astype(float)
            counts[query.obs["second"]] = change(counts[query.obs["second"]])
            query.X = sparse.csr_matrix(counts)
            cpv.tl.prevalence(query, sample_key="sample", reference=reference)
            cpv.tl.compare(query, group_key="second")
            found = cpv.get.comparison(query)["significant"].any()
            warned = bool(cpv.get.settings(query, key="comparison")["confounding"])
            rows.append({"change": title, "discovery": found, "warned": warned, "silent": found and not warned})
    return pd.DataFrame(rows).groupby("change", sort=False).agg("sum").assign(runs=2 * N_RUNS)


def panels(folder):
    """Keep a few of the 2,000 genes that some type expresses most, and use a whole reference or one fitted to them."""
    rng = np.random.default_rng(0)
    cases = {
        "blood, across": pair(folder, "blood", "pbmc3k", "kang2018"),
        "pancreas, across": pair(folder, "pancreas", "baron2016", "segerstolpe2016"),
    }
    for name in "kang2018_pbmc", "vangalen2019_aml":
        adata = read(folder, name)
        is_held = adata.obs["donor"].isin(sorted(adata.obs["donor"].unique())[::4])
        cases[name] = adata[~is_held].copy(), adata[is_held].copy()
    rows = {}
    for name, (atlas, query) in cases.items():
        whole = cpv.tl.fit_reference(atlas, **KEYS)
        one_hot = pd.get_dummies(atlas.obs["cell_type"], dtype=float)
        detected = (atlas.X > 0).T @ (one_hot / one_hot.sum().clip(20)).to_numpy()
        expressed = np.argsort(-detected.max(1))[:2000]
        for size in 100, 250, 500:
            genes = rng.choice(expressed, size, replace=False)
            references = {"whole": whole, "refitted": cpv.tl.fit_reference(atlas[:, genes].copy(), **KEYS)}
            rows[name, size] = {key: error(query[:, genes].copy(), value) for key, value in references.items()}
    return pd.DataFrame.from_dict(rows, orient="index")


def small(folder):
    """Estimate one biopsy alone: a few cells, few types, or nothing but the type that the reference lacks."""
    rng = np.random.default_rng(0)
    rows = []
    for path in sorted((folder / "transfer").glob("*.h5ad")):
        uns = read(path.parent, path.stem).uns
        for source, target in uns["pairs"]:
            atlas, whole = pair(folder, path.stem, source, target)
            whole.obs["sample"] = whole.obs["donor"] = "alone"
            labels = whole.obs["cell_type"]
            common = labels.value_counts().loc[lambda sizes: sizes >= 50].index
            reference = cpv.tl.fit_reference(atlas, **KEYS)
            cases = [(f"{size} cells", rng.choice(whole.n_obs, size, replace=False)) for size in (50, 150) * 3]
            cases += [("two types", labels.isin(rng.choice(common, 2, replace=False))) for _ in range(3)]
            cases += [("one type", labels == name) for name in common]
            for title, cells in cases:
                query = whole[cells].copy()
                errors = {"unadapted": error(query, reference, adapt=False), "error": error(query, reference)}
                rows.append({"query": title, **errors, "novel": (query.obs["prevalence_type"] == NOVEL).mean()})
            if labels.isin(uns["hide"]).sum() >= 50:
                query = whole[labels.isin(uns["hide"])].copy()
                error(query, cpv.tl.fit_reference(atlas[~atlas.obs["cell_type"].isin(uns["hide"])], **KEYS))
                rows.append({"query": "a missing type", "novel": (query.obs["prevalence_type"] == NOVEL).mean()})
    return pd.DataFrame(rows).groupby("query", sort=False).mean()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore", cpv.CellprevWarning)
    parts = {part.__name__: part for part in (tumours, planted, confounded, panels, small)}
    for part in sys.argv[2:] or parts:
        print(f"\n{part}", parts[part](Path(sys.argv[1])).round(3).to_string(), sep="\n", flush=True)
