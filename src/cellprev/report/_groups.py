"""The report's third question: what differs between my groups?"""

import json
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .. import get, pl
from ._words import count, factor, percent

LINEAGE_COMPARISON = "lineage_comparison"
COMPARISONS = {LINEAGE_COMPARISON: "Lineages", "comparison": "Cell types"}  # keys of `uns`, in the page's order


class Finding(NamedTuple):
    """One type in one contrast, told from the side that has more."""

    name: str
    words: str
    shares: str
    factor: str
    interval: str
    q_value: float
    is_found: bool


def _finding(row: Any, unit: str) -> Finding:
    sides = [(row.group, row.share, row.n_donors), (row.baseline, row.baseline_share, row.baseline_n_donors)]
    effects = np.array([row.effect, row.lower, row.upper])
    is_plain = row.direction.endswith(f"in {row.group} than in {row.baseline}") or (
        row.baseline and not row.significant
    )
    words = row.direction
    if is_plain and row.significant:
        if row.effect < 0:
            sides, effects = sides[::-1], -effects[[0, 2, 1]]
        more, less = (f"{name} ({count(n, unit)})" if np.isfinite(n) else name for name, _, n in sides)
        words = f"more in {more} than in {less}"
    elif row.baseline and not row.significant:
        words = f"{row.group} against {row.baseline}" + ": not tested" * bool(np.isnan(row.q_value))
    shares = " against ".join(percent(share) for _, share, _ in sides)
    if not is_plain:  # a trend or an interaction, which goes from one share to another
        shares = f"from {percent(row.baseline_share)} to {percent(row.share)}"
    is_known = np.isfinite(effects).all()
    return Finding(
        name=row.cell_type,
        words=words,
        shares=shares if np.isfinite(row.share) else "–",
        factor=f"× {factor(effects[0])}" if is_known else "–",
        interval=f"{factor(effects[1])} to {factor(effects[2])}" if is_known else "",
        q_value=row.q_value,
        is_found=row.significant,
    )


def _shares_by_group(table: pd.DataFrame, unit: str) -> dict[str, Any] | None:
    if table["share"].isna().all():  # as in a result of version 0.1
        return None
    groups = table.drop_duplicates("group")
    by_type = dict(list(table.groupby("cell_type")))
    return {
        "groups": [(row.group, count(row.n_donors, unit)) for row in groups.itertuples()],
        "rows": [(name, list(by_type[name].itertuples())) for name in pl.natural(table["cell_type"])],
    }


def _comparison(adata: AnnData, key: str) -> dict[str, Any]:
    settings = get.settings(adata, key=key)
    table = get.comparison(adata, key=key)
    unit = "donor" if settings["donor_key"] else "sample"
    findings = [_finding(row, unit) for row in table.sort_values("p_value", kind="stable").itertuples()]
    return {
        "title": COMPARISONS[key],
        "units": count(settings["n_donors"], unit),
        "fdr": settings["fdr"],
        "yardstick": get.yardstick_name(settings, table["cell_type"].nunique()),
        "among": json.loads(settings.get("among") or "[]"),
        "notes": [note for note in dict.fromkeys(table["note"]) if note],
        "found": [finding for finding in findings if finding.is_found],
        "others": [finding for finding in findings if not finding.is_found],
        "by_group": _shares_by_group(get.group_shares(adata, key=key), unit),
    }


def comparisons(adata: AnnData) -> list[dict[str, Any]]:
    """Return what the page shows of each comparison that there is."""
    return [_comparison(adata, key) for key in COMPARISONS if key in adata.uns]
