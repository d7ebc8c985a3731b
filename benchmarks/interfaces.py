"""Time each public function, figure and command on simulated cohorts, and the longest wait without a progress bar.

python benchmarks/interfaces.py [small] [large] [many_samples] [many_types]
"""

import contextlib
import io
import re
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from timing import quiet

import cellprev as cpv

# Samples, cells in each, types and genes.
SHAPES = {
    "small": (8, 300, 6, 600),
    "large": (50, 2000, 24, 12_000),
    "many_samples": (2000, 50, 12, 600),
    "many_types": (8, 5000, 200, 600),
}
KEYS = {"sample_key": "sample", "label_key": "cell_type"}
METHODS = "cc", "pcc", "bbs", "rir", "rir_soft", "ml", "cls", "em"
CHAINS = "bayes", "gibbs"


class Bars(io.StringIO):
    """Notes when progress bars are drawn."""

    def __init__(self):
        super().__init__()
        self.times = [time.perf_counter()]

    def write(self, text):
        self.times.append(time.perf_counter())
        return len(text)


def cohort(shape):
    """Label a sixth of the samples, and put the others in two groups."""
    n_samples, n_cells, n_types, n_genes = SHAPES[shape]
    rng = np.random.default_rng(0)
    counts = rng.multinomial(n_cells, rng.dirichlet(np.full(n_types, 5), n_samples))
    adata = cpv.datasets.simulate_cohort(counts, n_genes=n_genes)
    codes = adata.obs["sample"].cat.codes
    truth = adata.obs["cell_type"]
    adata.obs = adata.obs.assign(truth=truth, cell_type=truth.where(codes < np.clip(n_samples // 6, 4, 40)))
    adata.obs["group"] = np.where(codes % 2, "treated", "control")
    return adata


def tools(adata, shape, folder):
    yield "read_cohort", partial(cpv.read_cohort, f"{folder}/cells.h5ad")
    yield "pp.log_tpm", partial(cpv.pp.log_tpm, adata, key_added="tpm")
    del adata.layers["tpm"]
    yield "pp.pca", partial(cpv.pp.pca, adata)
    yield "tl.fit_classifier", partial(cpv.tl.fit_classifier, adata, label_key="cell_type")
    yield "tl.fit_reference, save", lambda: cpv.tl.fit_reference(adata, **KEYS).save(f"{folder}/a.ref.h5")
    yield "read_reference", partial(cpv.read_reference, f"{folder}/a.ref.h5")
    reference = cpv.read_reference(f"{folder}/a.ref.h5")
    yield "tl.classify", partial(cpv.tl.classify, adata, reference)
    yield "tl.confusion", partial(cpv.tl.confusion, adata, label_key="truth", prediction_key="predicted_type")
    yield "tl.validate", partial(cpv.tl.validate, adata, **KEYS)
    estimate = partial(cpv.tl.prevalence, adata, **KEYS, reference=reference)
    for method in METHODS + CHAINS * (shape in {"small", "large"}):
        yield f"tl.prevalence, {method}", partial(estimate, method=method)
    yield "tl.prevalence", estimate
    yield "tl.pick_cells", partial(cpv.tl.pick_cells, adata, n=20)
    adata.obs["checked"] = adata.obs["truth"].where(adata.obs["to_check"])
    yield "tl.prevalence, checked", partial(estimate, checked_key="checked", key_added="checked_prevalence")
    yield "tl.gather", partial(cpv.tl.gather, [adata])
    yield "tl.compare", partial(cpv.tl.compare, adata, group_key="group")


def documented(namespace):
    """Return the names of the functions that the manual lists."""
    manual = Path(__file__).parents[1] / "docs" / "api.md"
    return re.findall(rf"cellprev\.{namespace}\.([a-z_]+)", manual.read_text())


def outputs(adata, folder):
    few = list(adata.obs["sample"].cat.categories[-50:])
    arguments = {
        "get.ratio": {"numerator": "type 0", "denominator": "type 1"},
        "get.truth": {"label_key": "truth"},
        "pl.composition": {"samples": few},
        "pl.prevalence": {"samples": few},
        "pl.pca": {"color": "prevalence_type"},
    }

    def drawn(name, **options):
        np.ravel(getattr(cpv.pl, name)(adata, **options))[0].figure.savefig(f"{folder}/figure.png")
        plt.close("all")

    for name in documented("get"):
        yield f"get.{name}", partial(getattr(cpv.get, name), adata, **arguments.get(f"get.{name}", {}))
    for name in documented("pl"):
        yield f"pl.{name}", partial(drawn, name, **arguments.get(f"pl.{name}", {}))
    for name in "composition", "prevalence":
        yield f"pl.{name}, by group", partial(drawn, name, groupby="group")
    yield "report.methods_text", partial(cpv.report.methods_text, adata)
    yield "report.html", partial(cpv.report.html, adata)
    yield "report.write", partial(cpv.report.write, adata, f"{folder}/report")


def commands(folder):
    cells = f"{folder}/cells.h5ad --label-key cell_type"
    for line in (
        "--help",
        f"fit {cells} --out {folder}/b.ref.h5",
        f"validate {cells} --out {folder}/validated",
        f"run {cells} --reference {folder}/b.ref.h5 --out {folder}/run",
        f"compare {folder}/run --group-key group --out {folder}/compared",
        f"gather {folder}/run --out {folder}/gathered",
    ):
        yield f"cellprev {line.split()[0]}", partial(command, line)


def command(line):
    with subprocess.Popen(
        [sys.executable, "-m", "cellprev", *line.split()], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        for message in process.stderr:
            sys.stderr.write(message)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line, stderr=message)


def measured(shape):
    adata = cohort(shape)
    with tempfile.TemporaryDirectory() as folder:
        adata.write_h5ad(f"{folder}/cells.h5ad")
        for calls in tools(adata, shape, folder), outputs(adata, folder), commands(folder):
            for title, call in calls:
                with contextlib.redirect_stderr(Bars()) as bars:
                    try:
                        call()
                    except ValueError as refusal:
                        print(shape, title, "is refused:", refusal, flush=True)
                times = [*bars.times, time.perf_counter()]
                row = {"call": title, "seconds": times[-1] - times[0], "silent": np.diff(times).max()}
                print(shape, "{call}: {seconds:.1f} s, silent for {silent:.1f} s".format(**row), flush=True)
                yield row


if __name__ == "__main__":
    quiet()
    tables = {shape: pd.DataFrame(measured(shape)).set_index("call") for shape in sys.argv[1:] or SHAPES}
    print(pd.concat(tables, axis=1).round(1).to_string())
