"""Differences between groups."""

import numpy as np
import pandas as pd
from anndata import AnnData

from .._checks import proportion
from .._layout import current_samples, signature, stored
from ._results import names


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
    """
    from scipy import stats

    result = stored(adata, key, "compare")
    current_samples(adata, result)
    if (source := adata.uns.get(result["params"]["key"])) is not None and signature(source) != result["source"]:
        raise ValueError(
            "This comparison is stale: the prevalences were estimated anew. Run `cellprev.tl.compare` again."
        )
    types, groups = names(result["types"]), names(result["groups"])
    effect, error, df = (result[name].ravel() for name in ("effect", "error", "df"))
    tested, margin = error > 0, error * stats.t.ppf((1 + proportion("level", level)) / 2, df)
    p, q = np.full((2, len(effect)), np.nan)
    p[tested] = 2 * stats.t.sf(np.abs(effect[tested]) / error[tested], df[tested])
    q[tested] = stats.false_discovery_control(p[tested])
    return pd.DataFrame(
        {
            "cell_type": np.tile(types, len(groups)),
            "group": np.repeat(groups, len(types)),
            "baseline": str(result["params"]["baseline"]),
            "effect": effect,
            "lower": effect - margin,
            "upper": effect + margin,
            "p_value": p,
            "q_value": q,
            "significant": q <= result["params"]["fdr"],
        }
    )
