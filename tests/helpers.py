from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellprev as cpv

ROOT = Path(__file__).parents[1]
KEYS = {"sample_key": "sample", "label_key": "cell_type"}
OWN = KEYS | {"prediction_key": "predicted"}
TYPES = ["B", "Mono", "T/NK", "Tumour"]
AWKWARD = ["T/NK", "CD4+, naïve", 'say "hi"', "<b>bold</b>", "=SUM(A1)", "$x^$", "_hidden"]


def shared(name):
    """Return a path among the public cohorts, or skip the test."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip("needs the public cohorts")
    return path


def simulated(n_donors=6, n_labelled=4, seed=0, **options):
    rng = np.random.default_rng(seed)
    counts = rng.multinomial(160, rng.dirichlet([8, 6, 10, 5], n_donors))
    table = pd.DataFrame(counts, [f"s{i}" for i in range(n_donors)], TYPES)
    adata = cpv.datasets.simulate_cohort(
        table, **{"n_genes": 250, "depth": 500, "separation": 1.3, "rng": seed} | options
    )
    adata.obs["truth"] = adata.obs["cell_type"]
    adata.obs["cell_type"] = adata.obs["cell_type"].where(adata.obs["sample"].cat.codes < n_labelled)
    return adata


def noisy(n_types, accuracy=0.85):
    return np.where(np.eye(n_types), accuracy, (1 - accuracy) / (n_types - 1))


def black_box(rates, compositions, n_labelled, *, n_cells=600, types=None, outputs=None, seed=0):
    """Return cells without expression, whose `predicted` follows `rates`. The first samples are labelled."""
    rng = np.random.default_rng(seed)
    rates = np.asarray(rates)
    compositions = np.asarray(compositions, float)
    types = list("ABCDEFGHIJ"[: len(rates)]) if types is None else types
    truth = np.concatenate([rng.choice(len(rates), n_cells, p=row / row.sum()) for row in compositions])
    predicted = (rng.random((len(truth), 1)) > rates.cumsum(1)[truth, :-1]).sum(1)
    sample = np.repeat(np.arange(len(compositions)), n_cells)
    columns = {
        "sample": pd.Categorical.from_codes(sample, [f"s{i}" for i in range(len(compositions))]),
        "truth": pd.Categorical.from_codes(truth, types),
        "cell_type": pd.Categorical.from_codes(np.where(sample < n_labelled, truth, -1), types),
        "predicted": pd.Categorical.from_codes(predicted, types if outputs is None else outputs),
    }
    return ad.AnnData(obs=pd.DataFrame(columns, [f"c{i}" for i in range(len(truth))]))


def fractions(adata, key="truth"):
    return pd.crosstab(adata.obs["sample"].astype(str), adata.obs[key].astype(str), normalize="index")


def estimated(adata, **options):
    """Run the main job, and return its table indexed by sample and type."""
    cpv.tl.prevalence(adata, **{"sample_key": "sample"} | options)
    return cpv.get.prevalence(adata).drop(columns="method").set_index(["sample", "cell_type"]).sort_index()


def cell_intervals(adata, **options):
    """Return the table for the sequenced cells. The population's is wide whatever the classifier knows."""
    return cpv.get.prevalence(adata, scope="cells", **options).set_index(["sample", "cell_type"]).sort_index()


def width(table):
    return (table["upper"] - table["lower"]).mean()
