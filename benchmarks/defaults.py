"""Score the intervals that users get by default: 95%, for the suspension that the cells were drawn from.

python benchmarks/defaults.py FOLDER

Each held-out sample stands for a suspension. A fifth of its cells are estimated, and all of them are the truth.
"""

import logging
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import label_sets

import cellprev as cpv

SEQUENCED = 0.2
MIN_CELLS = 250  # of a sample
N_FOLDS = 4


def held_out_tables(adata, options, rng):
    samples, labels = (adata.obs[options[key]].astype(str) for key in ("sample_key", "label_key"))
    truth = pd.crosstab(samples.rename("sample"), labels.rename("cell_type"), normalize="index").stack().rename("truth")
    folds = pd.factorize(adata.obs["donor"], sort=True)[0] % N_FOLDS
    is_large = (samples.map(samples.value_counts()) >= MIN_CELLS).to_numpy()
    for fold in np.unique(folds[is_large]):
        reference = cpv.tl.fit_reference(adata[folds != fold].copy(), **options)
        # With replacement, as from a suspension that is far larger than what is sequenced.
        rows = np.flatnonzero((folds == fold) & is_large)
        query = adata[rng.choice(rows, int(SEQUENCED * len(rows)))].copy()
        cpv.tl.prevalence(query, sample_key=options["sample_key"], reference=reference, method=["hierarchical", "cc"])
        yield cpv.get.prevalence(query).merge(truth.reset_index())


def scores(table):
    is_common = table.groupby("cell_type")["truth"].transform("mean") >= 0.01
    common = table[is_common]
    return pd.Series(
        {
            "error": (table["estimate"] - table["truth"]).abs().sum() / 2 / table["sample"].nunique(),
            "coverage": common["truth"].between(common["lower"] - 1e-3, common["upper"] + 1e-3).mean(),
            "width": (common["upper"] - common["lower"]).mean(),
        }
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    rows = {}
    for name, adata, options in label_sets(Path(sys.argv[1])):
        table = pd.concat(held_out_tables(adata, options, np.random.default_rng(0)), ignore_index=True)
        rows |= {(name, method): scores(part) for method, part in table.groupby("method")}
    found = pd.DataFrame(rows).T.rename_axis(["cohort", "method"])
    print(found.round(3).to_string(), found.groupby("method").agg(["mean", "min"]).round(3).to_string(), sep="\n\n")
