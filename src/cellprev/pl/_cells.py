"""The cells and how they were classified."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from .. import get
from .._input import obs, outputs
from ..core import rates
from . import _style as style
from ._style import FONT, Panels

MOST_POINTS = 50_000


def confusion(adata: AnnData, *, key: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the share of each type's labelled cells that got each output. See :func:`cellprev.get.confusion`."""
    counts = get.confusion(adata, key=key)
    style.limited(max(counts.shape), style.MOST_ROWS, "types", "a coarser `label_key`")
    shares, side = rates(counts.to_numpy(float)), float(np.clip(3.2 / max(counts.shape), 0.16, 0.5))
    rows = [f"{name} ({total:,})" for name, total in counts.sum(axis=1).items()]
    extra = style.room(rows) + 1.3, style.room(counts.columns) + 0.4
    ax = style.panels(ax, 1, 1, (side * counts.shape[1], max(1.2, side * len(rows))), extra)[0]
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if max(counts.shape) <= 25:
        for row, column in np.argwhere(shares >= 0.005):
            share, size = shares[row, column], FONT if side > 0.25 else FONT - 3
            ax.text(
                column, row, f"{100 * share:.0f}", ha="center", va="center", size=size, c="w" if share > 0.55 else "k"
            )
    style.name_ticks(ax.xaxis, counts.columns, rotation=90)
    style.name_ticks(ax.yaxis, rows)
    ax.spines[:].set_visible(True)
    ax.set_xlabel("Classifier's output", size=FONT)
    ax.set_ylabel("True type (labelled cells)", size=FONT)
    bar = ax.figure.colorbar(image, ax=ax, shrink=min(1, 20 / len(rows)))
    bar.set_label("Share of the type's cells", size=FONT)
    bar.ax.tick_params(labelsize=FONT)
    style.percent(bar.ax.yaxis)
    return ax


def pca(
    adata: AnnData,
    *,
    color: str | Sequence[str] | None = None,
    components: tuple[int, int] = (1, 2),
    basis: str = "X_pca",
    ax: Panels = None,
) -> np.ndarray:
    """Draw the cells on two principal components, from :func:`cellprev.pp.pca` or scanpy's.

    Parameters
    ----------
    color
        Columns of `obs`, one for each panel. By default, the sample and the label of :func:`cellprev.tl.prevalence`.
    components
        Counted from one.
    basis
        Key of `obsm`.

    Returns
    -------
    An array with the Axes of each panel.
    """
    if basis not in adata.obsm:
        raise ValueError(f"`obsm` has no {basis!r}. Run `cellprev.pp.pca` first.")
    points = outputs.embedding(adata, basis)
    if len(components) != 2 or not 1 <= min(components) <= max(components) <= points.shape[1]:
        raise ValueError(f"`components` must be two numbers from 1 to {points.shape[1]}, got {components!r}.")
    if color is None:
        color = [key for key in map(get.settings(adata).get, ("sample_key", "label_key")) if key is not None]
    columns = {key: obs.labels(adata, key, [], "color") for key in obs.as_list(color)}
    style.limited(max(len(column.names) for column in columns.values()), style.MOST_PANELS, "colours", "`color`")
    legends = sum(-(-(len(c.names) + 1) // 18) * (style.room([*c.names, "no label"]) + 0.3) for c in columns.values())
    axes = style.panels(ax, len(columns), len(columns), (3.3, 3.4), (legends, 0.3))
    shown = np.random.default_rng(0).permutation(adata.n_obs)[:MOST_POINTS]  # so that no group hides the others
    x, y = points[:, np.array(components) - 1].T
    for one, (key, column) in zip(axes, columns.items(), strict=True):
        palette = to_rgba_array([*style.colours(adata, key, column.names.tolist()), "0.85"])
        size = float(np.clip(15_000 / len(shown), 1, 12))
        order = shown[np.argsort(column.codes[shown] >= 0, kind="stable")]  # unlabelled cells lie beneath
        one.scatter(x[order], y[order], size, palette[column.codes[order]], linewidths=0, rasterized=True)
        names = column.names.tolist() + ["no label"] * bool((column.codes < 0).any())
        dots = [Line2D([], [], color=colour, marker="o", markersize=5, linestyle="none") for colour in palette]
        style.legend(one, dict(zip(names, dots, strict=False)), rows=18)
        one.set_title(style.label(key), size=FONT + 1)
        one.set_xlabel(f"PC {components[0]}", size=FONT)
        one.set_ylabel(f"PC {components[1]}", size=FONT)
        one.set(xticks=[], yticks=[])
    return axes
