"""Compositions as stacked bars."""

import math

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from .. import get
from .._input import obs
from . import _style as style
from ._by_group import label_groups, read_groups
from ._colours import oklab
from ._order import natural, type_legend
from ._style import FONT

BAR_INCHES = 5.5
CHARACTER_INCHES = 0.052  # of the numbers in a bar


def composition(
    adata: AnnData,
    *,
    groupby: obs.Names = None,
    method: str | None = None,
    samples: obs.Names = None,
    groups: obs.Grouping | str | None = None,
    among: obs.Names = None,
    lineages: get.Lineages | None = None,
    level: float = 0.95,
    scope: str = "population",
    key: str = "prevalence",
    ax: Axes | None = None,
) -> Axes:
    """Draw each sample's composition as a stacked bar.

    A segment that has room gets its own percentage and interval, and :func:`prevalence` shows every interval.
    `groupby` sorts the samples by one or more columns of `obs`, and names their groups. `lineages` puts the types of a
    lineage side by side, in shades of one hue, and is given as in :func:`cellprev.report.write`. The other options are
    those of :func:`cellprev.get.prevalence`.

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
    names = natural(draws.samples) if samples is None else draws.samples.tolist()
    if groupby is not None:
        sample_groups = read_groups(adata, groupby, names, key).samples["group"]
        names = sample_groups.index.tolist()
    draws = draws.take(pd.Index(draws.samples).get_indexer(names))
    colour_key = groups if isinstance(groups, str) else get.settings(adata, key=key)["label_key"]
    legend = type_legend(adata, draws.types, colour_key, lineages, key)
    types = legend.names
    captions = [
        f"{lineage}: {name}" if lineage not in ("", name) else name
        for name, lineage in zip(types, legend.lineages, strict=True)
    ]
    style.check_size(len(names), style.MAX_ROWS, "samples", "`samples`")
    if (draws.estimates < -1e-9).any():
        raise ValueError(f"{draws.method!r} gave negative estimates, which cannot be stacked. Use `pl.prevalence`.")

    n_rows = max(len(names), min(len(types), 16))
    legend_width = math.ceil(len(types) / n_rows) * (min(style.text_width(captions), 3) + 0.3)
    label_width = style.text_width(names) + (0 if groupby is None else min(style.text_width(sample_groups), 2.3))
    (ax,) = style.panels(ax, 1, 1, (BAR_INCHES, 0.19 * n_rows), (label_width + legend_width, 0.9))
    table = draws.table(level, "equal-tailed")
    positions = np.arange(len(names))
    starts = np.zeros(len(names))
    entries = {}
    for name, caption, colour in zip(types, captions, legend.colours, strict=True):
        shares = table[table["cell_type"] == name]
        entries[caption] = style.bars(ax, positions, starts, starts + shares["estimate"].to_numpy(), colour)
        _write_shares(ax, shares, starts, colour)
        starts = starts + shares["estimate"].to_numpy()

    marks = style.sample_marks(adata, key, names, draws.method)
    style.name_ticks(ax.yaxis, names, marks)
    margin = max(0.5, (min(n_rows, 4) - len(names) + 1) / 2)  # so that a lone bar does not fill the panel
    ax.set(xlim=(0, 1), ylim=(len(names) - 1 + margin, -margin))
    style.percent(ax.xaxis)
    caption = f"Share of cells ({style.method_name(draws.method)}). Numbers: percent, with {100 * level:g}% interval"
    ax.set_xlabel(marks.explained(caption), size=FONT)
    if groupby is not None:
        label_groups(ax, sample_groups)
    style.legend(ax, entries, rows=n_rows)
    return ax


def _write_shares(ax: Axes, shares: pd.DataFrame, starts: np.ndarray, colour: str) -> None:
    """Write one type's numbers in each of its segments that is wide enough."""
    inches = min(BAR_INCHES, ax.bbox.width / ax.figure.dpi)
    ink = "white" if oklab(np.array(to_rgb(colour)))[0] < 0.62 else "black"
    for position, (row, start) in enumerate(zip(shares.itertuples(), starts, strict=True)):
        text = f"{100 * row.estimate:.0f} ({100 * row.lower:.0f}–{100 * row.upper:.0f})"
        if row.estimate * inches > CHARACTER_INCHES * (len(text) + 1):
            place = start + row.estimate / 2, position
            ax.text(*place, text, ha="center", va="center_baseline", size=FONT - 1.5, color=ink, in_layout=False)
