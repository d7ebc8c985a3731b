"""Label each cell."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._classify import Classifier
from .._input import check_writable, read_cells, write
from .._reference import Reference
from .._result import store_probabilities


def classify(
    adata: AnnData,
    classifier: Classifier | Reference,
    *,
    layer: str | None = None,
    values: str | None = None,
    key_added: str = "predicted_type",
) -> None:
    """Classify each cell. Its result depends on the other cells only where they show that genes were not measured.

    Parameters
    ----------
    adata
        Counts or TPM, logged or not, or the embedding that the classifier was trained on.
    classifier
        From :func:`fit_classifier`, or a reference.
    layer, values
        As in :func:`cellprev.tl.fit_reference`.
    key_added
        Column of `obs` to write.

    Returns
    -------
    Sets `obs[key_added]`, and `obsm[key_added + "_probabilities"]`, which :func:`cellprev.get.probabilities` reads.
    Either can be passed on to :func:`prevalence`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> atlas = adata[:200].copy()
    >>> query = adata[200:].copy()
    >>> cpv.tl.classify(query, cpv.tl.fit_classifier(atlas, label_key="cell_type"))
    >>> query.obs["predicted_type"].value_counts(normalize=True).round(1).to_dict()
    {'type 0': 0.6, 'type 1': 0.3, 'type 2': 0.1}
    """
    check_writable(adata, key_added)
    model = classifier.classifier if isinstance(classifier, Reference) else classifier
    if not isinstance(model, Classifier):
        raise ValueError("`classifier` must come from `tl.fit_classifier`, or be a reference that trained one.")
    if not adata.n_obs:
        raise ValueError("The AnnData has no cells.")
    source = read_cells(adata, model.use_rep, layer, values)
    scan = model.scan(source, rows=np.arange(adata.n_obs), samples=np.zeros(adata.n_obs, int))
    probabilities = scan.cells.probabilities
    write(adata, obs={key_added: pd.Categorical.from_codes(probabilities.argmax(1), model.types.tolist())})
    store_probabilities(adata, key_added, probabilities, model.types)
