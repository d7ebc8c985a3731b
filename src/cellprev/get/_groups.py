"""The options that sum types into lineages."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._input import obs, read_table
from .._messages import examples
from .._result import NOT_IN_REFERENCE, PrevalenceResult, load
from .._spelling import option

# A mapping, a column of `obs` with coarser labels, or a table of types and their lineages, or its file.
type Lineages = obs.Grouping | str | os.PathLike[str] | pd.DataFrame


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


def _grouping_from_table(table: pd.DataFrame, types: np.ndarray) -> dict[str, list[str]]:
    """Read the column that has the most types, and "lineage" or the only other one. It may list further types."""
    n_types = [len(set(obs.positions(values.dropna(), types)) - {-1}) for _, values in table.items()]
    names = table.iloc[:, int(np.argmax(n_types))]
    others = [column for column in table if column != names.name]
    named = [column for column in others if str(column).casefold() in ("lineage", "lineages")] or others
    if not max(n_types) or len(named) != 1:
        raise ValueError(
            f"{option('lineages')} needs a column with the types, such as {examples(types, 3)}, and one called "
            f"'lineage'. It has the columns {examples(table.columns, 10)}."
        )
    pairs = pd.DataFrame({"type": names, "lineage": table[named[0]]}).dropna(subset="type").drop_duplicates()
    is_type = obs.positions(pairs["type"], types) >= 0
    unlisted = types[(obs.positions(types, pairs["type"]) < 0) & (types != NOT_IN_REFERENCE)]
    if len(unlisted) and not is_type.all():  # a slip of the pen would drop a type from its sum
        raise ValueError(
            f"{option('lineages')} lists {examples(pairs['type'][~is_type])}, which the result lacks, but not its "
            f"{examples(unlisted)}. Correct those rows, or list every type."
        )
    pairs = pairs[is_type].dropna()
    spellings = dict(zip(obs.folded(pairs["lineage"][::-1]), map(obs.text, pairs["lineage"][::-1]), strict=True))
    grouping: dict[str, list[str]] = {}
    for name, lineage in zip(pairs["type"], obs.folded(pairs["lineage"]), strict=True):
        grouping.setdefault(spellings[lineage], []).append(name)
    return grouping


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


def lineage_table(adata: AnnData, given: Lineages, *, key: str = "prevalence") -> pd.DataFrame:
    """Return the columns `cell_type` and `lineage` for a result's types that have one, in the lineages' own order."""
    stored = load(adata, key, PrevalenceResult)
    types = stored.result.types
    if isinstance(given, str) and (given in adata.obs or not os.path.splitext(given)[1]):
        given = _grouping_from_column(adata, types, type_column(stored.params, key), given)
    if isinstance(given, str | os.PathLike):
        given = read_table(given)
    grouping = _grouping_from_table(given, types) if isinstance(given, pd.DataFrame) else given
    table = pd.DataFrame({"cell_type": types, "lineage": obs.grouped(grouping, types, "lineages")})
    order = [obs.text(name if pd.api.types.is_list_like(value) else value) for name, value in grouping.items()]
    table = table[table["lineage"] != ""]
    return table.sort_values("lineage", key=lambda names: names.map(order.index), kind="stable", ignore_index=True)
