"""Check `tl.compare` over a grid of designs, as docs/accuracy.md reports it.

python benchmarks/designs.py FOLDER [exact] [estimated] [coverage] [recovery] [confounded]
"""

import sys
import warnings
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import MIN_CELLS, keys, read
from studies import COHORTS, Study, as_cells, exact_tests, leaky_guesses, leaky_reference, real_counts

import cellprev as cpv

N_RUNS = 400
ALL_CELLS = (100_000,)
SIMULATED = {
    "sizes and types": [
        Study(sizes, n_types=n_types)
        for sizes, n_types in product(
            [(2, 2), (3, 3), (5, 5), (10, 10), (30, 30), (5, 2), (15, 3), (30, 2)], [2, 3, 10, 45]
        )
    ],
    "unequal spreads": [
        Study(sizes, spreads, n_types=n_types)
        for sizes, spreads, n_types in product(
            [(3, 3), (15, 3), (20, 5), (30, 2), (30, 30)], [(0.2, 0.8), (0.6, 0.3)], [2, 10, 45]
        )
    ],
    "unequal cells": [
        Study(sizes, cells=cells, n_types=n_types)
        for sizes, cells, n_types in product([(3, 3), (15, 3), (30, 30)], [(5000, 100), (100, 5000)], [2, 10, 45])
    ],
    "repeated donors": [
        Study(sizes, spreads, repeats=repeats, n_types=n_types)
        for (sizes, spreads), repeats, n_types in product(
            [((2, 2), (0.4,)), ((5, 5), (0.4,)), ((10, 10), (0.4,)), ((15, 4), (0.3, 0.6))],
            ["one", "some", "all", "nested"],
            [3, 18],
        )
    ],
    "trends and covariates": [
        Study(sizes, test=test, repeats=repeats, n_types=n_types)
        for (test, sizes), repeats, n_types in product(
            [("trend", (5,)), ("trend", (30,)), ("covariate", (4, 4)), ("covariate", (20, 5))],
            ["none", "nested"],
            [2, 18],
        )
    ],
    "interactions": [
        Study(sizes, spreads, test="interaction", repeats=repeats, n_types=n_types)
        for (sizes, spreads), repeats, n_types in product(
            [((3, 3), (0.4,)), ((12, 4), (0.3, 0.6)), ((30, 30), (0.4,))], ["none", "some", "all"], [2, 18]
        )
    ],
    "several groups": [
        Study((4, 2, 2, 2)),
        Study((10, 5, 3), (0.2, 0.4, 0.8)),
        Study((6,) * 5, n_types=2),
        Study((3,) * 4, n_types=45),
    ],
    "other distributions": [
        Study(sizes, source=source, n_types=n_types)
        for source, sizes, n_types in product(
            ["heavy tails", "own spreads", "Dirichlet"], [(3, 3), (15, 3), (20, 20)], [4, 45]
        )
    ],
}
ESTIMATED = [
    Study((3, 3)),
    Study((15, 3), (0.2, 0.8)),
    Study((10, 10), cells=(3000, 100)),
    Study((10, 10), n_types=2),
    Study((5, 5), n_types=45),
    Study((6, 6), repeats="one"),
    Study((5, 5), repeats="all"),
    Study((12,), test="trend"),
    Study((6, 6), repeats="all", test="interaction"),
]
PLANTED = [
    Study(sizes, spreads, (500,), repeats=repeats, test=test)
    for sizes, spreads, repeats, test in [
        ((3, 3), (0.4,), "none", "groups"),
        ((8, 8), (0.4,), "none", "groups"),
        ((30, 30), (0.4,), "none", "groups"),
        ((8, 8), (0.8,), "none", "groups"),
        ((15, 4), (0.3, 0.6), "none", "groups"),
        ((8, 8), (0.4,), "some", "groups"),
        ((8, 8), (0.4,), "all", "groups"),
        ((16,), (0.4,), "none", "trend"),
        ((6, 6), (0.4,), "all", "interaction"),
    ]
]
REAL = [name for name in COHORTS if "," not in name]


