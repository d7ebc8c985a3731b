"""Try `evidence_key` on the malignant fraction of real tumours, leaving out one donor at a time. It needs infercnvpy.

python benchmarks/evidence.py FOLDER

The folder holds the AML cohort with its GEO files, the ovarian pair of studies, and a table of gene positions.
"""

import sys
from pathlib import Path

import infercnvpy
import numpy as np
import pandas as pd
from cohorts import KEYS, clear_aml, read
from sklearn.metrics import roc_auc_score

import cellprev as cpv


def aml(folder):
    """Each cell shows a mutant transcript, only wild-type ones, or neither. The authors' labels drew on these."""
    adata = clear_aml(folder)
    files = (folder / "vangalen2019_geo").glob("*.anno.txt.gz")
    cells = pd.concat(pd.read_table(file, index_col="Cell") for file in files).loc[adata.obs_names]
    calls = {"mutant": cells["MutTranscripts"].notna(), "wild type": cells["WtTranscripts"].notna()}
    adata.obs["evidence"] = pd.Categorical(np.select(list(calls.values()), list(calls), ""), list(calls))
    adata.obs["cell_type"] = adata.obs["malignant"].astype(str)
    return adata


def ovarian(folder):
    """Each cell's score is the mean size of its copy-number changes."""
    adata = read(folder / "transfer", "ovarian")
    adata.obs["cell_type"] = np.where(adata.obs["cell_type"] == "Epithelial", "malignant", "normal")
    positions = pd.read_table(folder / "gene_positions_grch38.tsv.gz", dtype={"chromosome": str})
    positions = positions.drop_duplicates("symbol").set_index("symbol").reindex(adata.var_names)
    logged = adata.copy()
    logged.var = positions.assign(chromosome="chr" + positions["chromosome"])[["chromosome", "start", "end"]]
    cpv.pp.log_tpm(logged, target_sum=1e4)
    for donor in adata.obs["donor"].unique():
        # The baseline is the other donors' normal cells, so a donor's own labels have no part in its scores.
        own = (adata.obs["donor"] == donor).to_numpy()
        baseline = np.asarray(logged.X[~own & (adata.obs["cell_type"] == "normal").to_numpy()].mean(0)).ravel()
        _, changes, _ = infercnvpy.tl.infercnv(logged[own].copy(), reference=baseline, inplace=False, n_jobs=1)
        score = np.asarray(abs(changes).mean(1)).ravel()
        adata.obs.loc[own, "evidence"] = score
    return adata


def scores(adata, evidence_key):
    cpv.tl.validate(adata, **KEYS, evidence_key=evidence_key, n_folds=adata.obs["donor"].nunique())
    table = cpv.get.validation(adata, by="sample").query("method == 'hierarchical' and cell_type == 'malignant'")
    return table.agg({"sample": "count", "coverage": "sum", "error": "mean", "width": "mean"})


if __name__ == "__main__":
    for load in aml, ovarian:
        adata = load(Path(sys.argv[1]))
        evidence, is_malignant = adata.obs["evidence"], adata.obs["cell_type"] == "malignant"
        if evidence.dtype == "category":
            print(pd.crosstab(evidence.astype(object).fillna("neither"), adata.obs["cell_type"]))
        else:
            print(f"Area under the score's ROC curve: {roc_auc_score(is_malignant, evidence):.2f}")
        table = pd.DataFrame({"without": scores(adata, None), "with": scores(adata, "evidence")}).T
        print(load.__name__, table.round(3).to_string(), sep="\n", flush=True)
