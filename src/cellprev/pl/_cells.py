"""The cells and how they were classified."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from .. import get
from .._input import matrix_of, obs, outputs
from .._messages import examples
from .._spelling import option
from ..core import rates
from . import _style as style
from ._colours import colours
from ._order import natural
from ._style import FONT, Panels

MAX_POINTS = 50_000
LEGEND_ROWS = 18
NO_LABEL = "no label"
NO_LABEL_COLOUR = "0.85"


def confusion(adata: AnnData, *, key: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the share of each type's labelled cells that got each output. See :func:`cellprev.get.confusion`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 40, 20]] * 4, n_genes=200)
    >>> cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", query_samples="sample 3")
    >>> cpv.pl.confusion(adata).get_xlabel()
    "Classifier's output"
    """
    counts = get.confusion(adata, key=key)
    counts = counts.loc[natural(counts.index), natural(counts.columns)]
    n_across = max(counts.shape)
    style.check_size(n_across, style.MAX_ROWS, "types", f"a coarser {option('label_key')}")
    shares = rates(counts.to_numpy(float))
    rows = [f"{name} ({total:,})" for name, total in counts.sum(axis=1).items()]

    side = float(np.clip(3.2 / n_across, 0.16, 0.5))
    size = side * counts.shape[1], max(1.2, side * len(rows))
    margins = style.text_width(rows) + 1.3, style.text_width(counts.columns) + 0.4
    (ax,) = style.panels(ax, 1, 1, size, margins)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if n_across <= 25:
        font_size = FONT if side > 0.25 else FONT - 3
        for row, column in np.argwhere(shares >= 0.005):
            share = shares[row, column]
            colour = "white" if share > 0.55 else "black"
            ax.text(column, row, f"{100 * share:.0f}", ha="center", va="center", size=font_size, color=colour)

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
    layer: str | None = None,
    ax: Panels = None,
) -> np.ndarray:
    """Draw the cells on two principal components, from :func:`cellprev.pp.pca` or scanpy's.

    Parameters
    ----------
    color
        Columns of `obs` or genes, one for each panel. Numbers and genes get a colour bar. By default,
        the sample and the label of :func:`cellprev.tl.prevalence`.
    components
        Counted from one.
    basis
        Key of `obsm`.
    layer
        Take the genes' values from this layer. By default they are those of `X`, or else of `.raw`.

    Returns
    -------
    An array with the Axes of each panel.

    Examples
    --------
    >>> import cellprev as cpv
    >>> adata = cpv.datasets.simulate_cohort([[60, 40, 20]] * 4, n_genes=200)
    >>> cpv.pp.pca(adata)
    >>> [ax.get_title() for ax in cpv.pl.pca(adata, color=["sample", "cell_type"])]
    ['sample', 'cell_type']
    """
    if basis not in adata.obsm:
        raise ValueError(f"`obsm` has no {basis!r}. Run `cellprev.pp.pca` first.")
    points = outputs.embedding(adata, basis)
    if len(components) != 2 or not 1 <= min(components) <= max(components) <= points.shape[1]:
        raise ValueError(f"`components` must be two numbers from 1 to {points.shape[1]}, got {components!r}.")
    if color is None:
        settings = get.settings(adata)
        color = [settings[name] for name in ("sample_key", "label_key") if settings.get(name) is not None]
    columns = {key: _colouring(adata, key, layer) for key in obs.as_list(color)}
    categories = [column.names for column in columns.values() if isinstance(column, obs.Coded)]
    style.check_size(max(map(len, categories), default=0), style.MAX_PANELS, "colours", "`color`")

    legends_width = sum(_legend_width([*names, NO_LABEL]) for names in categories)
    legends_width += 0.8 * (len(columns) - len(categories))
    axes = style.panels(ax, len(columns), len(columns), (3.3, 3.4), (legends_width, 0.3))
    shown = np.random.default_rng(0).permutation(adata.n_obs)[:MAX_POINTS]  # so that no group hides the others
    point_size = float(np.clip(15_000 / len(shown), 1, 12))
    x, y = points[:, np.array(components) - 1].T
    for panel, (key, column) in zip(axes, columns.items(), strict=True):
        if isinstance(column, obs.Coded):
            _draw_categories(
                panel, x[shown], y[shown], point_size, column._replace(codes=column.codes[shown]), adata, key
            )
        else:
            _draw_numbers(panel, x[shown], y[shown], point_size, column[shown])
        panel.set_title(style.label(key), size=FONT + 1)
        panel.set_xlabel(f"PC {components[0]}", size=FONT)
        panel.set_ylabel(f"PC {components[1]}", size=FONT)
        panel.set(xticks=[], yticks=[])
    return axes


def _colouring(adata: AnnData, key: str, layer: str | None) -> obs.Coded | np.ndarray:
    """Return a column of `obs` as categories or as numbers, or else a gene's values."""
    cells = obs.frame(adata.obs)
    if key in cells:
        values = cells[key]
        is_number = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
        return values.to_numpy(float, na_value=np.nan) if is_number else obs.labels(adata, key, [], "color")
    if layer is not None and layer not in adata.layers:
        raise ValueError(f"{option('layer', layer)} is not in `layers`.")
    sources = [(adata.var_names, matrix_of(adata) if layer is None else adata.layers[layer])]
    if adata.raw is not None and layer is None:
        sources.append((adata.raw.var_names, adata.raw.X))
    for genes, matrix in sources:
        if matrix is not None and key in genes:
            column = matrix[:, np.flatnonzero(genes == key).tolist()]
            column = column.compute() if hasattr(column, "compute") else column
            return np.asarray(column.sum(1), float).ravel()
    raise ValueError(
        f"{option('color', key)} is neither a gene nor a column of `obs`, which has: {examples(cells, 40)}."
    )


def _draw_categories(
    panel: Axes, x: np.ndarray, y: np.ndarray, size: float, column: obs.Coded, adata: AnnData, key: str
) -> None:
    names = natural(column.names)
    colour_of = dict(zip(names, colours(adata, key, names), strict=True))
    palette = to_rgba_array(
        [*(colour_of[name] for name in column.names), NO_LABEL_COLOUR]
    )  # the code -1 picks the last
    order = np.argsort(column.codes >= 0, kind="stable")  # unlabelled cells lie beneath
    panel.scatter(x[order], y[order], size, palette[column.codes[order]], linewidths=0, rasterized=True)
    if (column.codes < 0).any():
        colour_of[NO_LABEL] = NO_LABEL_COLOUR
    dots = {
        name: Line2D([], [], color=colour, marker="o", markersize=5, ls="none") for name, colour in colour_of.items()
    }
    style.legend(panel, dots, rows=LEGEND_ROWS)


def _draw_numbers(panel: Axes, x: np.ndarray, y: np.ndarray, size: float, values: np.ndarray) -> None:
    order = np.argsort(np.nan_to_num(values, nan=-np.inf), kind="stable")  # high values lie on top
    scale = colormaps["viridis"].with_extremes(bad=NO_LABEL_COLOUR)
    dots = panel.scatter(
        x[order], y[order], size, values[order], cmap=scale, linewidths=0, plotnonfinite=True, rasterized=True
    )
    panel.figure.colorbar(dots, ax=panel, shrink=0.6).ax.tick_params(labelsize=FONT)


def _legend_width(names: Sequence[str]) -> float:
    n_columns = math.ceil(len(names) / LEGEND_ROWS)
    return n_columns * (style.text_width(names) + 0.3)
