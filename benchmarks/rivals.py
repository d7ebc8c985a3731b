"""The tools that cellprev is timed against. Those that transfer labels take counts, and return a label for each cell."""

import anndata as ad
import numpy as np
import scanpy as sc
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier

N_GENES = 2000
N_COMPONENTS = 30


def quapy_draws(confusion, counts):
    """Return the draws of QuaPy's `BayesianCC` for one biopsy, at its default settings."""
    import jax.numpy as jnp
    from quapy.method import _bayesian

    alpha = jnp.ones(len(confusion))
    draws = _bayesian.sample_posterior_bayesianCC(jnp.array(counts), jnp.array(confusion), 500, 1000, alpha)
    return np.asarray(draws[_bayesian.P_TEST_Y], float)


def log_in_place(adata):
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)
    return adata


def _on_variable_genes(adata, **options):
    if adata.n_vars > N_GENES:
        sc.pp.highly_variable_genes(adata, n_top_genes=N_GENES, subset=True, **options)
    return adata


def _together(atlas, query):
    both = ad.concat({"atlas": atlas, "query": query}, label="origin", index_unique=" of ")
    both.obs["cell_type"] = np.r_[atlas.obs["cell_type"].to_numpy(str), np.full(query.n_obs, "none")]
    return both


def _by_neighbours(known, atlas, unknown):
    return KNeighborsClassifier(15).fit(known, atlas.obs["cell_type"]).predict(unknown)


def celltypist_model(atlas, **options):
    """Train on 2,000 genes, about the size of its published models, with its faster solver."""
    import celltypist

    cells = _on_variable_genes(log_in_place(atlas.copy()))
    return celltypist.train(cells, "cell_type", use_SGD=True, check_expression=False, **options)


def celltypist_labels(model, query):
    """This overwrites the query's counts."""
    import celltypist

    return celltypist.annotate(log_in_place(query), model).predicted_labels["predicted_labels"]


def celltypist(atlas, query):
    return celltypist_labels(celltypist_model(atlas), query.copy())


def harmony(atlas, query):
    import harmonypy

    both = _on_variable_genes(log_in_place(_together(atlas, query)), batch_key="origin")
    sc.pp.scale(both, max_value=10)
    sc.pp.pca(both, N_COMPONENTS)
    aligned = np.asarray(harmonypy.run_harmony(both.obsm["X_pca"].astype(float), both.obs, "origin").Z_corr)
    return _by_neighbours(aligned[: atlas.n_obs], atlas, aligned[atlas.n_obs :])


def symphony(atlas, query):
    import symphonypy

    atlas = _on_variable_genes(log_in_place(atlas.copy()))
    atlas.var["highly_variable"] = True
    sc.pp.scale(atlas, max_value=10)
    sc.pp.pca(atlas, N_COMPONENTS, zero_center=False)
    symphonypy.pp.harmony_integrate(atlas, key="sample")
    query = log_in_place(query.copy())
    symphonypy.tl.map_embedding(query, atlas, key="sample")
    return _by_neighbours(atlas.obsm["X_pca_harmony"], atlas, query.obsm["X_pca_harmony"])


def _by_genes(x):
    """SingleR needs sorted indices. It does not recognise the dtypes of pickled arrays, so they are named again."""
    arrays = x.data.view(x.dtype.name), x.indices.view(x.indices.dtype.name), x.indptr.view(x.indptr.dtype.name)
    return sparse.csc_matrix(arrays, shape=x.shape[::-1]).sorted_indices()


def single_r(atlas, query):
    import singler

    genes = atlas.var_names.tolist()
    test, known = (_by_genes(log_in_place(adata.copy()).X) for adata in (query, atlas))
    labels = atlas.obs["cell_type"].tolist()
    options = {"train_args": {"marker_method": "auc"}, "num_threads": 2}
    return singler.annotate_single(test, known, labels, genes, genes, **options).column("best")


def scanvi(atlas, query):
    """Train for 100 epochs without labels and 20 with them."""
    from scvi.model import SCANVI, SCVI

    both = _together(atlas, query)
    both.layers["counts"] = both.X.rint()
    both = _on_variable_genes(log_in_place(both), batch_key="origin")
    SCVI.setup_anndata(both, layer="counts", batch_key="origin")
    options = {"enable_progress_bar": False, "datasplitter_kwargs": {"drop_last": True}}
    unlabelled = SCVI(both, n_layers=2, n_latent=N_COMPONENTS)
    unlabelled.train(100, **options)
    model = SCANVI.from_scvi_model(unlabelled, "none", "cell_type")
    model.train(20, **options)
    return model.predict()[atlas.n_obs :]
