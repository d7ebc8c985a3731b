"""The effects of a comparison."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from .. import get
from . import _style as style
from ._style import FONT

WIDTH = 4.2
NOTE_CHARACTERS = 72
MAX_LOG_FOLD = 12.0  # an interval that runs further is cut off
MAX_EFFECTS = 600


def comparison(adata: AnnData, *, level: float = 0.95, key: str = "comparison", ax: Axes | None = None) -> Axes:
    """Draw each type's change between groups, with its interval, and its typical shares beside it.

    Discoveries are starred. The axis is in natural logs, and labelled with the fold changes.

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
    contrasts = table.groupby(["group", "baseline"], sort=False)
    types = style.types_by_mean(table, "estimate")
    style.check_size(len(types), style.MAX_ROWS, "types", "`groups` in `tl.compare`")
    style.check_size(len(table), MAX_EFFECTS, "effects", "`groups` or `pairs` in `tl.compare`")
    caption = _caption(table, get.settings(adata, key=key), level)

    new_figure = ax is None
    height = max(1.0, len(types) * max(0.18, 0.165 * len(contrasts)))
    margins = style.text_width(types) + 1.1, 0.6 + 0.14 * (len(caption) + len(contrasts))
    (ax,) = style.panels(ax, 1, 1, (WIDTH, height), margins)
    entries = {}
    for number, ((group, baseline), effects) in enumerate(contrasts):
        positions = pd.Index(types).get_indexer(effects["cell_type"])
        markers = style.dodged_intervals(ax, positions, effects, number, len(contrasts), vertical=False)
        entries[f"{group} against {baseline}" if baseline else group] = markers  # a trend has no baseline
        for row, place in zip(effects.itertuples(), markers.get_ydata(), strict=True):
            _annotate(ax, row, place, markers.get_color())
    if table["share"].notna().any():
        ax.annotate("Typical share", (1, 1), (6, 2), xycoords="axes fraction", textcoords="offset points", size=FONT)

    ax.axvline(0, color="black", linewidth=0.8)
    style.name_ticks(ax.yaxis, types)
    ax.set_ylim(len(types) - 0.4, -0.6)
    _label_folds(ax)
    ax.set_xlabel("\n".join(caption).replace("$", r"\$"), size=FONT)
    style.legend(ax, entries, on_figure=new_figure, width=80, offset=1.3)
    return ax


def _annotate(ax: Axes, row: Any, place: float, colour: str) -> None:
    """Star a discovery, and write its two shares to the right of the panel."""
    text: dict[str, Any] = {"textcoords": "offset points", "va": "center", "color": colour}
    if row.significant:
        ax.annotate("*", (min(row.upper, 0.95 * MAX_LOG_FOLD), place), (2, -2), **text)
    if np.isfinite(row.share):
        shares = f"{_percent(row.baseline_share)} → {_percent(row.share)}"
        ax.annotate(shares, (1, place), (6, 0), xycoords=ax.get_yaxis_transform(), size=FONT - 1, **text)


def _percent(share: float) -> str:
    if 0.1 <= share <= 0.99:
        return f"{share:.0%}"
    return f"{share:.1%}" if share >= 0.001 else f"{share:.2%}"


def _caption(table: pd.DataFrame, settings: dict[str, Any], level: float) -> list[str]:
    against = get.yardstick_name(settings, table["cell_type"].nunique())
    parts = [
        f"Fold change{f' of the ratio to {against}' if against else ''}, with {100 * level:g}% intervals",
        f"* found at a false discovery rate of {100 * settings['fdr']:g}%",
        *style.distinct(table["note"]),
    ]
    return [line for part in parts for line in textwrap.wrap(part, NOTE_CHARACTERS)]


def _label_folds(ax: Axes) -> None:
    """Put ticks at powers of two, or at round factors where the changes are small."""
    low, high = ax.set_xlim(*np.clip(ax.get_xlim(), -MAX_LOG_FOLD, MAX_LOG_FOLD))
    if high - low > 2:
        ticks = np.log(2) * MaxNLocator(7, integer=True).tick_values(low / np.log(2), high / np.log(2))
    else:
        folds = np.array(MaxNLocator(6).tick_values(np.exp(low), np.exp(high)))
        ticks = np.log(folds[folds > 0])
    ax.set_xticks(ticks[(low <= ticks) & (ticks <= high)])
    ax.xaxis.set_major_formatter(
        FuncFormatter(lambda value, _: f"1/{np.exp(-value):.6g}" if value < -1.3 else f"{np.exp(value):.6g}")
    )
