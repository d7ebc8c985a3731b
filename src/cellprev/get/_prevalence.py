"""Compositions, and the quantities derived from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse.csgraph import connected_components

from .._input import obs
from .._layout import current_samples, stored
from .._messages import examples
from ..core import membership, rates
from ._results import Draws, method_draws, methods, names, rows

Names = str | Sequence[str]


def _lineages(adata: AnnData, result: dict[str, Any], groups: obs.Grouping | str) -> np.ndarray:
    """Return the name of each type's group. A type that is in none keeps its own."""
    types = names(result["types"])
    if isinstance(groups, str):
        coarse, label_key = obs.labels(adata, groups, [], "groups"), result["params"].get("label_key")
        if label_key is None:
            raise ValueError("`groups` can name a column only if `obs` has the types too. Pass a mapping.")
        fine = obs.labels(adata, label_key, [])
        both = (fine.codes >= 0) & (coarse.codes >= 0) & np.r_[obs.positions(fine.names, types) >= 0, False][fine.codes]
        groups = {
            str(name): fine.take(both & (coarse.codes == code)).names.tolist() for code, name in enumerate(coarse.names)
        }
    given = obs.grouped(groups, types, "groups")
    return np.where(given == "", types, given)


def _merged(result: dict[str, Any]) -> np.ndarray:
    """Return the name of each type's group under the merges of all methods together."""
    merges, types = [method["merge"] for method in result["methods"].values()], names(result["types"])
    linked = connected_components(sum(merge["groups"][:, None] == merge["groups"] for merge in merges))[1]

    def name(members: np.ndarray) -> str:
        own = (merge for merge in merges if len(set(merge["groups"][members])) == 1)
        return next((str(merge["names"][merge["groups"][members][0]]) for merge in own), " + ".join(types[members]))

    return np.array([name(linked == group) for group in range(linked.max() + 1)])[linked]


def _weights(result: dict[str, Any], method: str, by_type: np.ndarray) -> np.ndarray:
    """Turn a matrix that sums types, `(n_types, n_sums)`, into one that sums what the method estimated."""
    merge = result["methods"][method]["merge"]
    member = membership(merge["groups"])
    weights = member.T @ by_type / member.sum(0)[:, None]
    if (split := (weights % 1).any(1)).any():
        raise ValueError(
            f"{method!r} merged types into {examples(names(merge['names'])[split])}, which this would split. Choose "
            "another `method`, or keep them apart with `merge_within` in `tl.prevalence`."
        )
    return weights


def _marked(selection: Names, types: np.ndarray, groups: np.ndarray, argument: str) -> np.ndarray:
    """Mark the types that are named, on their own or by their group."""
    wanted = obs.as_list(selection)
    obs.located(wanted or [""], np.unique(np.r_[types, groups]), argument)
    return (obs.positions(types, wanted) >= 0) | (obs.positions(groups, wanted) >= 0)


