"""Join results that were estimated apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get
from .._input import obs
from .._layout import stamp, stored
from .._messages import examples
from ..get._results import names, rows

PER_SAMPLE = "samples", "n_cells", "n_labelled", "reasons", "unknown_fraction"


def _joined(parts: list[Any], indices: list[np.ndarray]) -> Any:
    if isinstance(parts[0], dict):
        keys = dict.fromkeys(key for part in parts for key in part)
        # A sample that is labelled in full has no diagnostics.
        blanks = [np.full(index.max() + 1, np.nan) for index in indices]
        return {
            key: _joined([p.get(key, blank) for p, blank in zip(parts, blanks, strict=True)], indices) for key in keys
        }
    arrays = [(names(p) if p.dtype.kind in "OUT" else p)[index] for p, index in zip(parts, indices, strict=True)]
    fewest = min(array.shape[1] for array in arrays) if arrays[0].ndim == 3 else None
    return np.concatenate([array if fewest is None else array[:, :fewest] for array in arrays])


def gather(results: Sequence[AnnData], *, key: str = "prevalence") -> AnnData:
    """Join the results of separate calls of :func:`prevalence` with one reference and the same options.

    Returns
    -------
    A new AnnData with the cells' `obs` and the joined result, but no expression. It can be plotted and compared.
    """
    parts, present = (
        [stored(adata, key, "prevalence") for adata in results],
        [get.draws(a, key=key).samples for a in results],
    )
    if not parts:
        raise ValueError("There is no result to gather.")

    def identity(adata: AnnData) -> tuple[Any, ...]:
        options = get.settings(adata, key=key) | dict.fromkeys(
            ["n_draws", "layer", "query_samples", "label_key", "donor_key"]
        )
        return options, get.confusion(adata, key=key).to_dict(), get.merges(adata, key=key).to_dict()

    if any(identity(adata) != identity(results[0]) for adata in results[1:]):
        raise ValueError(
            "Results can be gathered only if they come from one reference, with the same options and merges."
        )
    samples = pd.Index(np.concatenate(present))
    if samples.has_duplicates:
        raise ValueError(f"The samples {examples(samples[samples.duplicated()].unique())} are in more than one result.")

    first, indices = parts[0], [rows(part, own) for part, own in zip(parts, present, strict=True)]
    result = first | {field: _joined([part[field] for part in parts], indices) for field in PER_SAMPLE}
    fields = "estimates", "draws", "diagnostics"
    result["methods"] = {
        name: method | {field: _joined([part["methods"][name][field] for part in parts], indices) for field in fields}
        for name, method in first["methods"].items()
    }
    cells = pd.concat([obs.frame(adata.obs) for adata in results])
    if cells.index.has_duplicates:
        cells.index = (
            cells[first["params"]["sample_key"]].astype(str).to_numpy(object) + ":" + cells.index.to_numpy(object)
        )
    kept = {name: value for name, value in results[0].uns.items() if name == "simulated" or name.endswith("_colors")}
    adata = AnnData(
        obs=cells.astype(dict.fromkeys(cells.columns[cells.dtypes == np.dtype(object)], "category")), uns=kept
    )
    adata.uns[key] = result | stamp(
        adata, "prevalence", first["params"]["sample_key"], first["made_from"]["keys"].values()
    )
    return adata
