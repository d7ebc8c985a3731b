"""Validation on held-out donors, and differences between groups."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .. import get
from .._checks import choice
from .._spelling import option
from . import _style as style
from ._style import FONT, Panels


def validation(adata: AnnData, *, regime: str | None = None, key: str = "validation", ax: Panels = None) -> np.ndarray:
    """Draw each method's error and coverage on held-out donors, overall and per type, beside counting.

    The top row is the mean over types. `regime` is by default the first that was run.

    Returns
    -------
    An array with the two Axes.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 40, 20]] * 4, n_genes=200)
    >>> cpv.tl.validate(adata, sample_key="sample", label_key="cell_type", n_folds=2)
    >>> [ax.get_xlabel() for ax in cpv.pl.validation(adata)]
    ['Mean absolute error', 'Coverage of 90% intervals']
    """
    table = get.validation(adata, by="cell_type", key=key)
    regime = regime or table["regime"].iloc[0]
    choice("regime", regime, style.distinct(table["regime"]))
    table = table[table["regime"] == regime]
    overall = get.validation(adata, key=key).set_index(["regime", "method"])
    types = _types_by_mean(table, "truth")
    style.check_size(len(types), style.MAX_ROWS, "types", f"a coarser {option('label_key')}")
    rows = ["Mean of types", *types]
    methods = style.distinct(table["method"])
    level = table["level"].iloc[0]

    height = len(rows) * max(0.17, 0.06 * len(methods))
    axes = style.panels(ax, 2, 2, (2.6, max(1.2, height)), (style.text_width(rows), 1.1), sharey=True)
    entries: dict[str, Any] = {}
    for number, method in enumerate(methods):
        scores = table[table["method"] == method]
        type_positions = 1 + pd.Index(types).get_indexer(scores["cell_type"])
        dodge = (number - (len(methods) - 1) / 2) * 0.5 / len(methods)
        positions = np.append(0, type_positions) + dodge
        name = _legend_name(method, overall.loc[(regime, method), "error_ratio"])
        for panel, score in zip(axes, ("error", "coverage"), strict=True):
            values = np.append(scores[score].mean(), scores[score])
            (entries[name],) = panel.plot(
                values, positions, linestyle="none", markersize=3.5, clip_on=False, **style.method_style(number)
            )

    titles = "Mean absolute error", f"Coverage of {100 * level:g}% intervals"
    for panel, title in zip(axes, titles, strict=True):
        style.percent(panel.xaxis)
        panel.set_xlabel(title, size=FONT)
        panel.set(xlim=(0, None), ylim=(len(types) + 0.6, -0.6))
        panel.axhline(0.5, color="0.5", linewidth=0.5)
        panel.yaxis.grid(color="0.92", linewidth=0.5)
    error_panel, coverage_panel = axes
    style.name_ticks(error_panel.yaxis, rows)
    coverage_panel.set_xlim(0, 1)
    coverage_panel.axvline(level, color="black", linestyle="--", linewidth=0.8)
    style.legend(coverage_panel, entries, on_figure=ax is None)
    return axes


def _legend_name(method: str, error_ratio: float) -> str:
    if method == "cc":
        return "counting (cc)"
    if not np.isfinite(error_ratio):
        return method
    return f"{method} ({error_ratio:.2f} of counting's error)"


def _types_by_mean(table: pd.DataFrame, column: str) -> list[str]:
    """Return the cell types, from the highest mean of `column` to the lowest."""
    return list(table.groupby("cell_type")[column].mean().sort_values(ascending=False).index)


def comparison(adata: AnnData, *, level: float = 0.95, key: str = "comparison", ax: Axes | None = None) -> Axes:
    """Draw each type's change between groups, with its interval. Discoveries are starred.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 40, 20]] * 3 + [[20, 40, 20]] * 3, n_genes=200)
    >>> adata.obs["arm"] = ["control"] * 360 + ["treated"] * 240
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type")
    >>> cpv.tl.compare(adata, group_key="arm")
    >>> ax = cpv.pl.comparison(adata)
    >>> ax.get_yticklabels()[-1].get_text()  # the type that fell most
    'type 0'
    """
    table = get.comparison(adata, level=level, key=key).rename(columns={"effect": "estimate"})
    settings = get.settings(adata, key=key)
    groups = style.distinct(table["group"])
    types = _types_by_mean(table, "estimate")
    style.check_size(len(types), style.MAX_ROWS, "types", "`groups` in `tl.compare`")

    new_figure = ax is None
    height = len(types) * max(0.17, 0.1 * len(groups))
    (ax,) = style.panels(ax, 1, 1, (4, max(1.2, height)), (style.text_width(types), 1.1))
    entries = {}
    for number, group in enumerate(groups):
        effects = table[table["group"] == group]
        positions = pd.Index(types).get_indexer(effects["cell_type"])
        markers = style.dodged_intervals(ax, positions, effects, number, len(groups), vertical=False)
        entries[f"{group} against {settings['baseline']}"] = markers
        significant = effects["significant"].to_numpy()
        for upper_end in zip(effects["upper"][significant], markers.get_ydata()[significant], strict=True):
            ax.annotate("*", upper_end, (2, -2), textcoords="offset points", va="center", color=markers.get_color())

    ax.axvline(0, color="black", linewidth=0.8)
    style.name_ticks(ax.yaxis, types)
    ax.set_ylim(len(types) - 0.4, -0.6)
    against = style.label(settings["reference_type"] or "the median type")
    caption = f"Change in log-ratio to {against}, with {100 * level:g}% intervals"
    ax.set_xlabel(f"{caption}\n* found at a false discovery rate of {100 * settings['fdr']:g}%", size=FONT)
    style.legend(ax, entries, on_figure=new_figure)
    return ax
