"""What to know before trusting a result."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import core
from .._input import obs
from .._result import ConfusionResult, Draws, PrevalenceResult, Stored, load
from ..core import R_HAT_LIMIT

MANY_SINGULAR = 0.2  # share of a bootstrap's draws


class _MergedGroup(NamedTuple):
    method: str
    cell_type: str
    members: str
    reason: str


def _merged_groups(result: PrevalenceResult, method: str) -> list[_MergedGroup]:
    merge = result.methods[method].merge
    return [
        _MergedGroup(method, str(merge.names[group]), " + ".join(result.types[merge.groups == group]), str(reason))
        for group, reason in enumerate(merge.reasons)
        if reason
    ]


def merges(adata: AnnData, *, key: str = "prevalence") -> pd.DataFrame:
    """Return the types that each method merged, with the columns `method`, `cell_type`, `members` and `reason`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 30]] * 4, n_genes=10)
    >>> adata.obs["coarse"] = adata.obs["cell_type"] == "type 0"  # cannot tell types 1 and 2 apart
    >>> keys = {"sample_key": "sample", "label_key": "cell_type", "prediction_key": "coarse"}
    >>> cpv.tl.prevalence(adata, **keys, query_samples="sample 3", method="rir")
    >>> cpv.get.merges(adata)["members"].tolist()
    ['type 1 + type 2']
    """
    result = load(adata, key, PrevalenceResult).result
    groups = [group for method in result.methods for group in _merged_groups(result, method)]
    return pd.DataFrame(groups, columns=list(_MergedGroup._fields))


class _Tradeoff(NamedTuple):
    sample: str
    first: str
    second: str
    correlation: float
    confounded: bool
    estimate: float  # of the pair's sum, as are the bounds
    lower: float
    upper: float


def _tradeoffs(draws: Draws, level: float, at_least: int) -> list[_Tradeoff]:
    """Return each sample's confounded pairs, and its most anticorrelated others up to `at_least` pairs."""
    first, second = np.triu_indices(len(draws.types), 1)
    pairs = []
    for number, sample in enumerate(draws.samples):
        values = draws.values[number]
        values = values[~np.isnan(values[:, 0])].astype(float)
        if len(values) < 2 or not len(first):
            continue
        matrix = np.cov(values.T)
        first_var = matrix[first, first]
        second_var = matrix[second, second]
        covariance = matrix[first, second]
        correlation = covariance / np.sqrt(first_var * second_var + 1e-30)
        totals = draws.estimates[number, first] + draws.estimates[number, second]
        smaller_var = np.minimum(first_var, second_var)
        sum_is_better_known = first_var + second_var + 2 * covariance < 0.5 * smaller_var
        both_are_uncertain = smaller_var**0.5 > np.maximum(0.1 * totals, 3 / draws.n_cells[number])
        confounded = sum_is_better_known & both_are_uncertain
        n_shown = max(confounded.sum(), at_least)
        for pair in np.lexsort((correlation, ~confounded))[:n_shown]:
            bounds = core.interval(values[:, [first[pair]]] + values[:, [second[pair]]], level=level)
            tradeoff = _Tradeoff(
                sample=sample,
                first=draws.types[first[pair]],
                second=draws.types[second[pair]],
                correlation=correlation[pair],
                confounded=confounded[pair],
                estimate=totals[pair],
                lower=min(bounds.lower[0], totals[pair]),
                upper=max(bounds.upper[0], totals[pair]),
            )
            pairs.append(tradeoff)
    return pairs


