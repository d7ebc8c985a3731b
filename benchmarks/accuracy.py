"""Score the default method on held-out donors, for any folder of labelled cohorts.

python benchmarks/accuracy.py FOLDER

Errors and interval scores are ratios to counting the labels of a logistic regression on 50 components.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from cohorts import MIN_CELLS, label_sets
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cellprev as cpv


def scores(adata, options, method, classifier):
    tables = []
    for extra in {"regime": ["natural", "shifted"]}, {"n_reference_donors": 3}:
        cpv.tl.validate(adata, **options, **extra, method=method, classifier=classifier)
        table = cpv.get.validation(adata, min_cells=MIN_CELLS).query("method == @method")
        tables.append(table if "regime" in extra else table.assign(regime="scarce"))
    return pd.concat(tables).set_index("regime")


if __name__ == "__main__":
    logistic, rows = make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)), {}
    for name, adata, options in label_sets(Path(sys.argv[1])):
        ours, counting = scores(adata, options, "hierarchical", "blend"), scores(adata, options, "cc", logistic)
        ratios = (ours[["error", "interval_score"]] / counting[["error", "interval_score"]]).add_suffix("_ratio")
        rows[name] = ours[["error", "coverage", "rare_coverage", "flagged"]].join(ratios)
    table = pd.concat(rows, names=["cohort"])
    summary = table.groupby("regime").agg(
        error_ratio=("error_ratio", lambda values: np.exp(np.log(values).mean())),
        worst_error_ratio=("error_ratio", "max"),
        interval_score_ratio=("interval_score_ratio", lambda values: np.exp(np.log(values).mean())),
        coverage=("coverage", "mean"),
        worst_coverage=("coverage", "min"),
        rare_coverage=("rare_coverage", "mean"),
        flagged=("flagged", "mean"),
    )
    print(table.round(3).to_string(), summary.round(2).to_string(), sep="\n\n")
