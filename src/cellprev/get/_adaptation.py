"""How the reference was fitted to the query, and what it lacks."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._result import NovelPopulation, PrevalenceResult, load


def adaptation(adata: AnnData, *, key: str = "prevalence") -> pd.DataFrame:
    """Return one row for each batch of the query, with how far it lay from the reference.

    Returns
    -------
    `batch`, `n_samples`
        Without a `batch_key`, all samples are the one batch `"all"`.
    `displacement`
        How far its cells lay from their types, as a multiple of the reference's own held-out donors. It is NaN where
        the reference cannot be adapted, or no cell was estimated.
    `adapted`
        Whether it was taken to be of another study, and classified anew.
    `relabelled`
        The share of its unlabelled cells whose likeliest type that changed.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> cpv.get.adaptation(adata)[["batch", "n_samples", "adapted"]].to_dict("records")
    [{'batch': 'all', 'n_samples': 4, 'adapted': False}]
    """
    stored = load(adata, key, PrevalenceResult)
    result = stored.result.take(stored.provenance.check(adata))
    n_unlabelled = result.n_cells - result.n_labelled
    samples = pd.DataFrame(
        {
            "batch": result.adaptation.batch,
            "displacement": result.adaptation.displacement,
            "adapted": result.adaptation.is_adapted,
            "relabelled": result.adaptation.relabelled * n_unlabelled,
            "n_unlabelled": n_unlabelled,
        }
    )
    batches = samples.groupby("batch", sort=False)
    table = batches.agg(
        n_samples=("adapted", "size"), displacement=("displacement", "first"), adapted=("adapted", "any")
    )
    table["relabelled"] = batches["relabelled"].sum() / np.maximum(batches["n_unlabelled"].sum(), 1)
    return table.reset_index()


def not_in_reference(adata: AnnData, *, key: str = "prevalence") -> pd.DataFrame:
    """Return the populations that are of no type of the reference, with the genes that mark them.

    Their share of each sample, with its interval, is the type `"Not in reference"` in :func:`prevalence`. Where
    labelled samples have such cells, they take those labels, and the population is still listed here.

    Returns
    -------
    `batch`, `share`
        Where it was found, and its share of the cells that were surveyed there.
    `probability`
        That it is a new type, and not a state of a known one.
    `nearest_type`
        The reference's type that has most of its markers.
    `genes`
        Up to 20 that it expresses above that type and the rest of its batch, best first and separated by commas.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 60, 60, 0]] * 3 + [[60, 60, 60, 60]], separation=3)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> cpv.get.not_in_reference(adata)["share"].round(2).tolist()
    [0.25]
    """
    stored = load(adata, key, PrevalenceResult)
    result = stored.result.take(stored.provenance.check(adata))
    populations = [population for population in result.populations if population.batch in result.adaptation.batch]
    return pd.DataFrame(populations, columns=list(NovelPopulation._fields))
