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
MAX_ENTRIES = 320_000_000  # of a query, so that one of deeply sequenced cells fits in memory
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


def _enlarged(source, n_cells):
    """Resample the cells into 20 biopsies."""
    most = int(round(MAX_ENTRIES * source.n_obs / source.X.nnz, -3))
    return simulated.in_memory(source, min(n_cells, most), 20)


def _throughputs(atlas, others):
    import rivals

    reference = cpv.tl.fit_reference(atlas, **KEYS)
    model = rivals.celltypist_model(atlas, max_iter=5)  # more would take minutes, and label no slower
    query = _enlarged(others, N_CELLS)
    few = _enlarged(others, N_CELLTYPIST_CELLS)
    seconds = [
        (
            timed(cpv.tl.prevalence, query, sample_key="sample", reference=reference)[1],
            timed(rivals.celltypist_labels, model, few.copy())[1],
        )
        for _ in range(1 + N_REPEATS)
    ]
    return [query.n_obs, few.n_obs] / np.median(seconds[1:], 0), cpv.get.adaptation(query)["adapted"].all()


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


def _job_seconds(name, atlas, query, n_cells=None, warm_up=True):
    """Return the time that a tool takes, and the number of cells that it labelled."""
    import rivals

    job = _own_job if name == "cellprev" else getattr(rivals, name)
    if warm_up:
        job(atlas, query)
    cells = query if n_cells is None else _enlarged(query, n_cells)
    return timed(job, atlas, cells)[1], cells.n_obs


def whole_job(folder, _scratch):
    known, others = simulated.halves(simulated.pool(5000, 10, 1000))
    made_up = "Simulated", known[::3].copy(), simulated.on_another_platform(others[::5])
    for name, atlas, query in [made_up, *_pairs(folder)]:
        tools = RIVALS
        for size in None, N_JOB_CELLS, N_LARGE_JOB_CELLS:
            ours, n_cells = isolated(_job_seconds, "cellprev", atlas, query, size)
            theirs = {tool: isolated(_job_seconds, tool, atlas, query, size)[0] for tool in tools}
            fastest = min(theirs, key=theirs.get)
            times = ", ".join(f"{tool} {seconds:.1f} s" for tool, seconds in theirs.items())
            yield (
                f"{name}, {atlas.n_obs:,} labelled cells, {n_cells:,} others: {ours:.1f} s; {times}: "
                f"{theirs[fastest] / ours:.2f} times the fastest"
            )
            if size == N_JOB_CELLS:
                tools = [fastest]


def scanvi(folder, _scratch):
    if importlib.util.find_spec("scvi") is None:
        yield "Install scvi-tools to time scANVI."
        return
    for name, atlas, query in _pairs(folder):
        ours, _ = isolated(_job_seconds, "cellprev", atlas, query)
        theirs, _ = isolated(_job_seconds, "scanvi", atlas, query, None, False)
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
