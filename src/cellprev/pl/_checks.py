"""Validation on held-out donors, and differences between groups."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .. import get
from .._checks import choice
from . import _style as style
from ._style import FONT, Panels


def validation(adata: AnnData, *, regime: str | None = None, key: str = "validation", ax: Panels = None) -> np.ndarray:
    """Draw each method's error and coverage on held-out donors, overall and per type, beside counting.

    The top row is the mean over types. `regime` is by default the first that was run.

    Returns
    -------
    An array with the two Axes.
    """
    table = get.validation(adata, by="cell_type", key=key)
    regime = regime or table["regime"].iloc[0]
    choice("regime", regime, dict.fromkeys(table["regime"]))
    table, overall = table[table["regime"] == regime], get.validation(adata, key=key).set_index(["regime", "method"])
    types = list(table.groupby("cell_type")["truth"].mean().sort_values(ascending=False).index)
    style.limited(len(types), style.MOST_ROWS, "types", "a coarser `label_key`")
    methods, level = list(dict.fromkeys(table["method"])), table["level"].iloc[0]
    height = (len(types) + 1) * max(0.17, 0.06 * len(methods))
    axes = style.panels(ax, 2, 2, (2.6, max(1.2, height)), (style.room([*types, "Mean of types"]), 1.1), sharey=True)
    entries: dict[str, Any] = {}
    for number, name in enumerate(methods):
        own, ratio = table[table["method"] == name], overall.loc[(regime, name), "error_ratio"]
        places = np.r_[0, 1 + pd.Index(types).get_indexer(own["cell_type"])] + (
            number - (len(methods) - 1) / 2
        ) * 0.5 / len(methods)
        title = (
            "counting (cc)" if name == "cc" else name + f" ({ratio:.2f} of counting's error)" * bool(np.isfinite(ratio))
        )
        for one, score in zip(axes, ("error", "coverage"), strict=True):
            values = np.r_[own[score].mean(), own[score]]
            (entries[title],) = one.plot(
                values, places, linestyle="none", markersize=3.5, clip_on=False, **style.method_style(number)
            )
    titles = "Mean absolute error", f"Coverage of {100 * level:g}% intervals"
    for one, title in zip(axes, titles, strict=True):
        style.percent(one.xaxis)
        one.set_xlabel(title, size=FONT)
        one.set(xlim=(0, None), ylim=(len(types) + 0.6, -0.6))
        one.axhline(0.5, color="0.5", linewidth=0.5)
        one.yaxis.grid(color="0.92", linewidth=0.5)
    style.name_ticks(axes[0].yaxis, ["Mean of types", *types])
    axes[1].set_xlim(0, 1)
    axes[1].axvline(level, color="black", linestyle="--", linewidth=0.8)
    style.legend(axes[1], entries, on_figure=ax is None)
    return axes


def comparison(adata: AnnData, *, level: float = 0.95, key: str = "comparison", ax: Axes | None = None) -> Axes:
    """Draw each type's change between groups, with its interval. Discoveries are starred."""
    table = get.comparison(adata, level=level, key=key).rename(columns={"effect": "estimate"})
    settings, groups = get.settings(adata, key=key), list(dict.fromkeys(table["group"]))
    types = list(table.groupby("cell_type")["estimate"].mean().sort_values(ascending=False).index)
    style.limited(len(types), style.MOST_ROWS, "types", "`groups` in `tl.compare`")
    own_figure, entries = ax is None, {}
    ax = style.panels(ax, 1, 1, (4, max(1.2, len(types) * max(0.17, 0.1 * len(groups)))), (style.room(types), 1.1))[0]
    for number, group in enumerate(groups):
        own = table[table["group"] == group]
        places, found = pd.Index(types).get_indexer(own["cell_type"]), own["significant"].to_numpy()
        line = style.dodged_intervals(ax, places, own, number, len(groups), upright=False)
        entries[f"{group} against {settings['baseline']}"] = line
        for upper, place in zip(own["upper"][found], line.get_ydata()[found], strict=True):
            ax.annotate("*", (upper, place), (2, -2), textcoords="offset points", va="center", color=line.get_color())
    ax.axvline(0, color="black", linewidth=0.8)
    style.name_ticks(ax.yaxis, types)
    ax.set_ylim(len(types) - 0.4, -0.6)
    against = style.label(settings["reference_type"] or "the median type")
    caption = f"Change in log-ratio to {against}, with {100 * level:g}% intervals"
    ax.set_xlabel(f"{caption}\n* found at a false discovery rate of {100 * settings['fdr']:g}%", size=FONT)
    style.legend(ax, entries, on_figure=own_figure)
    return ax
