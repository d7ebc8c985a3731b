"""Differences between groups."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._result import ComparisonResult, PrevalenceResult, load


def comparison(adata: AnnData, *, level: float = 0.95, key: str = "comparison") -> pd.DataFrame:
    """Return the result of :func:`cellprev.tl.compare`, with one row for each type and each group but the baseline.

    Returns
    -------
    `cell_type`, `group`, `baseline`
        What is compared.
    `effect`, `lower`, `upper`
        The change in natural log-ratio from the baseline to the group, and its interval, which is not adjusted for
        the number of tests.
    `p_value`, `q_value`, `significant`
        The last two follow Benjamini and Hochberg. A reference type is not tested, and has NaN.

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
    >>> changed.set_index("cell_type")["effect"].round(1).to_dict()  # four times as many
    {'type 0': 1.4}
    """
    stored = load(adata, key, ComparisonResult)
    stored.provenance.check(adata)
    result = stored.result
    source_key = stored.params["key"]
    if source_key in adata.uns and load(adata, source_key, PrevalenceResult).result.checksum != result.source_checksum:
        raise ValueError(
            "This comparison is stale: the prevalences were estimated anew. Run `cellprev.tl.compare` again."
        )
    bounds = result.interval(level)
    q_values = result.q_values.ravel()
    return pd.DataFrame(
        {
            "cell_type": np.tile(result.types, len(result.groups)),
            "group": np.repeat(result.groups, len(result.types)),
            "baseline": stored.params["baseline"],
            "effect": result.effect.ravel(),
            "lower": bounds.lower.ravel(),
            "upper": bounds.upper.ravel(),
            "p_value": result.p_values.ravel(),
            "q_value": q_values,
            "significant": q_values <= stored.params["fdr"],
        }
    )
