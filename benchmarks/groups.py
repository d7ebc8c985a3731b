"""Check `tl.compare` on the public cohorts that docs/accuracy.md lists, and on a simulated leak.

python benchmarks/groups.py FOLDER [splits] [leak] [findings]
"""

import sys
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from cohorts import MIN_CELLS, keys, read
from scipy import stats

import cellprev as cpv

COHORTS = (
    "haber2017_intestine",
    "kang2018_pbmc",
    "sadefeldman2018_melanoma",
    "stephenson2021_covid",
    "tirosh2016_melanoma",
    "vangalen2019_aml",
)
N_SPLITS, N_PLANTED, N_LEAKS = 200, 60, 60


def discoveries(adata, **options):
    cpv.tl.compare(adata, group_key="group", **options)
    return cpv.get.comparison(adata).set_index("cell_type")["significant"]


def t_test(adata, prediction_key):
    """The usual way: a t-test on each donor's mean logit of counted labels, with Benjamini and Hochberg's correction."""
    counts = pd.crosstab(adata.obs["sample"], adata.obs[prediction_key])
    logits = np.log((counts + 0.5) / (0.5 - counts.sub(counts.sum(axis=1), axis=0)))
    logits = logits.groupby(adata.obs.groupby("sample", observed=True)["donor"].first(), observed=True).mean()
    second = adata.obs.groupby("donor", observed=True)["group"].first().loc[logits.index].astype(bool)
    p = np.nan_to_num(stats.ttest_ind(logits[second], logits[~second]).pvalue, nan=1)
    return pd.Series(stats.false_discovery_control(p) <= 0.05, counts.columns)


def splits(folder):
    """Split donors into random groups. For power, also cut one type to a third in the second group."""
    rows = {}
    for name in COHORTS:
        adata, rng = read(folder, name), np.random.default_rng(0)
        labelled = adata.obs["donor"].isin(adata.obs["donor"].value_counts().index[1::4][:4])
        reference = cpv.tl.fit_reference(adata[labelled].copy(), **keys(adata))
        query = adata[
            ~labelled & (adata.obs.groupby("sample", observed=True)["sample"].transform("size") >= MIN_CELLS)
        ].copy()
        cpv.tl.classify(query, reference)
        cpv.tl.prevalence(query, sample_key="sample", reference=reference, n_draws=250)
        donors, shares = query.obs["donor"].unique().tolist(), query.obs["cell_type"].value_counts(normalize=True)
        false, ours, theirs = [], [], []
        for split in range(N_SPLITS):
            query.obs["group"] = query.obs["donor"].isin(rng.permutation(donors)[::2])
            false.append(discoveries(query).any())
            if split < N_PLANTED:
                planted = rng.choice([kind for kind in shares.index[shares > 0.02] if kind in reference.types])
                cut = query.obs["group"] & (query.obs["cell_type"] == planted) & (rng.random(query.n_obs) > 1 / 3)
                changed = query[~cut].copy()
                cpv.tl.prevalence(changed, sample_key="sample", reference=reference, n_draws=250)
                ours.append(discoveries(changed)[planted])
                theirs.append(t_test(changed, "predicted_type").get(planted, False))
        rows[name] = {
            "donors": len(donors),
            "any discovery": np.mean(false),
            "power": np.mean(ours),
            "t-test's power": np.mean(theirs),
        }
    table = pd.DataFrame(rows).T
    return pd.concat([table, table.mean().to_frame("mean").T])


def leaky_cohort(rng):
    """Type A rises fourfold in the second group, and a quarter of its cells are labelled B, which does not change."""
    types, rates = np.array(list("ABCDEF")), 0.94 * np.eye(6) + 0.01
    rates[0, :2] = 0.71, 0.25
    frames = []
    for number in range(26):
        weights = np.array([2, 1, 3, 3, 2, 2]) * rng.lognormal(0, 0.2, 6) * np.r_[4 if number >= 16 else 1, np.ones(5)]
        truth = rng.choice(6, 2000, p=weights / weights.sum())
        predicted = (rng.random((2000, 1)) > rates.cumsum(1)[truth, :-1]).sum(1)
        labels = types[truth] if number < 6 else None
        frames.append(
            pd.DataFrame(
                {"sample": f"s{number}", "group": number >= 16, "cell_type": labels, "predicted": types[predicted]}
            )
        )
    obs = pd.concat(frames, ignore_index=True)
    return ad.AnnData(obs=obs.set_axis(obs.index.astype(str)))


def leak(_folder):
    found = {"cellprev": [], "counting": []}
    for seed in range(N_LEAKS):
        adata = leaky_cohort(np.random.default_rng(seed))
        cpv.tl.prevalence(
            adata, sample_key="sample", label_key="cell_type", prediction_key="predicted", method=["hierarchical", "cc"]
        )
        for title, method in ("cellprev", "hierarchical"), ("counting", "cc"):
            hits = discoveries(adata, method=method, samples=[f"s{number}" for number in range(6, 26)])
            found[title].append(
                {"finds A": hits["A"], "finds B": hits["B"], "false share": hits.drop("A").sum() / max(hits.sum(), 1)}
            )
    return pd.DataFrame({title: pd.DataFrame(rows).mean() for title, rows in found.items()}).T


def findings(folder):
    """Compare the real groups with all labels, and with those of only a quarter of the donors."""
    tables = {}
    for name, group_key, baseline in (
        ("haber2017_intestine", "condition", "Control"),
        ("sadefeldman2018_melanoma", "response", None),
    ):
        adata = read(folder, name)
        adata.obs["few"] = adata.obs["cell_type"].where(
            adata.obs["donor"].isin(sorted(adata.obs["donor"].unique())[::4])
        )
        sides = {}
        for title, label_key in ("all labels", "cell_type"), ("few labels", "few"):
            cpv.tl.prevalence(adata, **keys(adata) | {"label_key": label_key})
            cpv.tl.compare(adata, group_key=group_key, baseline=baseline)
            sides[title] = cpv.get.comparison(adata).set_index(["group", "cell_type"])[["effect", "q_value"]]
        table = pd.concat(sides, axis=1)
        print(f"{name}: the effects correlate at {table.xs('effect', axis=1, level=1).corr().iloc[0, 1]:.2f}")
        tables[name] = table[(table.xs("q_value", axis=1, level=1) <= 0.05).any(axis=1)]
    return pd.concat(tables)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (splits, leak, findings)}
    for part in sys.argv[2:] or parts:
        print(f"\n{part}", parts[part](Path(sys.argv[1])).round(3).to_string(), sep="\n", flush=True)
