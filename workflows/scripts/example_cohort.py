"""Write the simulated cohort that workflows/config/cohort.yaml names."""

from pathlib import Path

import numpy as np
import pandas as pd

import cellprev as cpv

folder = Path("results/example_cohort")
folder.mkdir(parents=True, exist_ok=True)
rng = np.random.default_rng(0)
groups = ["control", "treated"] * 3
shares = np.array([[4, 3, 2, 1, 1]] * 4 + [[4, 3, 2, 1, 1 + 3 * (group == "treated")] for group in groups])
adata = cpv.datasets.simulate_cohort([rng.multinomial(400, rng.dirichlet(20 * row)) for row in shares], n_genes=600)
samples = list(adata.obs["sample"].cat.categories)
adata[adata.obs["sample"].isin(samples[:4])].copy().write_h5ad(folder / "atlas.h5ad")
sheet = pd.DataFrame({"sample": [f"biopsy {i + 1}" for i in range(6)], "path": [f"{i + 1}.h5ad" for i in range(6)]})
for sample, path in zip(samples[4:], sheet["path"], strict=True):
    biopsy = adata[adata.obs["sample"] == sample].copy()
    biopsy.obs = biopsy.obs[[]]
    biopsy.write_h5ad(folder / path)
cpv.report.write_csv(sheet.assign(group=groups), folder / "samples.csv")
