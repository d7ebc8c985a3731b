"""Labelled cohorts in a folder of .h5ad files, each with `sample`, `donor` and `cell_type` in `obs`."""

import anndata as ad

KEYS = {"label_key": "cell_type", "sample_key": "sample", "donor_key": "donor"}
MIN_CELLS = 50


def keys(adata):
    """Return the options for a cohort. One without genes has its embedding in `X_pca`."""
    return KEYS | {"use_rep": None if adata.n_vars else "X_pca"}


def read(folder, name):
    return ad.read_h5ad(folder / f"{name}.h5ad")


def clear_aml(folder):
    """Return the AML cohort's donors whose cells are all labelled as malignant or normal."""
    adata = read(folder, "vangalen2019_aml")
    unclear = (adata.obs["malignant"] == "unclear").groupby(adata.obs["donor"], observed=True).transform("any")
    return adata[~unclear].copy()


def label_sets(folder):
    """Yield each cohort once for each column whose name starts with `cell_type`."""
    for path in sorted(folder.glob("*.h5ad")):
        adata = ad.read_h5ad(path)
        for column in adata.obs.columns[adata.obs.columns.str.startswith("cell_type")]:
            yield path.stem + column.removeprefix("cell_type"), adata, keys(adata) | {"label_key": column}
