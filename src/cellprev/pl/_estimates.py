"""Estimates with their intervals."""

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
from ._by_group import draw_by_group
from ._order import natural
from ._style import FONT, Panels

MAX_NAMES = 400  # in one figure, beyond which only every third row of panels repeats them
WILD = 3.0  # a method whose bounds reach this many times as far as the others' does not set the axis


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
    names: Any = style.estimated_samples(adata, key, samples) if groupby is None else samples
    selection: dict[str, Any] = {"samples": names, "groups": groups, "merged": merged, "key": key}
    table = get.prevalence(adata, level=level, scope=scope, method=method, among=among, **selection)
    methods = style.distinct(table["method"])
    cell_types = natural(table["cell_type"])
    if types is not None:
        cell_types = [cell_types[i] for i in obs.located(obs.as_list(types), np.array(cell_types), "types")]
    if groupby is not None:
        selection |= {"among": among, "method": methods[0]}
        options: dict[str, Any] = {"groupby": groupby, "level": level, "comparison_key": comparison_key, "ax": ax}
        return draw_by_group(adata, table, cell_types, selection=selection, **options)
    truth = get.truth(adata, label_key=truth_key, **selection)
    if among is not None:  # the truth is of all cells
        truth = truth.iloc[:0]
    marks = style.sample_marks(adata, key, names, methods[0])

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
    is_cut = False
    for number, (panel, title) in enumerate(zip(axes, titles, strict=True)):
        rows = table[(table[by] == title) & table[along].isin(ticks)]
        for order, name in enumerate(methods):
            estimates = rows[rows["method"] == name]
            positions = pd.Index(ticks).get_indexer(estimates[along])
            entries[style.method_name(name)] = style.dodged_intervals(
                panel, positions, estimates, order, len(methods), vertical=vertical
            )
        known = truth[(truth[by] == title) & truth[along].isin(ticks)]
        if len(known):
            positions = pd.Index(ticks).get_indexer(known[along])
            entries["truth"] = _draw_truth(panel, positions, known["truth"], vertical=vertical)

        title_marks = style.NO_MARKS if vertical else marks
        panel.set_title(title_marks.marked(title, 40), size=FONT + 1, color=title_marks.colour(title))
        _scale(panel, rows, known["truth"], len(ticks), vertical=vertical)
        is_cut |= _point_off_scale(panel, vertical=vertical)
        if vertical:
            is_last = number + n_columns >= len(axes)
            is_named = ax is not None or is_last or (number // n_columns + 1) % _naming_step(len(axes), ticks) == 0
            style.name_ticks(panel.xaxis, ticks if is_named else [], marks, rotation=90)
        elif ax is not None or number % n_columns == 0:  # the others share its rows, which stripes carry across
            style.name_ticks(panel.yaxis, ticks)
        else:
            panel.yaxis.set_ticks([])
        if not vertical:
            for position in range(1, len(ticks), 2):
                panel.axhspan(position - 0.5, position + 0.5, color="0.96", linewidth=0, zorder=0)

    if ax is None:
        caption = f"Share of cells, with {100 * level:g}% intervals" + ". Arrows: beyond the axis" * is_cut
        axes[0].figure.supxlabel(marks.explained(caption), size=FONT)
    if "truth" in entries:
        entries["truth"] = entries.pop("truth")  # last in the legend
    style.legend(axes[-1], entries, on_figure=ax is None)
    return axes


def _naming_step(n_panels: int, ticks: list[str]) -> int:
    return 1 if n_panels * len(ticks) <= MAX_NAMES else 3


def _grid(ax: Panels, n_panels: int, ticks: list[str], n_methods: int, *, vertical: bool) -> tuple[np.ndarray, int]:
    """Return the panels, and the number of columns that they are laid out in."""
    inches_per_tick = max(0.15, 0.065 * n_methods + 0.05)
    length = max(1.3, len(ticks) * inches_per_tick)
    if vertical:
        fewest_columns = 2 if n_panels > 12 else 1
        n_columns = max(fewest_columns, int(9 / (length + 0.5)))
        width, height = (max(length, 3.0), 2.3) if n_panels <= 2 else (length, 1.15)
        size = width + 0.5, height + style.text_width(ticks) / _naming_step(n_panels, ticks)
        margins = 0.4, 0.8 + style.text_width(ticks) * (_naming_step(n_panels, ticks) > 1)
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


def _limits(rows: pd.DataFrame, truth: pd.Series) -> tuple[float, float]:
    """Return a range that holds the truth, and all of the first method and of any other that is not wild."""
    by_method = rows.groupby("method", sort=False)
    reach = by_method["upper"].max().clip(0, 1).fillna(0)
    typical = max(reach.iloc[0], reach.quantile(0.5, interpolation="lower"), truth.max() if len(truth) else 0)
    top = max(typical, reach[reach <= WILD * typical].max(), 0.005)
    bottom = np.clip(rows[["lower", "estimate"]].min().min(), -top / 4, 0)
    return bottom - 0.03 * top, 1.05 * top


def _scale(panel: Axes, rows: pd.DataFrame, truth: pd.Series, n_ticks: int, *, vertical: bool) -> None:
    """Set a panel's limits, and its axis of percentages."""
    value_axis = panel.yaxis if vertical else panel.xaxis
    style.percent(value_axis, 4)
    value_axis.grid(color="0.9", linewidth=0.5)
    panel.set_axisbelow(True)
    limits = _limits(rows, truth) if len(rows) else (0, 1)
    if vertical:
        panel.set(xlim=(-0.6, n_ticks - 0.4), ylim=limits)
    else:
        panel.set(xlim=limits, ylim=(n_ticks - 0.4, -0.6))


def _point_off_scale(panel: Axes, *, vertical: bool) -> bool:
    """Put an arrow at the edge for each estimate that lies beyond it. Tell whether there is any."""
    limits = panel.get_ylim() if vertical else panel.get_xlim()
    is_cut = False
    for line in list(panel.lines):
        positions, values = np.asarray(line.get_xydata()).T[:: 1 if vertical else -1]
        for edge, is_beyond, arrow in zip(
            limits, (values < limits[0], values > limits[1]), "v^" if vertical else "<>", strict=True
        ):
            if is_beyond.any():
                points = positions[is_beyond], np.full(is_beyond.sum(), edge)
                panel.plot(
                    *points[:: 1 if vertical else -1], arrow, color=line.get_color(), markersize=4, clip_on=False
                )
                is_cut = True
    return is_cut
