"""What to know before trusting a result."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import core
from .._input import obs
from .._layout import current_samples, stored
from ..core import R_HAT_LIMIT
from ._results import Draws, method_draws, methods, names, rows

MANY_SINGULAR = 0.2  # share of a bootstrap's draws


def _merge_rows(result: dict[str, Any], method: str) -> list[tuple[str, str, str, str]]:
    merge, types = result["methods"][method]["merge"], names(result["types"])
    return [
        (method, str(merge["names"][group]), " + ".join(types[merge["groups"] == group]), str(reason))
        for group, reason in enumerate(merge["reasons"])
        if reason
    ]


def merges(adata: AnnData, *, key: str = "prevalence") -> pd.DataFrame:
    """Return the types that each method merged, with the columns `method`, `cell_type`, `members` and `reason`."""
    result = stored(adata, key, "prevalence")
    found = [row for method in methods(result, None) for row in _merge_rows(result, method)]
    return pd.DataFrame(found, columns=["method", "cell_type", "members", "reason"])


def _tradeoffs(draws: Draws, level: float, at_least: int) -> pd.DataFrame:
    first, second = np.triu_indices(len(draws.types), 1)
    found = []
    for sample, estimate, values, n_cells in zip(
        draws.samples, draws.estimates, draws.values, draws.n_cells, strict=True
    ):
        values = values[~np.isnan(values[:, 0])].astype(float)
        if len(values) < 2 or not len(first):
            continue
        covariance = np.cov(values.T)
        a, b, between = covariance[first, first], covariance[second, second], covariance[first, second]
        total, smaller = estimate[first] + estimate[second], np.minimum(a, b)
        # Their sum is known better than either, and the doubt is large beside the sum and beyond a few cells.
        confounded = (a + b + 2 * between < 0.5 * smaller) & (smaller**0.5 > np.maximum(0.1 * total, 3 / n_cells))
        correlation = between / np.sqrt(a * b + 1e-30)
        for pair in np.lexsort((correlation, ~confounded))[: max(confounded.sum(), at_least)]:
            i, j = first[pair], second[pair]
            bounds = core.interval(values[:, [i]] + values[:, [j]], level=level)
            about = total[pair], min(bounds.lower[0], total[pair]), max(bounds.upper[0], total[pair])
            found.append((sample, draws.types[i], draws.types[j], correlation[pair], confounded[pair], *about))
    columns = ["sample", "first", "second", "correlation", "confounded", "estimate", "lower", "upper"]
    return pd.DataFrame(found, columns=columns).astype({"confounded": bool})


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
    """
    result = stored(adata, key, "prevalence")
    present = current_samples(adata, result, samples)
    return _tradeoffs(method_draws(result, methods(result, method)[0], "cells", present), level, 3)


def _measured(result: dict[str, Any], method: str, field: str) -> np.ndarray:
    return result["methods"][method]["diagnostics"].get(field, np.full(len(result["samples"]), np.nan))


def flags(
    adata: AnnData, *, method: str | Sequence[str] | None = None, samples: obs.Names = None, key: str = "prevalence"
) -> pd.DataFrame:
    """Return the columns of :func:`diagnostics` that are quick to get: the flags, their reasons and the sizes."""
    result = stored(adata, key, "prevalence")
    present, tables = current_samples(adata, result, samples), []
    index = rows(result, present)
    for name in methods(result, method):
        checks = {
            f"the sampler missed an R-hat of {R_HAT_LIMIT}": _measured(result, name, "r_hat") > R_HAT_LIMIT,
            "the moment solution is infeasible: it leaves the simplex": _measured(result, name, "feasible") == 0,
            "many bootstrap matrices were singular": _measured(result, name, "singular") > MANY_SINGULAR,
        }
        reasons = [
            "; ".join(filter(None, [str(result["reasons"][row]), *(text for text, hit in checks.items() if hit[row])]))
            for row in index
        ]
        columns = {"sample": present, "method": name, "flagged": list(map(bool, reasons)), "reason": reasons}
        tables.append(
            pd.DataFrame(columns | {f: result[f][index] for f in ("unknown_fraction", "n_cells", "n_labelled")})
        )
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
        The share of its cells that look like no reference type.
    `confounded`
        Pairs of types that cannot be told apart in it, with their sum and its 95% interval.
    `merged`
        The types that the method merged.
    `r_hat`, `ess`, `divergences`
        The worst type's R-hat and effective sample size. R-hat is NaN where no Markov chain was run.
    `condition`
        The condition number of the matrix that the method used.
    `n_cells`, `n_labelled`
        The sample's size.
    """
    result, tables = stored(adata, key, "prevalence"), []
    for name, table in flags(adata, method=method, samples=samples, key=key).groupby("method", sort=False):
        present = names(table["sample"])
        confounded: dict[str, list[str]] = {sample: [] for sample in present}
        for pair in _tradeoffs(method_draws(result, name, "cells", present), 0.95, 0).itertuples():
            text = f"{pair.first} + {pair.second} = {pair.estimate:.1%} ({pair.lower:.1%} to {pair.upper:.1%})"
            confounded[pair.sample].append(text)
        merged = [title if title == parts else f"{title} = {parts}" for _, title, parts, _ in _merge_rows(result, name)]
        fields = "r_hat", "ess", "divergences", "condition"
        measured = {field: _measured(result, name, field)[rows(result, present)] for field in fields}
        tables.append(
            table.assign(confounded=list(map("; ".join, confounded.values())), merged="; ".join(merged), **measured)
        )
    return pd.concat(tables, ignore_index=True)


def confusion(adata: AnnData, *, key: str | None = None) -> pd.DataFrame:
    """Return the counts of labelled cells, by true type (rows) and output (columns).

    `key` names a result of :func:`cellprev.tl.confusion` or of :func:`cellprev.tl.prevalence`. By default it is the
    first of these that exists.
    """
    result = stored(
        adata, key or ("confusion" if "confusion" in adata.uns else "prevalence"), "confusion", "prevalence"
    )
    current_samples(adata, result)
    types, outputs = pd.Index(names(result["types"]), name="cell_type"), names(result["confusion"]["outputs"])
    return pd.DataFrame(result["confusion"]["counts"].copy(), types, pd.Index(outputs, name="output"))


def separation(adata: AnnData, *, key: str | None = None) -> pd.DataFrame:
    """Return each pair of types with how well the classifier separates them, from 0 to 1, worst first."""
    counts = confusion(adata, key=key)
    counts = counts[counts.sum(axis=1) > 0]
    first, second = np.triu_indices(len(counts), 1)
    distance = core.separation(counts).pairwise[first, second]
    table = pd.DataFrame({"first": counts.index[first], "second": counts.index[second], "separation": distance})
    return table.sort_values("separation", kind="stable", ignore_index=True)
