"""What the figures share: panels, colours and labels."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import colormaps
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from .. import get
from .._input import obs

Panels = Axes | Sequence[Axes] | np.ndarray | None

FONT = 8
MOST_PANELS, MOST_ROWS = 120, 250
FLAG, FLAG_COLOUR = " †", "#b2182b"
FLAG_NOTE = "† flagged: see get.diagnostics"
# Okabe and Ito's colours, which stay distinct with every common colour blindness.
METHOD_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#666666"]
MARKERS = "osD^vP"


class TooLargeError(ValueError):
    """A figure would hold too much to be read."""


def label(name: object, width: int = 200) -> str:
    """Keep a name as text, which Matplotlib would read as mathematics between dollar signs."""
    return textwrap.fill(str(name), width, max_lines=3, placeholder="…").replace("$", r"\$")


def room(names: Iterable[object]) -> float:
    """Return the inches that the longest name needs."""
    return 0.068 * min(200, max((len(str(name)) for name in names), default=0)) + 0.25


def limited(count: int, most: int, what: str, option: str) -> None:
    if count > most:
        raise TooLargeError(f"A figure holds at most {most} {what}, not {count:,}. Choose some with {option}.")


def panels(
    ax: Panels, count: int, columns: int, size: tuple[float, float], extra: tuple[float, float], **options: Any
) -> np.ndarray:
    """Return `count` axes: the given ones, or a new grid with panels of `size` inches and `extra` for labels."""
    if ax is None:
        columns = min(columns, count)
        rows = -(-count // columns)
        figsize = columns * size[0] + extra[0], rows * size[1] + extra[1]
        grid = plt.subplots(rows, columns, figsize=figsize, squeeze=False, layout="constrained", **options)[1].ravel()
        for spare in grid[count:]:
            spare.remove()
        axes = grid[:count]
    else:
        axes = np.ravel(np.array(ax, object))
        if len(axes) != count:
            raise ValueError(f"This figure has {count} panels, but `ax` holds {len(axes)}.")
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
        one.tick_params(labelsize=FONT)
    return axes


def percent(axis: Any, ticks: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(100 * value, 6) + 0:g}%"))


def name_ticks(axis: Any, names: Sequence[str], flagged: Iterable[str] = (), **options: Any) -> None:
    """Label an axis with names, marking the flagged ones."""
    flagged = set(flagged)
    axis.set_ticks(range(len(names)), [label(name) + FLAG * (name in flagged) for name in names], **options)
    for name, text in zip(names, axis.get_ticklabels(), strict=False):
        if name in flagged:
            text.set_color(FLAG_COLOUR)


def legend(ax: Axes, entries: dict[str, Any], *, on_figure: bool = False, rows: int = 30) -> None:
    """Put a legend above a whole figure, or to the right of one panel."""
    handles, names = list(entries.values()), [label(name, 40) for name in entries]
    style: dict[str, Any] = {"frameon": False, "fontsize": FONT, "handlelength": 1.4, "columnspacing": 1.2}
    if on_figure and isinstance(ax.figure, Figure):
        columns = max(1, int(ax.figure.get_figwidth() / (room(names) + 0.3)))
        ax.figure.legend(handles, names, loc="outside upper center", ncols=columns, **style)
    else:
        ax.legend(handles, names, loc="upper left", bbox_to_anchor=(1.01, 1), ncols=-(-len(names) // rows), **style)


def method_style(number: int) -> dict[str, Any]:
    return {"color": METHOD_COLOURS[number % len(METHOD_COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def colours(adata: AnnData, key: str | None, names: Sequence[str]) -> list[Any]:
    """Return a colour for each name, from `uns[key + "_colors"]` where that has one."""
    if len(names) <= 10:
        palette = list(colormaps["tab10"](range(10)))
    else:
        pairs = colormaps["tab20"](range(20))
        palette = [*pairs[::2], *pairs[1::2], *colormaps["tab20b"]([4 * i + j for j in (0, 2, 1, 3) for i in range(5)])]
        palette += [*colormaps["Set2"](range(8)), *colormaps["Dark2"](range(8))]
    found = [palette[number % len(palette)] for number in range(len(names))]
    saved = adata.uns.get(f"{key}_colors", ())
    if key in adata.obs and len(saved):
        places = obs.positions(names, pd.Categorical(obs.column(adata, str(key), "color")).categories[: len(saved)])
        found = [saved[place] if place >= 0 else other for place, other in zip(places, found, strict=True)]
    return found


def estimated_samples(adata: AnnData, key: str, samples: obs.Names) -> list[str]:
    """Return the named samples or, by default, those that have unlabelled cells."""
    table = get.flags(adata, samples=samples, key=key)
    unlabelled = table["n_labelled"] < table["n_cells"]
    return list(dict.fromkeys(table["sample"][unlabelled] if samples is None and unlabelled.any() else table["sample"]))


def flagged_samples(adata: AnnData, key: str, samples: obs.Names, method: Any) -> set[str]:
    table = get.flags(adata, method=method, samples=samples, key=key)
    return set(table["sample"][table["flagged"]])


def dodged_intervals(
    ax: Axes, place: np.ndarray, table: pd.DataFrame, number: int, count: int, *, upright: bool
) -> Any:
    """Draw the estimates and intervals of one of `count` series, side by side around each place."""
    place, style = place + (number - (count - 1) / 2) * 0.75 / max(count, 2), method_style(number)
    (ax.vlines if upright else ax.hlines)(place, table["lower"], table["upper"], color=style["color"], linewidth=1.1)
    points = (place, table["estimate"]) if upright else (table["estimate"], place)
    return ax.plot(*points, linestyle="none", markersize=3, **style)[0]


def bars(ax: Axes, places: np.ndarray, starts: np.ndarray, ends: np.ndarray, colour: Any) -> Patch:
    """Draw horizontal bars as one collection, which is far quicker than `barh`. Return their legend entry."""
    corners = np.stack([np.c_[starts, starts, ends, ends], places[:, None] + [-0.41, 0.41, 0.41, -0.41]], -1)
    ax.add_collection(PolyCollection(list(corners), facecolors=[colour], edgecolors="white", linewidths=0.2))
    return Patch(color=colour)
