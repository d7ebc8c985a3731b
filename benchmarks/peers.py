"""Run `tl.compare` beside scCODA and propeller's method, which get counted labels through `get.samples`.

python benchmarks/peers.py FOLDER KEPT [power] [haber]

It needs pertpy, and Rscript with limma. scCODA takes ten seconds a data set, so the peers' scores are kept in the
folder KEPT, and read from there if they exist.
"""

import subprocess
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from cohorts import keys, read
from studies import Study, as_cells, leaky_guesses, leaky_reference

import cellprev as cpv

N_RUNS = 300
N_SCCODA_RUNS = 40
FDR = 0.05
# Each study's design, its planted fold change, and whether its classifier leaks.
CASES = {
    "simulated, 5 and 5": (Study((5, 5)), 2.0, False),
    "simulated Dirichlet, 3 and 3": (Study((3, 3), spreads=(0.2,), source="Dirichlet"), 2.0, False),
    "simulated, 15 and 4 who vary more": (Study((15, 4), spreads=(0.3, 0.6)), 2.5, False),
    "Stephenson, 9 and 9": (Study((9, 9), cells=(10_000,), source="Stephenson"), 3.0, False),
    "Sade-Feldman, 16 and 16": (Study((16, 16), cells=(10_000,), source="Sade-Feldman"), 3.0, False),
    "Kang, 4 and 4": (Study((4, 4), cells=(10_000,), source="Kang"), 3.0, False),
    "simulated leak, 8 and 8": (Study((8, 8), spreads=(0.3,), cells=(2000,)), 2.0, True),
}


def planted(shares, fold, rng):
    """Raise one type of over 1% and lower another, so that the others' shares stay. All three methods test that."""
    pair = rng.choice(np.flatnonzero(shares > 0.01), 2, replace=False)
    folds = np.array([fold, 1 / fold])
    effects = np.zeros(len(shares))
    effects[pair] = np.log(folds * shares[pair].sum() / (shares[pair] @ folds))
    return effects


def data_set(folder, case, seed):
    """Return estimated samples, and which of their types changed."""
    study, fold, leaks = case
    rng = np.random.default_rng(seed)
    facts = study.facts()
    effects = planted(study.shares(folder), fold, rng)
    counts = study.counts(facts, rng, effects, folder)
    if leaks:
        adata = as_cells(counts, facts, leaky_guesses(counts, rng))
        options = {"reference": leaky_reference(study, rng)}
    else:
        adata = as_cells(counts, facts)
        options = {"label_key": "cell_type", "prediction_key": "guess"}
    cpv.tl.prevalence(adata, sample_key="sample", method=["hierarchical", "cc"], n_draws=200, **options)
    numbers = [int(name.removeprefix("type ")) for name in cpv.get.composition(adata)]
    return adata, effects[numbers] != 0


def propeller(data_sets, group_key="group"):
    """Return the q-values of all data sets, which may differ in their types, in one array."""
    q_values = {}
    for n_types in {samples.n_vars for samples in data_sets}:
        runs = [run for run, samples in enumerate(data_sets) if samples.n_vars == n_types]
        tables = [
            np.c_[np.full(data_sets[run].n_obs, run), data_sets[run].obs[group_key].cat.codes, data_sets[run].X]
            for run in runs
        ]
        with TemporaryDirectory() as scratch:
            paths = Path(scratch, "counts.csv"), Path(scratch, "q_values.csv")
            pd.DataFrame(np.vstack(tables), columns=["run", "group", *range(n_types)]).to_csv(paths[0], index=False)
            subprocess.run(["Rscript", Path(__file__).with_name("propeller.R"), *paths], check=True)
            q_values |= zip(runs, pd.read_csv(paths[1])["q_value"].to_numpy().reshape(len(runs), -1), strict=True)
    return np.concatenate([q_values[run] for run in range(len(data_sets))])