def real_studies(folder):
    """Deal each cohort's donors to groups at random. A repeated donor's cells are split between its samples."""
    for name in COHORTS:
        n_donors = len(real_counts(folder, name))
        half = n_donors // 2
        real = Study((half, half), cells=ALL_CELLS, source=name)
        yield from [real, real._replace(sizes=(3, 3)), real._replace(sizes=(n_donors - 3, 3))]
        yield from [real._replace(cells=(*ALL_CELLS, 60)), real._replace(sizes=(5, 5), repeats="all")]
        yield from [real._replace(repeats="one"), real._replace(sizes=(n_donors,), test="trend")]


def summarised(rates):
    """Print the worst designs, and return a row for each family."""
    rates = pd.Series(rates)
    print(rates.sort_values().tail(12).to_string())
    return rates.groupby(level=0, sort=False).agg(
        designs="size", mean="mean", worst="max", over=lambda x: (x > 0.08).sum()
    )


def exact(folder):
    """Return the share of null data sets with a discovery, with exact labels."""
    rates = {}
    for family, studies in (SIMULATED | {"real cohorts": list(real_studies(folder))}).items():
        for study in studies:
            tests = exact_tests(study, N_RUNS, seed=len(rates), folder=folder)
            rates[family, str(study)] = np.mean([(cpv.core.q_values(test.p_values) <= 0.05).any() for test in tests])
    return summarised(rates)


def compared(adata, **options):
    cpv.tl.compare(adata, **options)
    return cpv.get.comparison(adata).set_index("cell_type")


def leaky_comparisons(study, n_runs, rng, effects=None):
    """Yield the comparisons of simulated studies whose labels are estimated. Each reference serves five."""
    facts = study.facts()
    for run in range(n_runs):
        if run % 5 == 0:
            reference = leaky_reference(study, rng)
        counts = study.counts(facts, rng, effects)
        adata = as_cells(counts, facts, leaky_guesses(counts, rng))
        cpv.tl.prevalence(adata, sample_key="sample", reference=reference, n_draws=100)
        yield compared(adata, **study.options)


def held_out(folder, name):
    """Return a reference of up to four of a cohort's donors, and the other donors' cells."""
    adata = read(folder, COHORTS[name][0])
    is_labelled = adata.obs["donor"].isin(adata.obs["donor"].value_counts().index[1::4][:4])
    is_large = adata.obs.groupby("sample", observed=True)["sample"].transform("size") >= MIN_CELLS
    return cpv.tl.fit_reference(adata[is_labelled].copy(), **keys(adata)), adata[~is_labelled & is_large].copy()


def deal(query, n_second, rng):
    query.obs["group"] = query.obs["donor"].isin(rng.permutation(query.obs["donor"].unique().tolist())[:n_second])


