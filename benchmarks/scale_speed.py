"""Measure time and memory on large simulated jobs. Each is a first call, in a process of its own."""

import anndata as ad
import numpy as np
import simulated
from timing import isolated, peak_gib, timed

import cellprev as cpv

KEYS = {"sample_key": "sample", "label_key": "cell_type"}


def _opened(path, through_dask):
    if not through_dask:
        return ad.read_h5ad(path, backed="r")
    backed = ad.read_h5ad(path, backed="r")
    return ad.AnnData(ad.experimental.read_elem_lazy(backed.file["X"]), obs=backed.obs, var=backed.var)


def _fit(path, saved):
    reference, seconds = timed(cpv.tl.fit_reference, _opened(path, False), **KEYS)
    reference.save(saved)
    return f"{seconds:.1f} s, {peak_gib():.2f} GiB"


def _estimate(path, saved, through_dask=False):
    adata = _opened(path, through_dask)
    _, seconds = timed(cpv.tl.prevalence, adata, sample_key="sample", reference=cpv.read_reference(saved))
    return f"{seconds:.1f} s, {peak_gib():.2f} GiB, adapted: {cpv.get.adaptation(adata)['adapted'].all()}"


def _files(scratch):
    return scratch / "cohort.h5ad", scratch / "saved.ref.h5"


def many_cells(_folder, scratch):
    cells, saved = _files(scratch)
    atlas, others = simulated.halves(simulated.pool())
    simulated.on_disk(atlas, 500_000, 100, cells)
    yield f"fit_reference, 500,000 cells of 100 donors, backed: {isolated(_fit, cells, saved)}"
    cpv.tl.fit_reference(atlas, **KEYS).save(saved)  # the large one's donors are copies of each other
    for source in others, simulated.on_another_platform(others):
        simulated.on_disk(source, 1_000_000, 200, cells)
        yield f"A million cells in 200 biopsies, backed: {isolated(_estimate, cells, saved)}"
        yield f"The same, through Dask: {isolated(_estimate, cells, saved, True)}"


def _with_types(n_types, scratch):
    """Fit a reference to 10,000 cells. Return other donors' cells, and what fitting took."""
    counts = np.random.default_rng(0).multinomial(1000, np.full(n_types, 1 / n_types), simulated.POOL_DONORS)
    atlas, others = simulated.halves(cpv.datasets.simulate_cohort(counts, n_genes=2000))
    atlas.write_h5ad(_files(scratch)[0])
    return others, isolated(_fit, *_files(scratch))


def many_samples(_folder, scratch):
    others, _ = _with_types(100, scratch)
    simulated.on_disk(others, 100_000, 10_000, _files(scratch)[0])
    yield f"10,000 samples of 10 cells, 100 types, backed: {isolated(_estimate, *_files(scratch))}"


def many_types(_folder, scratch):
    for n_types in 100, 300, 1000:
        others, fitting = _with_types(n_types, scratch)
        simulated.on_disk(others, 12_000, 4, _files(scratch)[0])
        yield f"{n_types} types: fitting 10,000 cells {fitting}; 4 biopsies of 3,000 {isolated(_estimate, *_files(scratch))}"
