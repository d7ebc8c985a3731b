"""Principal components to look at."""

import numpy as np
from anndata import AnnData

from .._checks import Seed
from .._classify import PROJECTION_CELLS, TARGET_SUM, fit_projection, read_normalised
from .._input import Genes, check_writable, find_expression, write


def pca(
    adata: AnnData, *, layer: str | None = None, values: str | None = None, rng: Seed = 0, key_added: str = "X_pca"
) -> None:
    """Compute 50 principal components of all cells' log-normalised variable genes, for :func:`cellprev.pl.pca`.

    `X` may be counts or TPM, logged or not, and is left as it is. The classifiers do not use these components: they
    fit their own to the reference alone.

    Returns
    -------
    Sets `obsm[key_added]`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.pp.pca(adata)
    >>> adata.obsm["X_pca"].shape
    (400, 50)
    """
    check_writable(adata, key_added)
    source = find_expression(adata, layer, values)
    generator = np.random.default_rng(rng)
    genes = Genes.from_var(source.var)
    rows = np.sort(generator.permutation(adata.n_obs)[:PROJECTION_CELLS])
    cells = read_normalised(source, rows, genes.column_genes, TARGET_SUM)
    no_labels = np.zeros(len(rows), int)
    projection = fit_projection(cells, no_labels, TARGET_SUM, "variable", seed=int(generator.integers(2**31)))
    project = projection.onto(genes.column_genes)
    blocks = source.map(lambda block, _: project(block), np.arange(adata.n_obs), "Projecting")
    write(adata, obsm={key_added: np.concatenate(list(blocks))})
