"""Compositions, and estimates with their intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from .. import get
from .._checks import choice
from .._input import obs
from . import _style as style
from ._style import FONT, Panels


def composition(
    adata: AnnData,
    *,
    method: str | None = None,
    samples: obs.Names = None,
    groups: obs.Grouping | str | None = None,
    level: float = 0.95,
    scope: str = "population",
    key: str = "prevalence",
    ax: Axes | None = None,
) -> Axes:
    """Draw each sample's composition as a stacked bar.

    The whisker at the end of a segment is the interval of the total up to there. It is drawn for up to 12 types, and
    :func:`prevalence` shows every interval. The options are those of :func:`cellprev.get.prevalence`.
    """
    found = get.draws(adata, method=method, samples=samples, groups=groups, scope=scope, key=key)
    names, types = found.samples.tolist(), found.types.tolist()
    style.limited(len(names), style.MOST_ROWS, "samples", "`samples`")
    if (found.estimates < -1e-9).any():
        raise ValueError(f"{found.method!r} gave negative estimates, which cannot be stacked. Use `pl.prevalence`.")
    rows = max(len(names), min(len(types), 16))
    extra = style.room(names) + -(-len(types) // rows) * (min(style.room(types), 3) + 0.3), 0.9
    ax = style.panels(ax, 1, 1, (4.2, 0.19 * rows), extra)[0]
    ends, places, entries = found.estimates.cumsum(1), np.arange(len(names)), {}
    colours = style.colours(
        adata, groups if isinstance(groups, str) else get.settings(adata, key=key)["label_key"], types
    )
    for name, width, end, colour in zip(types, found.estimates.T, ends.T, colours, strict=True):
        entries[name] = style.bars(ax, places, end - width, end, colour)
    if len(types) <= 12:
        totals = found._replace(estimates=ends, values=found.values.cumsum(2)).table(level, "equal-tailed")
        heights = (places[:, None] + np.linspace(-0.28, 0.28, len(types))).ravel()
        ax.hlines(heights, totals["lower"], totals["upper"], color="black", linewidth=0.7)
    flagged = style.flagged_samples(adata, key, names, found.method)
    style.name_ticks(ax.yaxis, names, flagged)
    margin = max(0.5, (min(rows, 4) - len(names) + 1) / 2)
    ax.set(xlim=(0, 1), ylim=(len(names) - 1 + margin, -margin))
    style.percent(ax.xaxis)
    whiskers = f"; whiskers: {100 * level:g}% intervals" * (len(types) <= 12)
    ax.set_xlabel(f"Share of cells ({found.method}{whiskers})" + f"\n{style.FLAG_NOTE}" * bool(flagged), size=FONT)
    style.legend(ax, entries, rows=rows)
    return ax


def prevalence(
    adata: AnnData,
    *,
    method: str | Sequence[str] | None = None,
    samples: obs.Names = None,
    types: obs.Names = None,
    truth_key: str | None = None,
    by: str | None = None,
    level: float = 0.95,
    scope: str = "population",
    groups: obs.Grouping | str | None = None,
    merged: bool = False,
    key: str = "prevalence",
    ax: Panels = None,
) -> np.ndarray:
    """Draw estimates with their intervals, methods side by side.

    Parameters
    ----------
    samples
        By default, those with unlabelled cells.
    types
        Draw only these.
    truth_key
        Column of `obs` with true labels. Their fractions are drawn for samples in which every cell has one. By
        default it is the result's `label_key`, which holds the truth for samples that were named in `query_samples`.
    by
        One panel for each `"sample"` or for each `"cell_type"`. By default it is by sample, for up to six.
    ax
        One Axes for each panel. The other options are those of :func:`cellprev.get.prevalence`.

    Returns
    -------
    An array with the Axes of each panel.
    """
    names = style.estimated_samples(adata, key, samples)
    summed: dict[str, Any] = {"groups": groups, "merged": merged, "key": key}
    table = get.prevalence(adata, level=level, scope=scope, method=method, samples=names, **summed)
    kinds, methods = list(dict.fromkeys(table["cell_type"])), list(dict.fromkeys(table["method"]))
    kinds = kinds if types is None else [kinds[i] for i in obs.located(obs.as_list(types), np.array(kinds), "types")]
    truth = get.truth(adata, label_key=truth_key, samples=names, **summed)
    by = by or ("sample" if len(names) <= 6 else "cell_type")
    choice("by", by, ("sample", "cell_type"))
    upright, flagged = by == "cell_type", style.flagged_samples(adata, key, names, methods[0])
    titles, ticks, along = (kinds, names, "sample") if upright else (names, kinds, "cell_type")
    style.limited(len(titles), style.MOST_PANELS, "panels", "`samples` or `types`")
    style.limited(len(ticks), style.MOST_ROWS, "entries in a panel", "`samples` or `types`")
    length = max(1.3, len(ticks) * max(0.15, 0.065 * len(methods) + 0.05))
    if upright:
        columns = max(1 + (len(titles) > 12), int(9 / (length + 0.5)))
        axes = style.panels(ax, len(titles), columns, (length + 0.5, 1.15), (0.4, style.room(names) + 0.8))
    else:
        columns = 3 if len(titles) <= 6 and length < 3 else 6
        axes = style.panels(
            ax, len(titles), columns, (3.2 if len(titles) == 1 else 2.1, length + 0.5), (style.room(kinds), 0.7)
        )

    entries: dict[str, Any] = {}
    for number, (one, title) in enumerate(zip(axes, titles, strict=True)):
        rows = table[(table[by] == title) & table[along].isin(ticks)]
        for order, name in enumerate(methods):
            own = rows[rows["method"] == name]
            places = pd.Index(ticks).get_indexer(own[along])
            entries[name] = style.dodged_intervals(one, places, own, order, len(methods), upright=upright)
        known = truth[(truth[by] == title) & truth[along].isin(ticks)]
        if len(known):
            places = pd.Index(ticks).get_indexer(known[along])
            (one.hlines if upright else one.vlines)(known["truth"], places - 0.45, places + 0.45, "black", linewidth=1)
            entries["truth"] = Line2D(
                [], [], color="black", linestyle="none", marker="_" if upright else "|", markersize=9
            )
        marked = not upright and title in flagged
        one.set_title(
            style.label(title, 40) + style.FLAG * marked, size=FONT + 1, color=style.FLAG_COLOUR if marked else "black"
        )
        values, categories = (one.yaxis, one.xaxis) if upright else (one.xaxis, one.yaxis)
        style.percent(values, 4)
        values.grid(color="0.9", linewidth=0.5)
        one.set_axisbelow(True)
        one.update_datalim([(0, 0)])
        one.autoscale_view()
        # An unconstrained method's interval can run far outside the simplex, and is cut off.
        (low, high), points = values.get_view_interval(), np.r_[0, 1, rows["estimate"]]
        (one.set_ylim if upright else one.set_xlim)(max(low, points.min() - 0.25), min(high, points.max() + 0.1))
        if upright:
            one.set_xlim(-0.6, len(ticks) - 0.4)
        else:
            one.set_ylim(len(ticks) - 0.4, -0.6)
        if ax is not None or (number + columns >= len(axes) if upright else number % columns == 0):
            style.name_ticks(categories, ticks, flagged if upright else (), rotation=90 * upright)
        else:
            categories.set_ticks([])
    caption = f"Share of cells, with {100 * level:g}% intervals" + f"\n{style.FLAG_NOTE}" * bool(flagged)
    if ax is None:
        axes[0].figure.supxlabel(caption, size=FONT)
    style.legend(axes[-1], dict(sorted(entries.items(), key=lambda entry: entry[0] == "truth")), on_figure=ax is None)
    return axes
