"""Join results that were estimated apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input import obs
from .._messages import examples
from .._result import NOT_IN_REFERENCE, PrevalenceResult, Stored, concatenate, load, store
from ._prevalence import prevalence

MAY_DIFFER = {
    "n_draws",
    "layer",
    "values",
    "reference_cells",
    "query_samples",
    "label_key",
    "donor_key",
    "batch_key",
}  # between the results' settings


def gather(results: Sequence[AnnData], *, key: str = "prevalence") -> AnnData:
    """Join the results of separate calls of :func:`prevalence` with one reference and the same options.

    Each call adapts the reference on its own, so split a cohort by batch and not by sample.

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
    if all(part.params["classifier"] == "none" for part in stored):
        return _counted_together(results, stored, key)
    parts = [part.result.take(part.provenance.check(adata)) for part, adata in zip(stored, results, strict=True)]
    if any(NOT_IN_REFERENCE in part.types for part in parts):
        parts = [part.with_novel_type() for part in parts]
    setups = [_setup(source.params, part) for source, part in zip(stored, parts, strict=True)]
    if any(setup != setups[0] for setup in setups):
        raise ValueError(
            "Results can be gathered only if they come from one reference, with the same options and merges. "
            "Labelled samples that teach the reference must be in one call with the biopsies."
        )
    result = concatenate(_with_distinct_batches(parts))
    first = stored[0]
    sample_key = first.params["sample_key"]
    gathered = _joined(results, stored)
    store(gathered, key, result, params=first.params, columns=first.provenance.columns, sample_key=sample_key)
    return gathered


def _joined(results: Sequence[AnnData], stored: list[Stored[PrevalenceResult]]) -> AnnData:
    """Return the cells of all results, without one as yet."""
    samples = pd.Index(
        np.concatenate([part.provenance.check(adata) for part, adata in zip(stored, results, strict=True)])
    )
    if samples.has_duplicates:
        raise ValueError(f"The samples {examples(samples[samples.duplicated()].unique())} are in more than one result.")
    uns = {name: value for name, value in results[0].uns.items() if name == "simulated" or name.endswith("_colors")}
    return AnnData(obs=_joined_obs(results, stored[0].params["sample_key"]), uns=uns)


def _counted_together(results: Sequence[AnnData], stored: list[Stored[PrevalenceResult]], key: str) -> AnnData:
    """Count again, since a type that one result never met has an interval in it too."""
    names = "sample_key", "label_key", "prediction_key", "probability_key", "donor_key", "rng"
    options = {name: stored[0].params[name] for name in names}
    if any(part.params[name] != options[name] for part in stored for name in names[:4]):
        raise ValueError("Counts can be gathered only if they were made from the same columns.")
    gathered = _joined(results, stored)
    if options.pop("probability_key") is not None:
        options["prediction_key"] = f"{key}_type"
    prevalence(gathered, **options, unlabelled=[], key_added=key)
    return gathered


def _setup(params: dict[str, Any], result: PrevalenceResult) -> list[Any]:
    """Return what the results must have in common."""
    settings = {name: value for name, value in params.items() if name not in MAY_DIFFER}
    confusion = [result.types.tolist(), result.confusion.outputs.tolist(), result.confusion.counts.tolist()]
    merges = [(name, method.merge.groups.tolist()) for name, method in result.methods.items()]
    return [settings, confusion, merges]


def _with_distinct_batches(parts: list[PrevalenceResult]) -> list[PrevalenceResult]:
    """Number the batches that were adapted to apart under one name, since they are not one batch."""
    names = Counter(name for part in parts for name in set(part.adaptation.batch.tolist()))
    renamed = []
    for number, part in enumerate(parts, start=1):
        adapted = set(part.adaptation.batch[part.adaptation.is_adapted].tolist())
        new_names = {name: f"{name} ({number})" for name in adapted if names[name] > 1}
        batch = np.array([new_names.get(name, name) for name in part.adaptation.batch.tolist()])
        populations = [found._replace(batch=new_names.get(found.batch, found.batch)) for found in part.populations]
        renamed.append(replace(part, adaptation=part.adaptation._replace(batch=batch), populations=populations))
    return renamed


def _joined_obs(results: Sequence[AnnData], sample_key: str) -> pd.DataFrame:
    """Join the cells' tables. Where barcodes repeat, each gets its sample's name in front."""
    cells = pd.concat([obs.frame(adata.obs) for adata in results])
    if cells.index.has_duplicates:
        samples = cells[sample_key].astype(str).to_numpy(object)
        cells.index = samples + ":" + cells.index.to_numpy(object)
    return obs.storable(cells)
