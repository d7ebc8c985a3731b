"""Time cellprev beside its peers, at default settings, on simulated data. Each timing has a process of its own.

python benchmarks/speed.py [sampler] [throughput] [scale] [growth] [first_call]
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import cellprev as cpv

KEYS = {"sample_key": "sample", "label_key": "cell_type"}


def isolated(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def peak_gib():
    """Linux hands `ru_maxrss` down to child processes, so its own counter is read where there is one."""
    if (status := Path("/proc/self/status")).exists():
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**30


def our_sampler(confusion, counts):
    import arviz_stats.base  # noqa: F401
    import numpyro  # noqa: F401  (imports are not timed, for either side)

    posterior, seconds = timed(cpv.core.posterior, confusion, counts)
    return posterior.ess.min(1).sum() / seconds, seconds, posterior.r_hat.max()


def quapy_sampler(confusion, counts):
    """QuaPy compiles again for every biopsy, so a few biopsies give its rate."""
    import jax.numpy as jnp
    from arviz_stats.base import array_stats
    from quapy.method import _bayesian

    effective = seconds = 0
    for row in counts:
        draws, took = timed(
            _bayesian.sample_posterior_bayesianCC, jnp.array(row), jnp.array(confusion), 500, 1000, jnp.ones(len(row))
        )
        prevalence = np.asarray(draws[_bayesian.P_TEST_Y], float)[None]
        effective, seconds = effective + array_stats.ess(prevalence, chain_axis=0, draw_axis=1).min(), seconds + took
    return effective / seconds


def sampler():
    import simulated

    cases = ("7 types", 7, 5000, 2), ("30 types", 30, 5000, 2), ("7 types, unlike the reference", 7, 500, 0.3)
    for title, n_types, n_labelled, spread in cases:
        confusion, counts = simulated.black_box(n_types, 40, n_labelled, np.random.default_rng(0), spread)
        (ours, seconds, r_hat), theirs = (
            isolated(our_sampler, confusion, counts),
            isolated(quapy_sampler, confusion, counts[:4]),
        )
        print(
            f"{title}: {ours:,.0f} effective draws a second ({seconds:.1f} s, R-hat {r_hat:.3f}); QuaPy {theirs:.0f}: {ours / theirs:.0f} times"
        )
    _, seconds, r_hat = isolated(our_sampler, *simulated.black_box(100, 8, 30_000, np.random.default_rng(0)))
    print(f"100 types: {seconds / 8:.1f} s a biopsy, R-hat {r_hat:.3f}")


def second_call(reference, query):
    seconds = [timed(cpv.tl.prevalence, query, sample_key="sample", reference=reference)[1] for _ in range(2)]
    return seconds[1], cpv.get.adaptation(query)["adapted"].all()


def both_throughputs(path):
    import anndata as ad
    import celltypist
    import scanpy as sc
    import simulated

    def logged(adata):
        sc.pp.normalize_total(adata, target_sum=1e4)
        sc.pp.log1p(adata)
        return adata

    source = ad.read_h5ad(path)
    atlas, others = simulated.halves(source)
    reference = cpv.tl.fit_reference(atlas, **KEYS)
    ours = [
        second_call(reference, simulated.in_memory(cells, 200_000, 20))
        for cells in (others, simulated.on_another_platform(others))
    ]
    # Cut to 2,000 genes, about the size of its published models. It makes its input dense, so it gets 50,000 cells.
    train = logged(source[::3].copy())
    genes = np.argsort(-np.asarray(train.X.mean(0)).ravel())[:10_000:5]
    model = celltypist.train(train[:, genes].copy(), "cell_type", use_SGD=True, check_expression=False, max_iter=20)
    queries = (simulated.in_memory(source, 50_000, 20) for _ in range(2))
    seconds = [timed(lambda query: celltypist.annotate(logged(query), model), query)[1] for query in queries]
    return ours, 50_000 / seconds[1], source.X.nnz / source.n_obs


def throughput():
    ours, theirs, genes = isolated(both_throughputs, pool_file())
    for seconds, adapted in ours:
        rate = 200_000 / seconds
        print(
            f"Counts to posterior, {genes:,.0f} genes a cell, adapted: {adapted}: {rate:,.0f} cells a second; CellTypist {theirs:,.0f}: {rate / theirs:.1f} times"
        )


def backed(path, saved, fit):
    import anndata as ad

    adata = ad.read_h5ad(path, backed="r")
    if fit:
        reference, seconds = timed(cpv.tl.fit_reference, adata, **KEYS)
        reference.save(saved)
        return seconds, peak_gib()
    return timed(cpv.tl.prevalence, adata, sample_key="sample", reference=cpv.read_reference(saved))[1], peak_gib()


def on_disk(source, n_cells, n_samples, *, fit):
    import simulated

    simulated.on_disk(source, n_cells, n_samples, SCRATCH / "cohort.h5ad")
    seconds, peak = isolated(backed, SCRATCH / "cohort.h5ad", SCRATCH / "saved.ref.h5", fit)
    job = "fit_reference" if fit else "prevalence"
    print(
        f"{job}, backed, {n_cells:,} cells, {n_samples} samples, {source.n_vars:,} genes: {seconds:.1f} s, {peak:.2f} GiB"
    )


def scale():
    import anndata as ad
    import simulated

    atlas, source = simulated.halves(ad.read_h5ad(pool_file()))
    on_disk(atlas, 500_000, 100, fit=True)
    on_disk(source, 1_000_000, 200, fit=False)
    print("From another platform:")
    on_disk(simulated.on_another_platform(source), 1_000_000, 200, fit=False)


def growth():
    import simulated

    small, wide = simulated.pool(2800, depth=170), simulated.pool(28_000)
    for source, sizes in (small, [(50_000, 20), (500_000, 20), (50_000, 200)]), (wide, [(50_000, 20)]):
        atlas, others = simulated.halves(source)
        cpv.tl.fit_reference(atlas, **KEYS).save(SCRATCH / "saved.ref.h5")
        for size in sizes:
            on_disk(others, *size, fit=False)


def first_call():
    code = f"import cellprev as c; a = c.datasets.simulated_glioblastoma(); c.tl.prevalence(a, **{KEYS}); c.get.prevalence(a)"
    for title, extra in (
        ("nothing compiled yet", {"NUMBA_CACHE_DIR": str(SCRATCH / "compiled")}),
        ("compiled before", {}),
    ):
        seconds = timed(subprocess.run, [sys.executable, "-c", code], check=True, env=os.environ | extra)[1]
        print(f"A new process on 3,584 simulated cells, imports included, {title}: {seconds:.1f} s")


def pool_file():
    import simulated

    if not (path := SCRATCH / "pool.h5ad").exists():
        simulated.pool().write_h5ad(path)
    return path


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sampler, throughput, scale, growth, first_call)}
    with tempfile.TemporaryDirectory() as folder:
        SCRATCH = Path(folder)
        for name in sys.argv[1:] or parts:
            parts[name]()
            sys.stdout.flush()