def _quotient(draws: Draws, top: np.ndarray, bottom: np.ndarray) -> Draws:
    """Divide sums of types by one other sum."""

    def divided(values: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return (values @ top) / (values @ bottom)

    return draws._replace(estimates=divided(draws.estimates), values=divided(draws.values))


def _derived(
    adata: AnnData,
    key: str,
    method: Names | None,
    scope: str,
    samples: obs.Names,
    groups: obs.Grouping | str | None,
    among: Names | None,
    merged: bool,
) -> list[Draws]:
    result = stored(adata, key, "prevalence")
    present, types = current_samples(adata, result, samples), names(result["types"])
    if merged and groups is not None:
        raise ValueError("Give either `merged` or `groups`.")
    common = _merged(result) if merged else None if groups is None else _lineages(adata, result, groups)
    found = []
    for name in methods(result, method):
        draws = method_draws(result, name, scope, present)
        if common is not None or among is not None:
            labels = draws.types[result["methods"][name]["merge"]["groups"]] if common is None else common
            inside = np.ones(len(types), bool) if among is None else _marked(among, types, labels, "among")
            sums = obs.in_order(labels[inside]).names
            top = _weights(result, name, (labels[:, None] == sums) * inside[:, None])
            draws = _quotient(draws, top, top.sum(1, keepdims=True))._replace(types=sums)
        found.append(draws)
    return found


def prevalence(
    adata: AnnData,
    *,
    level: float = 0.95,
    scope: str = "population",
    interval: str = "equal-tailed",
    method: Names | None = None,
    samples: obs.Names = None,
    groups: obs.Grouping | str | None = None,
    among: Names | None = None,
    merged: bool = False,
    key: str = "prevalence",
) -> pd.DataFrame:
    """Return each sample's composition, with intervals.

    Parameters
    ----------
    adata
        With a result of :func:`cellprev.tl.prevalence`. Samples whose cells have changed since raise `ValueError`.
    level
        The probability that each interval is meant to have.
    scope
        `"population"` is the prevalence in the cell suspension that was sampled. `"cells"` is the fraction among the
        sequenced cells, and has a narrower interval. Neither undoes losses in dissociation or sorting. The bootstrap
        of a point estimator gives the population's interval for both.
    interval
        `"equal-tailed"`, or `"hdi"` for the shortest.
    method, samples
        Return only these.
    groups
        Sum types into lineages: a mapping from types to groups or from groups to lists of types, or a column of
        `obs` with coarser labels. Types that are in no group stay as they are.
    among
        Give shares of these types or groups alone, such as the immune cells. They are NaN where there are none.
    merged
        Sum every method to the types that the matrix methods had to merge, so that all can be compared.
    key
        Key of `uns` to read.

    Returns
    -------
    A long table with the columns `sample`, `cell_type`, `method`, `estimate`, `lower` and `upper`.
    """
    found = _derived(adata, key, method, scope, samples, groups, among, merged)
    return pd.concat([draws.table(level, interval) for draws in found], ignore_index=True)


def draws(
    adata: AnnData,
    *,
    scope: str = "population",
    method: str | None = None,
    samples: obs.Names = None,
    groups: obs.Grouping | str | None = None,
    among: Names | None = None,
    merged: bool = False,
    key: str = "prevalence",
) -> Draws:
    """Return the draws of one method, by default the first. The options are those of :func:`prevalence`."""
    first = methods(stored(adata, key, "prevalence"), method)[0]
    return _derived(adata, key, first, scope, samples, groups, among, merged)[0]


def ratio(
    adata: AnnData,
    numerator: Names,
    denominator: Names | None = None,
    *,
    level: float = 0.95,
    scope: str = "population",
    method: Names | None = None,
    samples: obs.Names = None,
    key: str = "prevalence",
) -> pd.DataFrame:
    """Return the ratio of two sums of types, such as CD4 to CD8, with intervals from the joint draws.

    Without a `denominator`, it is the ratio to all cells. A bound is infinite where the denominator may be zero. The
    options and the columns are those of :func:`prevalence`.
    """
    result = stored(adata, key, "prevalence")
    present, types, tables = current_samples(adata, result, samples), names(result["types"]), []
    above = _marked(numerator, types, types, "numerator")
    below = np.ones(len(types), bool) if denominator is None else _marked(denominator, types, types, "denominator")
    title = f"{' + '.join(types[above])} to {'all' if denominator is None else ' + '.join(types[below])}"
    for name in methods(result, method):
        top, bottom = (_weights(result, name, marks[:, None]) for marks in (above, below))
        found = _quotient(method_draws(result, name, scope, present), top, bottom)
        tables.append(found._replace(types=np.array([title])).table(level, "equal-tailed"))
    return pd.concat(tables, ignore_index=True)


def truth(
    adata: AnnData,
    *,
    label_key: str | None = None,
    samples: obs.Names = None,
    groups: obs.Grouping | str | None = None,
    merged: bool = False,
    key: str = "prevalence",
) -> pd.DataFrame:
    """Return the fractions under known labels, with the columns `sample`, `cell_type` and `truth`.

    It has the samples in which every cell has a label in `label_key`, and every type and merged type of the result.
    By default the labels are the result's own, for the samples that were estimated in spite of them.
    """
    result = stored(adata, key, "prevalence")
    present, types, params = current_samples(adata, result, samples), names(result["types"]), result["params"]
    if label_key is None:
        label_key, index = params["label_key"], rows(result, present)
        present = present[result["n_labelled"][index] < result["n_cells"][index]]
    if label_key is None:
        return pd.DataFrame(columns=["sample", "cell_type", "truth"])
    units, labels = obs.units(adata, params["sample_key"], "sample_key"), obs.labels(adata, label_key, [], "truth_key")
    counts = obs.tally(units.codes, labels.codes + 1, (len(units.names), len(labels.names) + 1))
    counts = counts[pd.Index(units.names).get_indexer(present)]
    complete = counts[:, 0] == 0
    shares = rates(counts[complete, 1:]) @ (obs.positions(labels.names, types)[:, None] == np.arange(len(types)))
    partitions = [names(m["merge"]["names"])[m["merge"]["groups"]] for m in result["methods"].values()]
    if merged or groups is not None:
        partitions = [_merged(result) if groups is None else _lineages(adata, result, groups)]
    sums = {name: shares @ (partition == name) for partition in partitions for name in partition}
    wide = pd.DataFrame(sums, pd.Index(present[complete], name="sample")).rename_axis(columns="cell_type")
    return wide.stack(future_stack=True).rename("truth").reset_index()
