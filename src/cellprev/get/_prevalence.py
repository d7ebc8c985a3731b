"""Compositions, and the quantities derived from them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse.csgraph import connected_components

from .._input import obs
from .._messages import examples, warn
from .._result import NOT_IN_REFERENCE, Draws, Merge, PrevalenceResult, Stored, load
from ..core import membership, rates
from ._groups import lineages, type_column

Names = str | Sequence[str]


def _common_merge(result: PrevalenceResult) -> np.ndarray:
    """Return the name of each type's group under the merges of all methods together."""
    merges = [method.merge for method in result.methods.values()]
    merged_by_any = sum(merge.groups[:, None] == merge.groups for merge in merges)
    n_groups, groups = connected_components(merged_by_any)

    def name(members: np.ndarray) -> str:
        for merge in merges:
            own_groups = np.unique(merge.groups[members])
            if len(own_groups) == 1:
                return str(merge.names[own_groups[0]])
        return " + ".join(result.types[members])

    return np.array([name(groups == group) for group in range(n_groups)])[groups]


def _weights(method: str, merge: Merge, by_type: np.ndarray) -> np.ndarray:
    """Turn a matrix that sums types, `(n_types, n_sums)`, into one that sums what the method estimated."""
    to_groups = membership(merge.groups)
    weights = to_groups.T @ by_type / to_groups.sum(0)[:, None]
    is_split = (weights % 1).any(1)
    if is_split.any():
        raise ValueError(
            f"{method!r} merged types into {examples(merge.names[is_split])}, which this would split. Choose "
            "another `method`, or keep them apart with `merge_within` in `tl.prevalence`."
        )
    return weights


def _selected(selection: Names, types: np.ndarray, groups: np.ndarray, argument: str) -> np.ndarray:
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