def sccoda(samples, group_key="group", n_draws=2000):
    """Return each effect's chance of being zero, and whether scCODA calls it credible."""
    import jax
    import pertpy

    model = pertpy.tl.Sccoda()
    data = model.prepare(model.load(samples, type="sample_level"), formula=group_key, reference_cell_type="automatic")
    model.run_nuts(data, num_samples=n_draws, num_warmup=n_draws // 4)
    effects = model.get_effect_df(data)
    jax.clear_caches()  # it compiles anew for each data set
    return pd.DataFrame({"scCODA": 1 - effects["Inclusion probability"], "credible": effects["Final Parameter"] != 0})


def peer_scores(folder, case, path):
    if not path.exists():
        counted = [cpv.get.samples(data_set(folder, case, seed)[0], method="cc") for seed in range(N_RUNS)]
        scores = pd.concat([sccoda(samples) for samples in counted[:N_SCCODA_RUNS]], ignore_index=True)
        pd.concat([pd.Series(propeller(counted), name="propeller"), scores], axis=1).to_csv(path, index=False)
    return pd.read_csv(path)


def own_scores(folder, case):
    tables = []
    for seed in range(N_RUNS):
        adata, changed = data_set(folder, case, seed)
        cpv.tl.compare(adata, group_key="group")
        tables.append(pd.DataFrame({"changed": changed, "cellprev": cpv.get.comparison(adata)["q_value"].fillna(1)}))
    return pd.concat(tables, ignore_index=True)


def curve(scores, changed):
    """Return the numbers of true and false discoveries at each threshold, over all data sets."""
    counts = pd.crosstab(scores, changed).cumsum()
    return counts[True], counts[False]


def summary(table, method, is_found):
    """Score a method as it is used, and at the threshold where 5% of its discoveries are truly false."""
    true, false = curve(table[method], table["changed"])
    own_true, own_false = curve(table["cellprev"], table["changed"])
    n_changed = table["changed"].sum()
    n_true = (is_found & table["changed"]).sum()
    return {
        "power": n_true / n_changed,
        "false": is_found.sum() - n_true,
        "false share": 1 - n_true / max(is_found.sum(), 1),
        "cellprev's false at that power": own_false[own_true >= n_true].iloc[0],
        "power at a true 5%": true.where(false <= FDR * (true + false), 0).max() / n_changed,
    }


def power(folder, kept):
    rows = {}
    for number, (name, case) in enumerate(CASES.items()):
        table = own_scores(folder, case).join(peer_scores(folder, case, kept / f"case{number}.csv"))
        few = table.dropna(subset="scCODA")
        for n_runs, part in (N_RUNS, table), (N_SCCODA_RUNS, few):
            for method in "cellprev", "propeller":
                rows[name, n_runs, method] = summary(part, method, part[method] <= FDR)
        rows[name, N_SCCODA_RUNS, "scCODA"] = summary(few, "scCODA", few["credible"].astype(bool))
    return pd.DataFrame(rows).T


def haber(folder, kept):
    """List what any method finds in the infections, with the authors' labels."""
    adata = read(folder, "haber2017_intestine")
    cpv.tl.prevalence(adata, **keys(adata))
    cpv.tl.compare(adata, group_key="condition")
    table = cpv.get.comparison(adata).set_index(["group", "cell_type"])[["effect", "q_value", "overall_q_value"]]
    path = kept / "haber.csv"
    if not path.exists():
        samples = cpv.get.samples(adata)
        scores = sccoda(samples, "condition", n_draws=10_000).assign(propeller=propeller([samples], "condition"))
        scores.to_csv(path, index=False)
    table = table.join(pd.read_csv(path).set_axis(table.index))
    return table[table["credible"] | (table[["q_value", "propeller"]] <= FDR).any(axis=1)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", cpv.CellprevWarning)
    data_folder, kept_folder = map(Path, sys.argv[1:3])
    kept_folder.mkdir(parents=True, exist_ok=True)
    parts = {part.__name__: part for part in (power, haber)}
    for part in sys.argv[3:] or parts:
        print(f"\n{part}", parts[part](data_folder, kept_folder).round(3).to_string(), sep="\n", flush=True)
