"""Simulated inputs for the speed benchmarks."""

import anndata as ad
import h5py
import numpy as np
import pandas as pd

import cellprev as cpv

POOL_DONORS, POOL_CELLS = 20, 1000


def uneven(n_types):
    sizes = 1 / np.arange(1, n_types + 1)
    return sizes / sizes.sum()


def _rates(n_types):
    return np.where(np.eye(n_types), 0.8, 0.2 / (n_types - 1))


def flat_black_box(n_types, n_biopsies, rng):
    """Draw the shares of 9,000 labelled cells and of each biopsy's 3,000 apart, so that small types can be common."""
    confusion = rng.multinomial(rng.multinomial(9000, rng.dirichlet(np.ones(n_types))), _rates(n_types))
    return confusion, rng.multinomial(3000, rng.dirichlet(np.ones(n_types), n_biopsies) @ _rates(n_types))


def black_box(n_types, n_biopsies, n_labelled, rng, spread=2):
    """Return a confusion matrix of 80% accuracy, and counts of biopsies of 3,000 cells that vary around it."""
    rates = _rates(n_types)
    confusion = rng.multinomial(rng.multinomial(n_labelled, uneven(n_types)), rates)
    return confusion, rng.multinomial(3000, rng.dirichlet(spread * n_types * uneven(n_types), n_biopsies) @ rates)


def pool(n_genes=28_000, n_types=30, depth=1700):
    """Return a cohort from which larger ones are resampled. Its cells express about 1,500 genes each."""
    rng = np.random.default_rng(0)
    counts = rng.multinomial(POOL_CELLS, rng.dirichlet(60 * uneven(n_types), POOL_DONORS))
    return cpv.datasets.simulate_cohort(counts, n_genes=n_genes, depth=depth)


def halves(source):
    """Split the donors into those of a reference and those of its queries."""
    in_atlas = source.obs["sample"].cat.codes < POOL_DONORS // 2
    return source[in_atlas].copy(), source[~in_atlas].copy()


def on_another_platform(source):
    """Multiply each gene's counts by a factor of its own, which leaves as many genes in each cell."""
    factors = np.random.default_rng(2).lognormal(0, 1.2, source.n_vars)
    result = source.copy()
    result.X.data = np.ceil(result.X.data * factors[result.X.indices]).astype(np.float32)
    return result


def _resampled(source, n_cells, n_samples):
    rng, donors = np.random.default_rng(1), list(source.obs.groupby("sample", observed=True).indices.values())
    rows = np.concatenate([rng.choice(donors[i % len(donors)], n_cells // n_samples) for i in range(n_samples)])
    samples = pd.Categorical(np.repeat([f"biopsy {i} of {n_samples}" for i in range(n_samples)], n_cells // n_samples))
    columns = {"sample": samples, "cell_type": source.obs["cell_type"].array[rows]}
    return rows, pd.DataFrame(columns, np.arange(len(rows)).astype(str))


def in_memory(source, n_cells, n_samples):
    rows, obs = _resampled(source, n_cells, n_samples)
    return ad.AnnData(source.X[rows], obs=obs, var=source.var)


def on_disk(source, n_cells, n_samples, path):
    """Write a cohort that may be larger than memory."""
    rows, obs = _resampled(source, n_cells, n_samples)
    ad.AnnData(obs=obs, var=source.var).write_h5ad(path)
    with h5py.File(path, "r+") as file:
        for number, part in enumerate(np.array_split(rows, len(rows) // 20_000 + 1)):
            if number:
                ad.io.sparse_dataset(file["X"]).append(source.X[part])
            else:
                ad.io.write_elem(file, "X", source.X[part], dataset_kwargs={"indptr_dtype": np.int64})
