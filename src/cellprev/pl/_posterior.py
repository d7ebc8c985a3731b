"""One sample's draws."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from scipy.ndimage import gaussian_filter1d

from .. import get
from . import _style as style
from ._order import natural
from ._style import FONT, Panels

RIDGE_HEIGHT = 0.85  # as a share of the distance between rows


def posterior(
    adata: AnnData,
    *,
    sample: str | None = None,
    method: str | Sequence[str] | None = None,
    scope: str = "population",
    truth_key: str | None = None,
    merged: bool = False,
    key: str = "prevalence",
    ax: Axes | None = None,
) -> Axes:
    """Draw the density of each type's draws in one sample, by default the first that has unlabelled cells.

    Each density is scaled to the same height. The options are those of :func:`prevalence`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 40, 20]] * 4, n_genes=200)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> ax = cpv.pl.posterior(adata, sample="sample 3")
    >>> [text.get_text() for text in ax.get_yticklabels()]
    ['type 0', 'type 1', 'type 2']
    """
    sample = style.estimated_samples(adata, key, sample)[0]
    methods = get.flags(adata, method=method, samples=sample, key=key)["method"]
    results = [get.draws(adata, method=name, samples=sample, scope=scope, merged=merged, key=key) for name in methods]
    types = natural(name for draws in results for name in draws.types)
    style.check_size(len(types), style.MAX_ROWS, "types", "`merged`")

    new_figure = ax is None
    height = max(1.5, 0.2 * len(types) + 0.6)
    (ax,) = style.panels(ax, 1, 1, (4.5, height), (style.text_width(types), 1.0))
    entries: dict[str, Any] = {}
    for number, draws in enumerate(results):
        colour = style.method_style(number)["color"]
        for name, values in zip(draws.types, draws.values[0].T, strict=True):
            finite = values[np.isfinite(values)]
            if len(finite):
                entries[style.method_name(draws.method)] = _draw_density(ax, finite, types.index(name), colour)
    truth = get.truth(adata, label_key=truth_key, samples=sample, merged=merged, key=key)
    truth = truth[truth["cell_type"].isin(types)]
    if len(truth):
        rows = pd.Index(types).get_indexer(truth["cell_type"])
        entries["truth"] = ax.vlines(truth["truth"], rows - RIDGE_HEIGHT, rows, "black", linewidth=1)

    marks = style.sample_marks(adata, key, sample, results[0].method)
    style.name_ticks(ax.yaxis, types)
    style.percent(ax.xaxis)
    ax.set_ylim(len(types) - 0.7, -1)
    ax.yaxis.grid(color="0.9", linewidth=0.5)
    ax.set_axisbelow(True)
    ax.set_title(marks.marked(sample), size=FONT + 1)
    ax.set_xlabel(marks.explained("Share of cells"), size=FONT)
    style.legend(ax, entries, on_figure=new_figure)
    return ax


def _draw_density(ax: Axes, values: np.ndarray, row: int, colour: str) -> PolyCollection:
    """Draw a smoothed histogram that stands on `row`. The axis points down."""
    low, high = np.quantile(values, [0.002, 0.998])
    counts, edges = np.histogram(values, bins=48, range=(low, high + 1e-6))
    centres = (edges[1:] + edges[:-1]) / 2
    density = gaussian_filter1d(counts.astype(float), sigma=2.5)
    top = row - RIDGE_HEIGHT * density / density.max()
    return ax.fill_between(centres, row, top, facecolor=(colour, 0.35), edgecolor=colour, linewidth=0.7)


def tradeoffs(
    adata: AnnData,
    *,
    sample: str | None = None,
    method: str | None = None,
    n_pairs: int = 3,
    key: str = "prevalence",
    ax: Panels = None,
) -> np.ndarray:
    """Draw the joint draws of the pairs of types that trade off most in one sample, with their sum's 95% interval.

    A cloud along the dashed line is a pair whose sum is known better than its parts.

    Returns
    -------
    An array with the Axes of each pair.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 40, 20]] * 4, n_genes=200)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> len(cpv.pl.tradeoffs(adata, sample="sample 3", n_pairs=1))
    1
    """
    sample = style.estimated_samples(adata, key, sample)[0]
    pairs = get.tradeoffs(adata, method=method, samples=sample, key=key).head(n_pairs)
    if pairs.empty:
        raise ValueError("There is no pair of types to draw.")
    draws = get.draws(adata, method=method, samples=sample, scope="cells", key=key)
    values = pd.DataFrame(draws.values[0], columns=draws.types)
    axes = style.panels(ax, len(pairs), 3, (2.6, 2.5), (0, 0.3))
    for panel, pair in zip(axes, pairs.itertuples(), strict=True):
        panel.scatter(values[pair.first], values[pair.second], 5, style.METHOD_COLOURS[0], alpha=0.25, linewidths=0)
        middle = values[pair.first].mean()
        panel.axline((middle, pair.estimate - middle), slope=-1, color="0.3", linestyle="--", linewidth=0.8)
        title = f"Sum {pair.estimate:.1%} ({pair.lower:.1%} to {pair.upper:.1%})"
        if pair.confounded:
            title = f"Cannot be told apart\n{title}"
        panel.set_title(title, size=FONT)
        for axis, name in (panel.xaxis, pair.first), (panel.yaxis, pair.second):
            axis.set_label_text(style.label(name, 40), size=FONT)
            style.percent(axis, 4)
    if ax is None:
        axes[0].figure.suptitle(f"{style.label(sample)} ({style.method_name(draws.method)})", size=FONT + 1)
    return axes
