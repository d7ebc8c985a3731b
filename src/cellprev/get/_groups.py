"""The `groups` option, which sums types into lineages."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from .._input import obs


def _grouping_from_column(adata: AnnData, types: np.ndarray, label_key: str | None, key: str) -> dict[str, list[str]]:
    """Return the types that go with each coarser label in `obs[key]`."""
    coarse = obs.labels(adata, key, [], "groups")
    if label_key is None:
        raise ValueError("`groups` can name a column only if `obs` has the types too. Pass a mapping.")
    fine = obs.labels(adata, label_key, [])
    is_in_result = np.isin(fine.codes, np.flatnonzero(obs.positions(fine.names, types) >= 0))
    return {
        str(name): fine.take(is_in_result & (coarse.codes == code)).names.tolist()
        for code, name in enumerate(coarse.names)
    }


def type_column(params: Mapping[str, Any], key: str = "prevalence") -> str | None:
    """Return the column of `obs` that names the cells' types: their labels, or the predictions that were counted."""
    if params.get("label_key") is not None or params.get("classifier") != "none":
        return params.get("label_key")
    return params["prediction_key"] or f"{key}_type"


def lineages(adata: AnnData, types: np.ndarray, label_key: str | None, groups: obs.Grouping | str) -> np.ndarray:
    """Return the name of each type's group. A type that is in none keeps its own."""
    grouping = _grouping_from_column(adata, types, label_key, groups) if isinstance(groups, str) else groups
    given = obs.grouped(grouping, types, "groups")
    return np.where(given == "", types, given)
