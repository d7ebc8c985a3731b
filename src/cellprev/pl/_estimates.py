"""Compositions, and estimates with their intervals."""

import math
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
from ._by_group import draw_by_group, label_groups, read_groups
from ._style import FONT, Panels

MAX_WHISKERS = 12


def composition(
    adata: AnnData,
    *,
    groupby: obs.Names = None,
    method: str | None = None,
    samples: obs.Names = None,
    groups: obs.Grouping | str | None = None,
    among: obs.Names = None,
    level: float = 0.95,
    scope: str = "population",
    key: str = "prevalence",
    ax: Axes | None = None,
) -> Axes:
    """Draw each sample's composition as a stacked bar.

    The whisker at the end of a segment is the interval of the total up to there. It is drawn for up to 12 types, and
    :func:`prevalence` shows every interval. `groupby` sorts the samples by one or more columns of `obs`, and names
    their groups. The other options are those of :func:`cellprev.get.prevalence`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 40, 20]] * 4, n_genes=200)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> ax = cpv.pl.composition(adata)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['type 0', 'type 1', 'type 2']
    """
    draws = get.draws(adata, method=method, samples=samples, groups=groups, among=among, scope=scope, key=key)
    sample_groups = pd.Series(dtype=str)
    if groupby is not None:
        sample_groups = read_groups(adata, groupby, draws.samples.tolist(), key).samples["group"]
        draws = draws.take(pd.Index(draws.samples).get_indexer(sample_groups.index))
    names = draws.samples.tolist()
    types = draws.types.tolist()
    style.check_size(len(names), style.MAX_ROWS, "samples", "`samples`")
    if (draws.estimates < -1e-9).any():
        raise ValueError(f"{draws.method!r} gave negative estimates, which cannot be stacked. Use `pl.prevalence`.")

    n_rows = max(len(names), min(len(types), 16))
    legend_width = math.ceil(len(types) / n_rows) * (min(style.text_width(types), 3) + 0.3)
    label_width = style.text_width(names) + (0 if groupby is None else min(style.text_width(sample_groups), 2.3))
    (ax,) = style.panels(ax, 1, 1, (4.2, 0.19 * n_rows), (label_width + legend_width, 0.9))
    colour_key = groups if isinstance(groups, str) else get.settings(adata, key=key)["label_key"]
    colours = style.colours(adata, colour_key, types)
    ends = draws.estimates.cumsum(axis=1)
    positions = np.arange(len(names))
    entries = {}
    for name, width, end, colour in zip(types, draws.estimates.T, ends.T, colours, strict=True):
        entries[name] = style.bars(ax, positions, end - width, end, colour)

    details = draws.method
    if len(types) <= MAX_WHISKERS:
        cumulative = draws._replace(estimates=ends, values=draws.values.cumsum(axis=2))
        totals = cumulative.table(level, "equal-tailed")
        heights = positions[:, None] + np.linspace(-0.28, 0.28, len(types))
        ax.hlines(heights.ravel(), totals["lower"], totals["upper"], color="black", linewidth=0.7)
        details += f"; whiskers: {100 * level:g}% intervals"

    flagged = style.flagged_samples(adata, key, names, draws.method)
    style.name_ticks(ax.yaxis, names, flagged)
    margin = max(0.5, (min(n_rows, 4) - len(names) + 1) / 2)  # so that a lone bar does not fill the panel
    ax.set(xlim=(0, 1), ylim=(len(names) - 1 + margin, -margin))
    style.percent(ax.xaxis)
    ax.set_xlabel(style.with_flag_note(f"Share of cells ({details})", bool(flagged)), size=FONT)
    if groupby is not None:
        label_groups(ax, sample_groups)
    style.legend(ax, entries, rows=n_rows)
    return ax


