"""Time each public function and command on simulated cohorts of several shapes.

python benchmarks/interfaces.py [small] [many_samples] [many_types]
"""

import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import cellprev as cpv

SHAPES = {"small": (8, 300, 6), "many_samples": (2000, 50, 12), "many_types": (8, 5000, 200)}  # samples, cells, types
KEYS = {"sample_key": "sample", "label_key": "cell_type"}
METHODS = "cc", "pcc", "bbs", "rir", "rir_soft", "ml", "cls", "em", "hierarchical"


def calls(shape, folder):
    n_samples, n_cells, n_types = SHAPES[shape]
    rng = np.random.default_rng(0)
    adata = cpv.datasets.simulate_cohort(
        rng.multinomial(n_cells, rng.dirichlet(np.full(n_types, 5), n_samples)), n_genes=600
    )
    codes = adata.obs["sample"].cat.codes
    adata.obs = adata.obs.assign(
        cell_type=adata.obs["cell_type"].where(codes < max(4, n_samples // 50)), group=codes % 2
    )
    adata.write_h5ad(f"{folder}/cells.h5ad")
    few = {"samples": list(adata.obs["sample"].cat.categories[-4:])}

    def drawn(name, **options):
        np.ravel(getattr(cpv.pl, name)(adata, **options))[0].figure.savefig(f"{folder}/figure.png")
        plt.close("all")

    yield "pp.log_tpm", partial(cpv.pp.log_tpm, adata, key_added="tpm")
    yield "pp.pca", partial(cpv.pp.pca, adata)
    yield "tl.fit_reference, save", lambda: cpv.tl.fit_reference(adata, **KEYS).save(f"{folder}/a.ref.h5")
    reference = cpv.read_reference(f"{folder}/a.ref.h5")
    yield "tl.classify", partial(cpv.tl.classify, adata, reference)
    for method in ("bayes", "gibbs") * (shape == "small") + METHODS:
        yield f"tl.prevalence, {method}", partial(cpv.tl.prevalence, adata, **KEYS, reference=reference, method=method)
    yield "tl.compare", partial(cpv.tl.compare, adata, group_key="group")
    for name in "prevalence", "diagnostics", "samples", "comparison":
        yield f"get.{name}", partial(getattr(cpv.get, name), adata)
    for name in "composition", "prevalence", "posterior", "tradeoffs", "confusion", "comparison":
        yield f"pl.{name}", partial(drawn, name, **few if name in {"composition", "prevalence"} else {})
    yield "report.write", partial(cpv.report.write, adata, folder)
    run = f"run {folder}/cells.h5ad --reference {folder}/a.ref.h5 --label-key cell_type --out {folder}"
    for line in "--help", run:
        command = [sys.executable, "-m", "cellprev", *line.split()]
        yield f"cellprev {line.split()[0]}", partial(subprocess.run, command, check=True, capture_output=True)


if __name__ == "__main__":
    seconds = {}
    for shape in sys.argv[1:] or SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            for title, call in calls(shape, folder):
                start = time.perf_counter()
                call()
                seconds.setdefault(shape, {})[title] = time.perf_counter() - start
                print(shape, title, f"{seconds[shape][title]:.1f} s", file=sys.stderr)
    print(pd.DataFrame(seconds).round(1).to_string())