def tradeoffs(
    adata: AnnData,
    *,
    level: float = 0.95,
    method: str | None = None,
    samples: obs.Names = None,
    key: str = "prevalence",
) -> pd.DataFrame:
    """Return, per sample, the pairs of types that cannot be told apart, or else the three that trade off most.

    Returns
    -------
    The columns `sample`, `first`, `second`, the `correlation` of their fractions among the sequenced cells,
    `confounded`, and the `estimate`, `lower` and `upper` of their sum.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 30]] * 4, n_genes=10)
    >>> adata.obs["coarse"] = adata.obs["cell_type"] == "type 0"  # cannot tell types 1 and 2 apart
    >>> keys = {"sample_key": "sample", "label_key": "cell_type", "prediction_key": "coarse"}
    >>> cpv.tl.prevalence(adata, **keys, query_samples="sample 3")
    >>> worst = cpv.get.tradeoffs(adata, samples="sample 3").iloc[0]
    >>> print(worst["first"], "and", worst["second"], f"sum to {worst['estimate']:.1f}")
    type 1 and type 2 sum to 0.5
    """
    stored = load(adata, key, PrevalenceResult)
    present = stored.provenance.check(adata, samples)
    draws = stored.result.draws(stored.result.method_names(method)[0], "cells", present)
    pairs = _tradeoffs(draws, level, at_least=3)
    return pd.DataFrame(pairs, columns=list(_Tradeoff._fields)).astype({"confounded": bool})


def _flags(result: PrevalenceResult, method: str, samples: np.ndarray) -> pd.DataFrame:
    fit = result.methods[method]
    problems = {
        f"the sampler did not converge, with an R-hat over {R_HAT_LIMIT}": fit.diagnostic("r_hat") > R_HAT_LIMIT,
        "the solution is infeasible: it gives some type a negative share": fit.diagnostic("feasible") == 0,
        "in many resamples the equations were singular, with no one solution": fit.diagnostic("singular")
        > MANY_SINGULAR,
    }
    rows = result.rows(samples)
    reasons = []
    for row in rows:
        texts = [str(result.reasons[row])] + [text for text, applies in problems.items() if applies[row]]
        reasons.append("; ".join(text for text in texts if text))
    return pd.DataFrame(
        {
            "sample": samples,
            "method": method,
            "flagged": [bool(reason) for reason in reasons],
            "reason": reasons,
            "unknown_fraction": result.unknown_fraction[rows],
            "n_cells": result.n_cells[rows],
            "n_labelled": result.n_labelled[rows],
            "n_checked": result.n_checked[rows],
        }
    )


def flags(
    adata: AnnData, *, method: str | Sequence[str] | None = None, samples: obs.Names = None, key: str = "prevalence"
) -> pd.DataFrame:
    """Return the columns of :func:`diagnostics` that are quick to get: the flags, their reasons and the sizes.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 30]] * 4, n_genes=10)
    >>> adata.obs["coarse"] = adata.obs["cell_type"] == "type 0"  # cannot tell types 1 and 2 apart
    >>> keys = {"sample_key": "sample", "label_key": "cell_type", "prediction_key": "coarse"}
    >>> adata.obs["coarse"] = adata.obs["coarse"].astype(str)
    >>> adata.obs.loc[adata.obs_names[-30:], "coarse"] = "new"
    >>> cpv.tl.prevalence(adata, **keys, query_samples="sample 3")
    >>> cpv.get.flags(adata).query("flagged").set_index("sample")["unknown_fraction"].to_dict()
    {'sample 3': 0.25}
    """
    stored = load(adata, key, PrevalenceResult)
    present = stored.provenance.check(adata, samples)
    tables = [_flags(stored.result, name, present) for name in stored.result.method_names(method)]
    return pd.concat(tables, ignore_index=True)


