"""Join results that were estimated apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get
from .._input import obs
from .._messages import examples
from .._result import PrevalenceResult, concatenate, load, store

MAY_DIFFER = {"n_draws", "layer", "query_samples", "label_key", "donor_key"}  # between the results' settings


def gather(results: Sequence[AnnData], *, key: str = "prevalence") -> AnnData:
    """Join the results of separate calls of :func:`prevalence` with one reference and the same options.

    Returns
    -------
    A new AnnData with the cells' `obs` and the joined result, but no expression. It can be plotted and compared.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> reference = cpv.tl.fit_reference(adata[:200], sample_key="sample", label_key="cell_type")
    >>> parts = [adata[200:300].copy(), adata[300:].copy()]
    >>> for part in parts:
    ...     cpv.tl.prevalence(part, sample_key="sample", reference=reference)
    >>> cpv.get.composition(cpv.tl.gather(parts)).index.tolist()
    ['sample 2', 'sample 3']
    """
    stored = [load(adata, key, PrevalenceResult) for adata in results]
    if not stored:
        raise ValueError("There is no result to gather.")
    parts = [part.result.take(part.provenance.check(adata)) for part, adata in zip(stored, results, strict=True)]
    first_setup = _setup(results[0], key)
    if any(_setup(adata, key) != first_setup for adata in results[1:]):
        raise ValueError(
            "Results can be gathered only if they come from one reference, with the same options and merges."
        )
    result = concatenate(parts)
    samples = pd.Index(result.samples)
    if samples.has_duplicates:
        raise ValueError(f"The samples {examples(samples[samples.duplicated()].unique())} are in more than one result.")

    first = stored[0]
    sample_key = first.params["sample_key"]
    uns = {name: value for name, value in results[0].uns.items() if name == "simulated" or name.endswith("_colors")}
    gathered = AnnData(obs=_joined_obs(results, sample_key), uns=uns)
    store(gathered, key, result, params=first.params, columns=first.provenance.columns, sample_key=sample_key)
    return gathered


def _setup(adata: AnnData, key: str) -> list[dict[Any, Any]]:
    """Return what the results must have in common."""
    settings = {name: value for name, value in get.settings(adata, key=key).items() if name not in MAY_DIFFER}
    return [settings, get.confusion(adata, key=key).to_dict(), get.merges(adata, key=key).to_dict()]


def _joined_obs(results: Sequence[AnnData], sample_key: str) -> pd.DataFrame:
    """Join the cells' tables. Where barcodes repeat, each gets its sample's name in front."""
    cells = pd.concat([obs.frame(adata.obs) for adata in results])
    if cells.index.has_duplicates:
        samples = cells[sample_key].astype(str).to_numpy(object)
        cells.index = samples + ":" + cells.index.to_numpy(object)
    text_columns = cells.columns[cells.dtypes == np.dtype(object)]
    return cells.astype(dict.fromkeys(text_columns, "category"))
