"""Time the default method beside tools that transfer labels. Each side is timed after a first call."""

import importlib.util
import os
import subprocess
import sys

import anndata as ad
import numpy as np
import simulated
from timing import isolated, timed

import cellprev as cpv

KEYS = {"sample_key": "sample", "label_key": "cell_type"}
N_REPEATS = 3
N_CELLS = 200_000
N_CELLTYPIST_CELLS = 50_000  # it makes its input dense
N_JOB_CELLS = 30_000
N_LARGE_JOB_CELLS = 100_000  # only the rival that was fastest before runs on these
RIVALS = "celltypist", "harmony", "single_r", "symphony"


def _counts(adata):
    adata = adata.copy()
    adata.X = adata.X.astype(np.float32)
    return adata


def _pairs(folder):
    """Yield the first pair of studies of each file in the folder `transfer`."""
    for path in sorted(folder.glob("transfer/*.h5ad")) if folder else ():
        adata = ad.read_h5ad(path)
        yield path.stem, *(_counts(adata[adata.obs["study"] == study]) for study in adata.uns["pairs"][0])


def _within_studies(folder):
    """Split the donors of each cohort of whole counts."""
    for path in sorted(folder.glob("*.h5ad")) if folder else ():
        adata = ad.read_h5ad(path)
        if adata.n_vars and not (adata.X.data % 1).any():
            in_atlas = adata.obs["donor"].cat.codes % 2 == 0
            yield path.stem, _counts(adata[in_atlas]), _counts(adata[~in_atlas])


def _throughputs(atlas, others):
    import rivals

    reference = cpv.tl.fit_reference(atlas, **KEYS)
    model = rivals.celltypist_model(atlas)
    query = simulated.in_memory(others, N_CELLS, 20)
    seconds = [
        (
            timed(cpv.tl.prevalence, query, sample_key="sample", reference=reference)[1],
            timed(rivals.celltypist_labels, model, simulated.in_memory(others, N_CELLTYPIST_CELLS, 20))[1],
        )
        for _ in range(1 + N_REPEATS)
    ]
    return [N_CELLS, N_CELLTYPIST_CELLS] / np.median(seconds[1:], 0), cpv.get.adaptation(query)["adapted"].all()


def throughput(folder, _scratch):
    atlas, others = simulated.halves(simulated.pool())
    cases = [
        ("Simulated", atlas, others),
        ("Simulated, another platform", atlas, simulated.on_another_platform(others)),
    ]
    for name, atlas, others in [*cases, *_within_studies(folder), *_pairs(folder)]:
        (ours, theirs), adapted = isolated(_throughputs, atlas, others)
        yield (
            f"{name}, {others.n_vars:,} genes, {others.X.nnz / others.n_obs:,.0f} a cell, adapted: {adapted}: "
            f"{ours:,.0f} cells a second; CellTypist {theirs:,.0f}: {ours / theirs:.1f} times"
        )


def _own_job(atlas, query):
    cpv.tl.prevalence(query, sample_key="sample", reference=cpv.tl.fit_reference(atlas, **KEYS))
    return cpv.get.prevalence(query)


def _job_seconds(name, atlas, query, first_query=None):
    import rivals

    job = _own_job if name == "cellprev" else getattr(rivals, name)
    if first_query is not None:
        job(atlas, first_query)
    return timed(job, atlas, query)[1]


def whole_job(folder, _scratch):
    known, others = simulated.halves(simulated.pool(5000, 10, 1000))
    made_up = "Simulated", known[::3].copy(), simulated.on_another_platform(others[::5])
    for name, atlas, query in [made_up, *_pairs(folder)]:
        tools = RIVALS
        for cells in (
            query,
            simulated.in_memory(query, N_JOB_CELLS, 10),
            simulated.in_memory(query, N_LARGE_JOB_CELLS, 50),
        ):
            seconds = {tool: isolated(_job_seconds, tool, atlas, cells, query) for tool in ("cellprev", *tools)}
            fastest = min(tools, key=seconds.get)
            times = ", ".join(f"{tool} {value:.1f} s" for tool, value in seconds.items())
            ratio = seconds[fastest] / seconds["cellprev"]
            yield f"{name}, {atlas.n_obs:,} labelled cells, {cells.n_obs:,} others: {times}: {ratio:.2f} times the fastest"
            if cells.n_obs == N_JOB_CELLS:
                tools = [fastest]


def scanvi(folder, _scratch):
    if importlib.util.find_spec("scvi") is None:
        yield "Install scvi-tools to time scANVI."
        return
    for name, atlas, query in _pairs(folder):
        ours = isolated(_job_seconds, "cellprev", atlas, query, query)
        theirs = isolated(_job_seconds, "scanvi", atlas, query)
        yield f"{name}: {ours:.1f} s; scANVI {theirs:.0f} s: {theirs / ours:.0f} times"


def first_call(_folder, scratch):
    def seconds(code):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(scratch / "compiled")}
        return timed(subprocess.run, [sys.executable, "-c", code], check=True, env=environment, capture_output=True)[1]

    job = f"import cellprev as c; a = c.datasets.simulated_glioblastoma(); c.tl.prevalence(a, **{KEYS}); c.get.prevalence(a)"
    yield f"The first process after installing, on 3,584 simulated cells: {seconds(job):.1f} s"
    ours, theirs = np.median([(seconds(job), seconds("import scanpy")) for _ in range(5)], 0)
    yield f"A later process: {ours:.1f} s; importing scanpy {theirs:.1f} s: {ours / theirs:.2f} times as long"
    yield f"The first `bayes` after installing: {seconds('import cellprev as c; c.core.posterior([[8, 2], [2, 8]], [[5, 5]])'):.1f} s"
