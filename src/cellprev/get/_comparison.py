"""Differences between groups."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks import proportion
from .._result import ComparisonResult, PrevalenceResult, Stored, load
from ..core import q_values


def _current(adata: AnnData, key: str) -> Stored[ComparisonResult]:
    stored = load(adata, key, ComparisonResult)
    stored.provenance.check(adata)
    source_key = stored.params["key"]
    if source_key in adata.uns:
        source = load(adata, source_key, PrevalenceResult).result
        if source.checksum != stored.result.source_checksum:
            raise ValueError(
                "This comparison is stale: the prevalences were estimated anew. Run `cellprev.tl.compare` again."
            )
    return stored


def comparison(adata: AnnData, *, level: float = 0.95, key: str = "comparison") -> pd.DataFrame:
    """Return the result of :func:`cellprev.tl.compare`, with one row for each type and each pair of groups.

    Returns
    -------
    `cell_type`, `group`, `baseline`
        What is compared.
    `effect`, `lower`, `upper`
        The change in natural log-ratio from the baseline to the group, and its interval, which is not adjusted for
        the number of tests.
    `p_value`, `q_value`, `significant`
        The last two follow Benjamini and Hochberg. A reference type and a type without cells are not tested, and have
        NaN.
    `direction`, `fold_change`, `fold_lower`, `fold_upper`
        The same in words, and as a factor.
    `share`, `baseline_share`, and each with `_lower` and `_upper`
        As in :func:`group_shares`. For a trend they are those at its ends. For an interaction they are those at the
        later level of the other column.
    `share_effect`, `share_q_value`
        The change in the log-odds of the type's share, and its test. It needs no yardstick, but a type's share also
        changes when other types do.
    `n_donors`, `baseline_n_donors`
        Behind the two shares.
    `overall_p_value`, `overall_q_value`
        One test for each type, of any difference between all the groups.
    `note`
        What could mislead: batch or misfit that goes with the groups, or a change in most types.

    Examples
    --------
    >>> import cellprev as cpv
    >>> control = [[100, 100, 100], [110, 95, 100], [95, 105, 100]]
    >>> treated = [[400, 100, 100], [380, 105, 95], [420, 95, 105]]
    >>> adata = cpv.datasets.simulate_cohort(control + treated, n_genes=100)
    >>> adata.obs["treated"] = adata.obs["sample"].cat.codes >= 3
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type")
    >>> cpv.tl.compare(adata, group_key="treated")
    >>> changed = cpv.get.comparison(adata).query("significant")
    >>> changed.set_index("cell_type")["fold_change"].round().to_dict()
    {'type 0': 4.0}
    """
    proportion("level", level)
    stored = _current(adata, key)
    result = stored.result
    effects, contrasts = result.effects, result.contrasts
    lower, upper = effects.bounds(level)
    adjusted = q_values(effects.p_values)
    is_found = adjusted <= stored.params["fdr"]
    direction = np.where(effects.effect > 0, "higher ", "lower ") + contrasts.phrases[:, None]
    direction = np.select([is_found, np.isnan(adjusted)], [direction, "not tested"], "no difference found")
    shares = result.groups.shares.estimates(level)
    of_group, of_baseline = contrasts.sides.T
    with np.errstate(over="ignore"):
        folds = np.exp([effects.effect, lower, upper])

    columns = {
        "cell_type": result.types,
        "group": contrasts.groups[:, None],
        "baseline": contrasts.baselines[:, None],
        "effect": effects.effect,
        "lower": lower,
        "upper": upper,
        "p_value": effects.p_values,
        "q_value": adjusted,
        "significant": is_found,
        "direction": direction,
        **dict(zip(["fold_change", "fold_lower", "fold_upper"], folds, strict=True)),
        **_share_columns("share", shares[:, of_group]),
        **_share_columns("baseline_share", shares[:, of_baseline]),
        "share_effect": result.share_effects.effect,
        "share_q_value": q_values(result.share_effects.p_values),
        "n_donors": result.groups.n_donors[of_group, None],
        "baseline_n_donors": result.groups.n_donors[of_baseline, None],
        "overall_p_value": result.overall_p_values,
        "overall_q_value": q_values(result.overall_p_values),
        "note": contrasts.notes[:, None],
    }
    return _long_table(columns)


def group_shares(adata: AnnData, *, level: float = 0.95, key: str = "comparison") -> pd.DataFrame:
    """Return each type's typical share in each group of :func:`cellprev.tl.compare`, with its interval.

    A typical share is that of the mean log-odds over donors, adjusted for the other terms. Where donors differ much,
    the types' typical shares add up to less than one. An interaction has a group for each combination, and a trend one
    for each end. The columns are `cell_type`, `group`, `n_donors`, `share`, `share_lower`, `share_upper` and the
    `method` that estimated the samples.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[80, 20]] * 3 + [[30, 70]] * 3, n_genes=100)
    >>> adata.obs["visit"] = ["pre"] * 300 + ["post"] * 300
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type")
    >>> cpv.tl.compare(adata, group_key="visit")
    >>> cpv.get.group_shares(adata).query("cell_type == 'type 0'").set_index("group")["share"].round(1).to_dict()
    {'post': 0.3, 'pre': 0.8}
    """
    proportion("level", level)
    stored = _current(adata, key)
    result = stored.result
    groups = result.groups
    columns = {"cell_type": result.types, "group": groups.names[:, None], "n_donors": groups.n_donors[:, None]}
    return _long_table(columns | _share_columns("share", groups.shares.estimates(level))).assign(
        method=stored.params["method"]
    )


def yardstick_name(settings: dict[str, Any], n_types: int) -> str:
    """Name what each type's ratio is to, given a comparison's settings. One ratio needs no more than its own name."""
    if settings.get("ratio"):
        return ""
    if settings["reference_type"] is not None:
        return str(settings["reference_type"])
    return "the other type" if n_types == 2 and "tested" in settings else "the median type"


def _share_columns(name: str, estimates: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip([name, f"{name}_lower", f"{name}_upper"], estimates, strict=True))


def _long_table(columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """Spread arrays over rows and types."""
    spread = np.broadcast_arrays(*columns.values())
    return pd.DataFrame({name: values.ravel() for name, values in zip(columns, spread, strict=True)})
