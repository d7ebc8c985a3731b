"""Validation on held-out donors."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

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
    types = style.types_by_mean(table, "truth")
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
    name = style.method_name(method)
    return (
        name
        if method == "cc" or not np.isfinite(error_ratio)
        else f"{name}, with {error_ratio:.2f} of counting's error"
    )
