import gzip
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.io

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


def save(adata, path):
    with ad.settings.override(allow_write_nullable_strings=True):
        adata = adata.copy() if adata.is_view else adata
        adata.write_zarr(path) if str(path).endswith(".zarr") else adata.write_h5ad(path)


def write_10x(adata, folder, *, prefix="", ending=".gz", genes="features"):
    """Write a triplet. `var` may hold `feature_types`."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with (gzip.open if ending else open)(folder / f"{prefix}matrix.mtx{ending}", "wb") as file:
        scipy.io.mmwrite(file, adata.X.T.astype(int))
    table = pd.DataFrame({"id": [f"ID{name}" for name in adata.var_names], "symbol": adata.var_names})
    if genes == "features":
        table["kind"] = np.asarray(adata.var.get("feature_types", ["Gene Expression"] * adata.n_vars))
    table.to_csv(folder / f"{prefix}{genes}.tsv{ending}", sep="\t", header=False, index=False)
    adata.obs[[]].to_csv(folder / f"{prefix}barcodes.tsv{ending}", header=False)
    return folder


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


def on_another_platform(adata, *, sd=1.0, depth=0.5, seed=0):
    """Thin each gene's counts by a factor of its own."""
    rng = np.random.default_rng(seed)
    kept = np.minimum(1, depth * rng.lognormal(0, sd, adata.n_vars))
    result = adata.copy()
    result.X.data = rng.binomial(result.X.data.astype(int), kept[result.X.indices]).astype(np.float32)
    result.X.eliminate_zeros()
    return result


def two_studies(atlas_counts, query_counts, types=TYPES, *, seed=0, platform=None, **options):
    """Return a labelled atlas, and a query from another platform whose labels are in `truth`."""
    names = [f"a{i}" for i in range(len(atlas_counts))] + [f"q{i}" for i in range(len(query_counts))]
    table = pd.DataFrame([*atlas_counts, *query_counts], names, types)
    options = {"n_genes": 800, "depth": 2000, "separation": 2.5, "rng": seed} | options
    adata = cpv.datasets.simulate_cohort(table, **options)
    in_atlas = adata.obs["sample"].str.startswith("a").to_numpy()
    query = on_another_platform(adata[~in_atlas], seed=seed, **platform or {})
    query.obs["truth"] = query.obs.pop("cell_type")
    return adata[in_atlas].copy(), query


def error(adata, key="truth", **options):
    """Return the mean total variation distance of the estimates from the truth."""
    estimates = cpv.get.composition(adata, **options)
    return estimates.sub(fractions(adata, key).loc[estimates.index], fill_value=0).abs().sum(axis=1).mean() / 2


def noisy(n_types, accuracy=0.85):
    return np.where(np.eye(n_types), accuracy, (1 - accuracy) / (n_types - 1))


def gaussian_cells(prevalence, n_cells, rng, bias=0, separation=2.5):
    """Return logits that are calibrated at equal prevalences but for a donor's bias, and the labels."""
    labels = rng.choice(len(prevalence), n_cells, p=prevalence)
    points = rng.normal(size=(n_cells, len(prevalence))) + separation * np.eye(len(prevalence))[labels]
    return separation * points + bias, labels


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