def estimated(folder):
    """The same, with estimated labels."""
    rng = np.random.default_rng(0)
    rates = {}
    for study in ESTIMATED:
        tables = leaky_comparisons(study, N_RUNS, rng)
        rates["simulated leak", str(study)] = np.mean([table["significant"].any() for table in tables])
    for name in REAL:
        reference, query = held_out(folder, name)
        cpv.tl.prevalence(query, sample_key="sample", reference=reference, n_draws=200)
        for n_second in {2 if query.obs["donor"].nunique() < 10 else 3, query.obs["donor"].nunique() // 2}:
            found = []
            for _ in range(N_RUNS):
                deal(query, n_second, rng)
                found.append(compared(query, group_key="group", donor_key="donor")["significant"].any())
            rates["real cohorts", f"{name}, {n_second} against the rest"] = np.mean(found)
    return summarised(rates)


def coverage(_folder):
    """Plant a threefold rise or fall in a type of 45%, 4%, 0.7% or 0.2%, which is one cell a sample, in simulated studies."""
    rows = []
    rng = np.random.default_rng(0)
    for study, kind, sign in product(PLANTED, [0, 4, 7, 9], [1, -1]):
        effects = sign * np.log(3) * np.eye(study.n_types)[kind]
        truth = effects / (np.ptp(study.facts()["age"]) if study.test == "trend" else 1)
        tests = [test.take(0) for test in exact_tests(study, N_RUNS, seed=len(rows), effects=effects)]
        found = {"exact": np.array([[test.effect, *test.bounds(0.95)] for test in tests])}
        if study in PLANTED[1:3]:
            tables = leaky_comparisons(study, N_RUNS // 2, rng, effects)
            names = [f"type {number:02}" for number in range(study.n_types)]
            found["leaky"] = np.array([table.reindex(names)[["effect", "lower", "upper"]].T for table in tables])
        for labels, runs in found.items():
            effect, lower, upper = np.moveaxis(runs[runs[:, 2, kind] > runs[:, 1, kind]], 1, 0)
            holds = ((lower <= truth) & (truth <= upper)).mean(0)
            size = np.median(effect[:, kind]) / truth[kind]
            rows.append([labels, round(study.shares()[kind], 3), str(study), sign, holds[kind], size, holds[kind ^ 1]])
    table = pd.DataFrame(rows, columns=["labels", "share", "study", "sign", "coverage", "size", "neighbour's"])
    print(table[~table["coverage"].between(0.9, 0.98)].round(3).to_string())
    return table.groupby(["labels", "share"])[["coverage", "size", "neighbour's"]].agg(["mean", "min", "max"])


def recovery(folder):
    """Cut one type of over 2% to a third in half of a real cohort's donors, with estimated labels and with true ones."""
    rows = {}
    for name in REAL:
        rng = np.random.default_rng(0)
        reference, whole = held_out(folder, name)
        shares = whole.obs["cell_type"].value_counts(normalize=True)
        runs = []
        for _ in range(60):
            deal(whole, whole.obs["donor"].nunique() // 2, rng)
            kind = rng.choice([kind for kind in shares.index[shares > 0.02] if kind in reference.types])
            is_cut = whole.obs["group"] & (whole.obs["cell_type"] == kind) & (rng.random(whole.n_obs) > 1 / 3)
            query = whole[~is_cut].copy()
            run = {}
            for labels, label_key in ("true", "cell_type"), ("estimated", None):
                options = {"label_key": label_key, "donor_key": "donor", "n_draws": 200}
                cpv.tl.prevalence(query, sample_key="sample", reference=reference, **options)
                row = compared(query, group_key="group").reindex([kind]).iloc[0]
                run |= {f"{labels} effect": row["effect"], f"{labels} power": float(row["q_value"] <= 0.05)}
            runs.append(run | {"coverage": row["lower"] <= -np.log(3) <= row["upper"]})
        rows[name] = pd.DataFrame(runs).mean()
    return pd.DataFrame(rows).T


def confounded(folder):
    """Compare Kang's stimulated samples with the controls, when only controls are labelled."""
    adata = read(folder, "kang2018_pbmc")
    donors = sorted(adata.obs["donor"].unique())
    is_control = adata.obs["condition"] == "ctrl"
    cpv.tl.prevalence(adata, **keys(adata))
    truth = compared(adata, group_key="condition")
    rows = []
    for labelled, adapt in product([donors, *list(combinations(donors, 4))[::8]], [True, False]):
        adata.obs["known"] = adata.obs["cell_type"].where(is_control & adata.obs["donor"].isin(labelled))
        cpv.tl.prevalence(adata, **keys(adata) | {"label_key": "known"}, adapt=adapt)
        table = compared(adata, group_key="condition").reindex(truth.index)
        rows.append(
            {
                "adapt": adapt,
                "says so": table["note"].str.contains("cannot be told apart").any(),
                "discoveries that true labels lack": (table["q_value"].le(0.05) & ~truth["significant"]).sum(),
                "intervals that hold the true labels' effect": truth["effect"]
                .between(table["lower"], table["upper"])
                .mean(),
                "their width, over the true labels'": (
                    (table["upper"] - table["lower"]) / (truth["upper"] - truth["lower"])
                ).median(),
            }
        )
    return pd.DataFrame(rows).groupby("adapt").agg("mean").assign(runs=len(rows) // 2).T


if __name__ == "__main__":
    warnings.simplefilter("ignore", cpv.CellprevWarning)
    parts = {part.__name__: part for part in (exact, estimated, coverage, recovery, confounded)}
    for part in sys.argv[2:] or parts:
        print(f"\n{part}", flush=True)
        print(parts[part](Path(sys.argv[1])).round(3).to_string(), flush=True)
