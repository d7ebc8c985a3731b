"""Principal components to look at."""

import numpy as np
from anndata import AnnData

from .._checks import Seed
from .._input import Genes, check_writable, find_expression, write
from .._learn.projection import PROJECTION_CELLS, TARGET_SUM, fit_projection
from ._scaled import scaled


def pca(adata: AnnData, *, layer: str | None = None, rng: Seed = 0, key_added: str = "X_pca") -> None:
    """Compute 50 principal components of all cells' log-normalised variable genes, for :func:`cellprev.pl.pca`.

    `X` may be counts or TPM, logged or not, and is left as it is. The classifiers do not use these components: they
    fit their own to the reference alone.

    Returns
    -------
    Sets `obsm[key_added]`.
    """
    check_writable(adata, key_added)
    source, generator = find_expression(adata, layer), np.random.default_rng(rng)
    genes, rows = Genes.from_var(source.var), np.sort(generator.permutation(adata.n_obs)[:PROJECTION_CELLS])
    cells = scaled(source, rows, genes.slots, TARGET_SUM)
    project = fit_projection(
        cells, np.zeros(len(rows), int), TARGET_SUM, "variable", int(generator.integers(2**31))
    ).onto(genes.slots)
    blocks = source.map(lambda block, _: project(block), np.arange(adata.n_obs), "Projecting")
    write(adata, obsm={key_added: np.concatenate(list(blocks))})