def prevalence(
    adata: AnnData,
    *,
    groupby: obs.Names = None,
    method: str | Sequence[str] | None = None,
    samples: obs.Names = None,
    types: obs.Names = None,
    truth_key: str | None = None,
    by: str | None = None,
    level: float = 0.95,
    scope: str = "population",
    groups: obs.Grouping | str | None = None,
    among: obs.Names = None,
    merged: bool = False,
    key: str = "prevalence",
    comparison_key: str = "comparison",
    ax: Panels = None,
) -> np.ndarray:
    """Draw estimates with their intervals, methods side by side or samples by group.

    Parameters
    ----------
    groupby
        One or more columns of `obs` with the samples' groups, or one with a number such as age. Each type then gets a
        panel with a point for each sample, of one method, and a donor's samples are joined.
    samples
        By default, those with unlabelled cells, or all with `groupby`.
    types
        Draw only these.
    truth_key
        Column of `obs` with true labels. Their fractions are drawn for samples in which every cell has one. By
        default it is the result's `label_key`, which holds the truth for samples that were named in `query_samples`.
    by
        One panel for each `"sample"` or for each `"cell_type"`. By default it is by sample, for up to six.
    comparison_key
        If this key of `uns` has a comparison of `groupby`, its typical shares and discoveries are marked.
    ax
        One Axes for each panel. The other options are those of :func:`cellprev.get.prevalence`.

    Returns
    -------
    An array with the Axes of each panel.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 40, 20]] * 4, n_genes=200)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> axes = cpv.pl.prevalence(adata, by="cell_type")
    >>> [ax.get_title() for ax in axes]
    ['type 0', 'type 1', 'type 2']
    """
    if truth_key is not None and (groupby is not None or among is not None):
        raise ValueError("`truth_key` cannot be drawn with `groupby` or `among`.")
    if groupby is not None:
        method = method or get.settings(adata, key=key)["methods"][0]
        if len(obs.as_list(method)) > 1 or by == "sample":
            raise ValueError("`groupby` draws one `method`, with a panel for each cell type.")
    names = style.estimated_samples(adata, key, samples) if groupby is None else samples
    selection: dict[str, Any] = {"samples": names, "groups": groups, "merged": merged, "key": key}
    table = get.prevalence(adata, level=level, scope=scope, method=method, among=among, **selection)
    methods = style.distinct(table["method"])
    cell_types = style.distinct(table["cell_type"])
    if types is not None:
        cell_types = [cell_types[i] for i in obs.located(obs.as_list(types), np.array(cell_types), "types")]
    if groupby is not None:
        selection |= {"among": among, "method": methods[0]}
        options: dict[str, Any] = {"groupby": groupby, "level": level, "comparison_key": comparison_key, "ax": ax}
        return draw_by_group(adata, table, cell_types, selection=selection, **options)
    names = style.distinct(table["sample"])
    truth = get.truth(adata, label_key=truth_key, **selection)
    if among is not None:  # the truth is of all cells
        truth = truth.iloc[:0]
    flagged = style.flagged_samples(adata, key, names, methods[0])

    by = by or ("sample" if len(names) <= 6 else "cell_type")
    choice("by", by, ("sample", "cell_type"))
    vertical = by == "cell_type"
    along = "sample" if vertical else "cell_type"
    titles = cell_types if vertical else names
    ticks = names if vertical else cell_types
    style.check_size(len(titles), style.MAX_PANELS, "panels", "`samples` or `types`")
    style.check_size(len(ticks), style.MAX_ROWS, "entries in a panel", "`samples` or `types`")
    axes, n_columns = _grid(ax, len(titles), ticks, len(methods), vertical=vertical)

    entries: dict[str, Any] = {}
    for number, (panel, title) in enumerate(zip(axes, titles, strict=True)):
        rows = table[(table[by] == title) & table[along].isin(ticks)]
        for order, name in enumerate(methods):
            estimates = rows[rows["method"] == name]
            positions = pd.Index(ticks).get_indexer(estimates[along])
            entries[name] = style.dodged_intervals(panel, positions, estimates, order, len(methods), vertical=vertical)
        known = truth[(truth[by] == title) & truth[along].isin(ticks)]
        if len(known):
            positions = pd.Index(ticks).get_indexer(known[along])
            entries["truth"] = _draw_truth(panel, positions, known["truth"], vertical=vertical)

        is_flagged = not vertical and title in flagged
        title_colour = style.FLAG_COLOUR if is_flagged else "black"
        panel.set_title(style.with_flag(style.label(title, 40), is_flagged), size=FONT + 1, color=title_colour)
        _scale(panel, rows["estimate"], len(ticks), vertical=vertical)
        # A grid of our own names its entries on the outer panels only.
        in_last_row = number + n_columns >= len(axes)
        in_first_column = number % n_columns == 0
        if vertical and (ax is not None or in_last_row):
            style.name_ticks(panel.xaxis, ticks, flagged, rotation=90)
        elif not vertical and (ax is not None or in_first_column):
            style.name_ticks(panel.yaxis, ticks)
        else:
            (panel.xaxis if vertical else panel.yaxis).set_ticks([])

    if ax is None:
        caption = f"Share of cells, with {100 * level:g}% intervals"
        axes[0].figure.supxlabel(style.with_flag_note(caption, bool(flagged)), size=FONT)
    if "truth" in entries:
        entries["truth"] = entries.pop("truth")  # last in the legend
    style.legend(axes[-1], entries, on_figure=ax is None)
    return axes


def _grid(ax: Panels, n_panels: int, ticks: list[str], n_methods: int, *, vertical: bool) -> tuple[np.ndarray, int]:
    """Return the panels, and the number of columns that they are laid out in."""
    inches_per_tick = max(0.15, 0.065 * n_methods + 0.05)
    length = max(1.3, len(ticks) * inches_per_tick)
    if vertical:
        fewest_columns = 2 if n_panels > 12 else 1
        n_columns = max(fewest_columns, int(9 / (length + 0.5)))
        size = length + 0.5, 1.15
        margins = 0.4, style.text_width(ticks) + 0.8
    else:
        n_columns = 3 if n_panels <= 6 and length < 3 else 6
        size = 3.2 if n_panels == 1 else 2.1, length + 0.5
        margins = style.text_width(ticks), 0.7
    return style.panels(ax, n_panels, n_columns, size, margins), n_columns


def _draw_truth(panel: Axes, positions: np.ndarray, truth: pd.Series, *, vertical: bool) -> Line2D:
    """Draw a line across the intervals at each true value. Return their legend entry."""
    draw_lines = panel.hlines if vertical else panel.vlines
    draw_lines(truth, positions - 0.45, positions + 0.45, "black", linewidth=1)
    return Line2D([], [], color="black", linestyle="none", marker="_" if vertical else "|", markersize=9)


def _scale(panel: Axes, estimates: pd.Series, n_ticks: int, *, vertical: bool) -> None:
    """Set a panel's limits, and its axis of percentages."""
    value_axis = panel.yaxis if vertical else panel.xaxis
    style.percent(value_axis, 4)
    value_axis.grid(color="0.9", linewidth=0.5)
    panel.set_axisbelow(True)
    panel.update_datalim([(0, 0)])
    panel.autoscale_view()
    # An unconstrained method's interval can run far outside the simplex, and is cut off.
    low, high = value_axis.get_view_interval()
    points = np.append([0, 1], estimates)
    limits = max(low, points.min() - 0.25), min(high, points.max() + 0.1)
    if vertical:
        panel.set(xlim=(-0.6, n_ticks - 0.4), ylim=limits)
    else:
        panel.set(xlim=limits, ylim=(n_ticks - 0.4, -0.6))
