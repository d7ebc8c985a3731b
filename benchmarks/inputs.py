"""Error on real cells that are spoiled as files often are, beside the same cells unspoiled. See docs/inputs.md.

python benchmarks/inputs.py FOLDER_OF_COHORTS
"""

import logging
import sys
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import cellprev as cpv

KEYS = {"sample_key": "sample", "label_key": "cell_type"}
COHORTS = {"blood": "kang2018_pbmc_ctrl.h5ad", "AML": "vangalen2019_aml.h5ad"}


def with_values(adata, x):
    return ad.AnnData(sparse.csr_matrix(x, dtype=np.float32), obs=adata.obs.copy(), var=adata.var.copy())


def shallow(adata, rng, *, fractional):
    x = sparse.csr_matrix(adata.X, dtype=float, copy=True)
    x.data = rng.binomial(x.data.astype(int), 300 / np.median(np.asarray(x.sum(1)))).astype(float)
    x.eliminate_zeros()
    if fractional:
        x.data *= np.random.default_rng(0).uniform(0.8, 1, x.nnz)
    return with_values(adata, x)


def with_empty_barcodes(adata, rng):
    n_empty = 3 * adata.n_obs
    obs = pd.DataFrame({"sample": rng.choice(adata.obs["sample"].astype(str), n_empty)}).rename(index=str)
    return ad.concat([adata, ad.AnnData(sparse.csr_matrix((n_empty, adata.n_vars), dtype="f"), obs, adata.var)])


def cases(atlas, query):
    """Yield each case's name, and its atlas and query when clean and when spoiled."""
    both = [
        [shallow(adata, np.random.default_rng(0), fractional=fractional) for adata in (atlas, query)]
        for fractional in (False, True)
    ]
    yield "300 counts a cell, left fractional", *both
    rng = np.random.default_rng(0)
    is_measured = rng.random(query.n_vars) < 0.5
    padded = with_values(query, query.X.multiply(is_measured))
    yield "Half the query's genes padded", (atlas, query[:, is_measured].copy()), (atlas, padded)
    is_padded = atlas.obs["sample"].isin(atlas.obs["sample"].unique()[::2]).to_numpy()
    joined = ad.concat([atlas[~is_padded], atlas[is_padded, is_measured]], join="outer")
    yield "The same in half the reference's samples", (atlas[:, is_measured].copy(), query), (joined, query)
    yield "Three empty barcodes for each cell", (atlas, query), (atlas, with_empty_barcodes(query, rng))
    by_type = atlas.copy()
    by_type.obs["sample"] = by_type.obs["cell_type"]
    yield "One sorted sample for each type", (atlas, query), (by_type, query)


def errors(atlas, query, truth):
    query = query.copy()
    cpv.tl.prevalence(
        query, sample_key="sample", reference=cpv.tl.fit_reference(atlas, **KEYS), method=["hierarchical", "cc"]
    )
    found = (cpv.get.composition(query, method=method) for method in ("hierarchical", "cc"))
    return [estimate.sub(truth, fill_value=0).abs().sum(axis=1).mean() / 2 for estimate in found]


def main(folder):
    rows = []
    for cohort, file in COHORTS.items():
        cells = ad.read_h5ad(folder / file)[::2]
        is_atlas = cells.obs["donor"].isin(sorted(cells.obs["donor"].unique())[::2]).to_numpy()
        atlas, query = cells[is_atlas].copy(), cells[~is_atlas].copy()
        truth = pd.crosstab(query.obs["sample"].astype(str), query.obs["cell_type"].astype(str), normalize="index")
        for name, clean, spoiled in cases(atlas, query):
            rows.append([cohort, name, *errors(*clean, truth), *errors(*spoiled, truth)])
    columns = ["cohort", "case", "clean", "clean, counting", "spoiled", "spoiled, counting"]
    print(pd.DataFrame(rows, columns=columns).to_string(index=False, float_format="{:.1%}".format))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable()
    main(Path(sys.argv[1]))