def _sums(
    result: PrevalenceResult, method: str, common_groups: np.ndarray | None, among: Names | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the names of the wanted sums of types, and the matrix that makes them from what a method estimated."""
    merge = result.methods[method].merge
    type_groups = merge.names[merge.groups] if common_groups is None else common_groups
    included = np.ones(len(result.types), bool)
    if among is not None:
        included = _selected(among, result.types, type_groups, "among")
    names = obs.in_order(type_groups[included]).names
    return names, _weights(method, merge, (type_groups[:, None] == names) * included[:, None])


def _derived(
    adata: AnnData,
    stored: Stored[PrevalenceResult],
    method: Names | None,
    scope: str,
    samples: obs.Names,
    groups: obs.Grouping | str | None,
    among: Names | None,
    merged: bool,
) -> list[Draws]:
    """Return each wanted method's draws, summed and rescaled as the options of `prevalence` ask."""
    result = stored.result
    present = stored.provenance.check(adata, samples)
    if merged and groups is not None:
        raise ValueError("Give either `merged` or `groups`.")
    common_groups = None
    if merged:
        common_groups = _common_merge(result)
    elif groups is not None:
        common_groups = lineages(adata, result.types, type_column(stored.params), groups)

    derived = []
    for name in result.method_names(method):
        draws = result.draws(name, scope, present)
        if common_groups is not None or among is not None:
            group_names, top = _sums(result, name, common_groups, among)
            draws = _quotient(draws, top, top.sum(1, keepdims=True))._replace(types=group_names)
        derived.append(draws)
    return derived


def compared_counts(
    adata: AnnData,
    stored: Stored[PrevalenceResult],
    *,
    method: str | None,
    samples: obs.Names,
    groups: obs.Grouping | str | None,
    among: Names | None,
    ratio: Sequence[Names] | None,
) -> tuple[Draws, np.ndarray]:
    """Return the numbers of cells that `tl.compare` tests, with their draws. A `ratio` gives its two sums.

    Return the matrix that makes them from what the method estimated too.
    """
    result = stored.result
    method = result.method_names(method)[0]
    present = stored.provenance.check(adata, samples)
    type_groups = None if groups is None else lineages(adata, result.types, type_column(stored.params), groups)
    if ratio is None:
        names, matrix = _sums(result, method, type_groups, among)
    else:
        named = result.types if type_groups is None else type_groups
        sides = np.column_stack([_selected(side, result.types, named, "ratio") for side in ratio])
        if sides.all(1).any():
            raise ValueError(f"The two sides of a ratio must not share {examples(result.types[sides.all(1)])}.")
        names = np.array([" + ".join(obs.as_list(side)) for side in ratio])
        matrix = _weights(method, result.methods[method].merge, sides)
    draws = result.draws(method, "cells", present)
    counts = result.methods[method].unshrunk[result.rows(present)] @ matrix * draws.n_cells[:, None]
    values = draws.values @ matrix.astype(np.float32) * draws.n_cells[:, None, None].astype(np.float32)
    return draws._replace(types=names, estimates=counts, values=values), matrix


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

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> table = cpv.get.prevalence(adata, samples="sample 3", groups={"rest": ["type 1", "type 2"]})
    >>> table.set_index("cell_type")["estimate"].round(1).to_dict()
    {'type 0': 0.6, 'rest': 0.4}
    """
    found = _derived(adata, load(adata, key, PrevalenceResult), method, scope, samples, groups, among, merged)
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
    """Return the draws of one method, by default the first. The options are those of :func:`prevalence`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> cpv.get.draws(adata).values.shape  # samples, draws, types
    (4, 1000, 3)
    """
    stored = load(adata, key, PrevalenceResult)
    first = stored.result.method_names(method)[0]
    return _derived(adata, stored, first, scope, samples, groups, among, merged)[0]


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

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> cpv.get.ratio(adata, "type 0", "type 1", samples="sample 3")["estimate"].round().tolist()
    [2.0]
    """
    stored = load(adata, key, PrevalenceResult)
    present = stored.provenance.check(adata, samples)
    result = stored.result
    types = result.types
    above = _selected(numerator, types, types, "numerator")
    below = np.ones(len(types), bool) if denominator is None else _selected(denominator, types, types, "denominator")
    above_name = " + ".join(types[above])
    below_name = "all" if denominator is None else " + ".join(types[below])
    tables = []
    for name in result.method_names(method):
        merge = result.methods[name].merge
        top = _weights(name, merge, above[:, None])
        bottom = _weights(name, merge, below[:, None])
        ratios = _quotient(result.draws(name, scope, present), top, bottom)
        ratios = ratios._replace(types=np.array([f"{above_name} to {below_name}"]))
        tables.append(ratios.table(level, "equal-tailed"))
    return pd.concat(tables, ignore_index=True)


def _named_in_truth(types: np.ndarray, names: np.ndarray, key: str) -> np.ndarray:
    """Mark the types whose true shares are known. One that the truth never names may be there in other words."""
    is_named = obs.positions(types, names) >= 0
    strangers = names[obs.positions(names, types) < 0]
    unnamed = types[~is_named & (types != NOT_IN_REFERENCE)]
    if not len(strangers) or not len(unnamed):
        return np.ones(len(types), bool)
    problem = f"`obs[{key!r}]` has {examples(strangers)}, but the result has {examples(unnamed)}."
    if not is_named.any():
        raise ValueError(f"{problem} Rename the true labels to the result's types.")
    warn(f"{problem} If those are the same types, rename them. Until then, their true shares are left out.")
    return is_named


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

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> cpv.get.truth(adata)["truth"].tolist()
    [0.6, 0.3, 0.1]
    """
    stored = load(adata, key, PrevalenceResult)
    present = stored.provenance.check(adata, samples)
    result = stored.result
    if label_key is None:
        label_key = stored.params["label_key"]
        was_estimated = result.n_labelled < result.n_cells
        present = present[was_estimated[result.rows(present)]]
    if label_key is None:
        return pd.DataFrame(columns=["sample", "cell_type", "truth"])

    units = obs.units(adata, stored.params["sample_key"], "sample_key")
    labels = obs.labels(adata, label_key, [], "truth_key")
    # The first column counts the cells without a label.
    counts = obs.tally(units.codes, labels.codes + 1, (len(units.names), len(labels.names) + 1))
    counts = counts[pd.Index(units.names).get_indexer(present)]
    complete = counts[:, 0] == 0
    is_named = _named_in_truth(result.types, labels.names, label_key)
    places = result.places(labels.names)
    labels_to_types = places[:, None] == np.arange(len(result.types))
    shares = rates(counts[complete, 1:]) @ labels_to_types

    if groups is not None:
        partitions = [lineages(adata, result.types, type_column(stored.params), groups)]
    elif merged:
        partitions = [_common_merge(result)]
    else:
        partitions = [method.merge.names[method.merge.groups] for method in result.methods.values()]
    members = {name: partition == name for partition in partitions for name in partition}
    sums = {name: shares @ is_member for name, is_member in members.items() if is_named[is_member].all()}
    wide = pd.DataFrame(sums, pd.Index(present[complete], name="sample")).rename_axis(columns="cell_type")
    return wide.stack(future_stack=True).rename("truth").reset_index()
