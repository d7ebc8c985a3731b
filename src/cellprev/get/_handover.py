"""Results in the shapes that other tools take."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input import obs
from .._result import ComparisonResult, PrevalenceResult, Stored, ValidationResult, load, load_probabilities
from ._prevalence import draws


def composition(adata: AnnData, **options: Any) -> pd.DataFrame:
    """Return one method's estimates as a wide table of samples by types. It takes the options of :func:`draws`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> cpv.get.composition(adata).loc["sample 3"].round(1).to_dict()
    {'type 0': 0.6, 'type 1': 0.3, 'type 2': 0.1}
    """
    found = draws(adata, **options)
    return pd.DataFrame(
        found.estimates, pd.Index(found.samples, name="sample"), pd.Index(found.types, name="cell_type")
    )


def samples(adata: AnnData, **options: Any) -> AnnData:
    """Return an AnnData of samples by types, as scCODA takes it. It takes the options of :func:`draws` but `among`.

    `X` holds the estimated numbers of cells, rounded, and `layers["prevalence"]` the fractions. `obs` has every column
    that is constant within each sample. A tool that reads `X` takes the counts to be exact.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> counts = cpv.get.samples(adata)
    >>> counts.shape
    (4, 3)
    >>> counts.X[0].tolist()
    [60.0, 30.0, 10.0]
    """
    options.setdefault("scope", "cells")
    found = draws(adata, among=None, **options)
    sample_key = settings(adata, key=options.get("key", "prevalence"))["sample_key"]
    units = obs.units(adata, sample_key, "sample_key")
    columns = [values for _, values in obs.frame(adata.obs).items() if not obs.holds_objects(values)]
    constant = [values for values in columns if not len(obs.varying(values, units))]
    facts = pd.concat([obs.per_sample(values, units) for values in constant], axis=1).loc[found.samples]
    counts = (found.estimates * found.n_cells[:, None]).round()
    return AnnData(counts, obs=facts, var=pd.DataFrame(index=found.types), layers={"prevalence": found.estimates})


def arviz(adata: AnnData, **options: Any) -> Any:
    """Return one method's draws as an `xarray.Dataset`, for ArviZ. It takes the options of :func:`draws`.

    Its variable `prevalence` has the dimensions `chain`, `draw`, `biopsy` and `cell_type`. The stored draws are thinned
    and form one chain. :func:`diagnostics` has the R-hat of the full run.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> cpv.get.arviz(adata)["prevalence"].dims
    ('chain', 'draw', 'biopsy', 'cell_type')
    """
    import xarray

    found = draws(adata, **options)
    coordinates = {
        "chain": [0],
        "draw": np.arange(found.values.shape[1]),
        "biopsy": found.samples,
        "cell_type": found.types,
    }
    return xarray.Dataset({"prevalence": (list(coordinates), found.values.swapaxes(0, 1)[None])}, coordinates)


def probabilities(adata: AnnData, *, key: str = "prevalence") -> pd.DataFrame:
    """Return each cell's probabilities of the types.

    By default they come from :func:`cellprev.tl.prevalence`, and are recalibrated to the composition that its first
    method estimated for the cell's sample. `key="predicted_type"` gives those of :func:`cellprev.tl.classify`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> cpv.get.probabilities(adata).loc["cell399"].idxmax()
    'type 2'
    """
    return load_probabilities(adata, key)


def settings(adata: AnnData, *, key: str = "prevalence") -> dict[str, Any]:
    """Return the options with which a result was made, and the version of cellprev that made it.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> settings = cpv.get.settings(adata)
    >>> settings["methods"], settings["reference_n_donors"]
    (['hierarchical'], 3)
    """
    stored: Stored[Any] = load(adata, key, PrevalenceResult, ValidationResult, ComparisonResult)
    run: dict[str, Any] = {"cellprev_version": stored.cellprev_version}
    options = dict(stored.params)
    if isinstance(stored.result, PrevalenceResult):
        run["methods"] = stored.result.method_names()
        options["reference_n_donors"] = stored.result.reference_n_donors
        options["reference_n_cells"] = stored.result.reference_n_cells
    return run | dict(sorted(options.items()))
