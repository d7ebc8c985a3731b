"""One sample's draws."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter1d

from .. import get
from . import _style as style
from ._style import FONT, Panels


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
    """
    sample = style.estimated_samples(adata, key, sample)[0]
    methods = get.flags(adata, method=method, samples=sample, key=key)["method"]
    found = [get.draws(adata, method=name, samples=sample, scope=scope, merged=merged, key=key) for name in methods]
    types = list(dict.fromkeys(str(name) for draws in found for name in draws.types))
    style.limited(len(types), style.MOST_ROWS, "types", "`merged`")
    own_figure, entries = ax is None, {}
    ax = style.panels(ax, 1, 1, (4.5, max(1.5, 0.2 * len(types) + 0.6)), (style.room(types), 1.0))[0]
    for number, draws in enumerate(found):
        colour = style.method_style(number)["color"]
        for name, values in zip(draws.types, draws.values[0].T, strict=True):
            if not len(values := values[np.isfinite(values)]):
                continue
            low, high = np.quantile(values, [0.002, 0.998])
            counts, edges = np.histogram(values, 48, (low, high + 1e-6))
            density, base = gaussian_filter1d(counts.astype(float), 2.5), types.index(name)
            top = base - 0.85 * density / density.max()
            entries[draws.method] = ax.fill_between(
                (edges[1:] + edges[:-1]) / 2, base, top, facecolor=(colour, 0.35), edgecolor=colour, linewidth=0.7
            )
    truth = get.truth(adata, label_key=truth_key, samples=sample, merged=merged, key=key)
    if len(truth := truth[truth["cell_type"].isin(types)]):
        places = pd.Index(types).get_indexer(truth["cell_type"])
        entries["truth"] = ax.vlines(truth["truth"], places - 0.85, places, "black", linewidth=1)
    flagged = bool(style.flagged_samples(adata, key, sample, found[0].method))
    style.name_ticks(ax.yaxis, types)
    style.percent(ax.xaxis)
    ax.set_ylim(len(types) - 0.7, -1)
    ax.yaxis.grid(color="0.9", linewidth=0.5)
    ax.set_axisbelow(True)
    ax.set_title(style.label(sample) + style.FLAG * flagged, size=FONT + 1)
    ax.set_xlabel("Share of cells" + f"\n{style.FLAG_NOTE}" * flagged, size=FONT)
    style.legend(ax, entries, on_figure=own_figure)
    return ax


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
    """
    sample = style.estimated_samples(adata, key, sample)[0]
    pairs = get.tradeoffs(adata, method=method, samples=sample, key=key).head(n_pairs)
    if pairs.empty:
        raise ValueError("There is no pair of types to draw.")
    draws = get.draws(adata, method=method, samples=sample, scope="cells", key=key)
    values, axes = (
        pd.DataFrame(draws.values[0], columns=draws.types),
        style.panels(ax, len(pairs), 3, (2.6, 2.5), (0, 0.3)),
    )
    for one, pair in zip(axes, pairs.itertuples(), strict=True):
        one.scatter(values[pair.first], values[pair.second], 5, style.METHOD_COLOURS[0], alpha=0.25, linewidths=0)
        middle = values[pair.first].mean()
        one.axline((middle, pair.estimate - middle), slope=-1, color="0.3", linestyle="--", linewidth=0.8)
        verdict = "Cannot be told apart\n" * pair.confounded
        one.set_title(f"{verdict}Sum {pair.estimate:.1%} ({pair.lower:.1%} to {pair.upper:.1%})", size=FONT)
        for axis, name in (one.xaxis, pair.first), (one.yaxis, pair.second):
            axis.set_label_text(style.label(name, 40), size=FONT)
            style.percent(axis, 4)
    if ax is None:
        axes[0].figure.suptitle(f"{style.label(sample)} ({draws.method})", size=FONT + 1)
    return axes