def diagnostics(
    adata: AnnData, *, method: str | Sequence[str] | None = None, samples: obs.Names = None, key: str = "prevalence"
) -> pd.DataFrame:
    """Return one row for each sample and method.

    Returns
    -------
    `flagged`, `reason`
        Whether to look closer, and why. The default method has already widened a flagged sample's intervals.
    `unknown_fraction`
        The share of its cells that look like no reference type, with those that are counted as "Not in reference".
    `confounded`
        Pairs of types that cannot be told apart in it, with their sum and its 95% interval.
    `merged`
        The types that the method merged.
    `r_hat`, `ess`, `divergences`
        The worst type's R-hat and effective sample size. R-hat is NaN where no Markov chain was run.
    `condition`
        The condition number of the matrix that the method used.
    `n_cells`, `n_labelled`, `n_checked`
        The sample's size, and how many of its cells have a known type.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 30]] * 4, n_genes=10)
    >>> adata.obs["coarse"] = adata.obs["cell_type"] == "type 0"  # cannot tell types 1 and 2 apart
    >>> keys = {"sample_key": "sample", "label_key": "cell_type", "prediction_key": "coarse"}
    >>> cpv.tl.prevalence(adata, **keys, query_samples="sample 3", method=["hierarchical", "rir"])
    >>> cpv.get.diagnostics(adata, samples="sample 3").set_index("method")["merged"].to_dict()
    {'hierarchical': '', 'rir': 'type 1 + type 2'}
    """
    stored = load(adata, key, PrevalenceResult)
    present = stored.provenance.check(adata, samples)
    result = stored.result
    rows = result.rows(present)
    tables = []
    for name in result.method_names(method):
        table = _flags(result, name, present)
        confounded: dict[str, list[str]] = {sample: [] for sample in present}
        for pair in _tradeoffs(result.draws(name, "cells", present), level=0.95, at_least=0):
            text = f"{pair.first} + {pair.second} = {pair.estimate:.1%} ({pair.lower:.1%} to {pair.upper:.1%})"
            confounded[pair.sample].append(text)
        table["confounded"] = ["; ".join(confounded[sample]) for sample in present]
        table["merged"] = "; ".join(
            group.members if group.cell_type == group.members else f"{group.cell_type} = {group.members}"
            for group in _merged_groups(result, name)
        )
        for diagnostic in "r_hat", "ess", "divergences", "condition":
            table[diagnostic] = result.methods[name].diagnostic(diagnostic)[rows]
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def confusion(adata: AnnData, *, key: str | None = None) -> pd.DataFrame:
    """Return the counts of labelled cells, by true type (rows) and output (columns).

    `key` names a result of :func:`cellprev.tl.confusion` or of :func:`cellprev.tl.prevalence`. By default it is the
    first of these that exists.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 10]] * 4, n_genes=200, separation=3)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> cpv.get.confusion(adata).sum(axis=1).to_dict()  # the cells of the three labelled samples
    {'type 0': 180, 'type 1': 90, 'type 2': 30}
    """
    key = key or ("confusion" if "confusion" in adata.uns else "prevalence")
    stored: Stored[Any] = load(adata, key, ConfusionResult, PrevalenceResult)
    stored.provenance.check(adata)
    result = stored.result.confusion if isinstance(stored.result, PrevalenceResult) else stored.result
    if not result.counts.any():
        raise ValueError("This result only counted labels or predictions, so no classifier's errors were measured.")
    types = pd.Index(result.types, name="cell_type")
    outputs = pd.Index(result.outputs, name="output")
    return pd.DataFrame(result.counts.copy(), types, outputs)


def separation(adata: AnnData, *, key: str | None = None) -> pd.DataFrame:
    """Return each pair of types with how well the classifier separates them, from 0 to 1, worst first.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 30, 30]] * 4, n_genes=10)
    >>> adata.obs["coarse"] = adata.obs["cell_type"] == "type 0"  # cannot tell types 1 and 2 apart
    >>> cpv.tl.confusion(adata, label_key="cell_type", prediction_key="coarse")
    >>> cpv.get.separation(adata).iloc[0].to_dict()
    {'first': 'type 1', 'second': 'type 2', 'separation': 0.0}
    """
    counts = confusion(adata, key=key)
    counts = counts[counts.sum(axis=1) > 0]
    first, second = np.triu_indices(len(counts), 1)
    distance = core.separation(counts).pairwise[first, second]
    table = pd.DataFrame({"first": counts.index[first], "second": counts.index[second], "separation": distance})
    return table.sort_values("separation", kind="stable", ignore_index=True)
