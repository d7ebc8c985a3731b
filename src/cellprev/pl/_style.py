"""What the figures share: panels, colours and labels."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from .. import get
from .._input import obs
from .._result import UNCORRECTED
from ._order import natural

Panels = Axes | Sequence[Axes] | np.ndarray | None

FONT = 8
MAX_PANELS = 120
MAX_ROWS = 250
FLAG = " †"
FLAG_COLOUR = "#b2182b"
LABELLED = " ●"
METHOD_NAMES = {
    "hierarchical": "cellprev",
    "bayes": "the paper's model",
    "cc": "counting (CC)",
    "pcc": "mean probability (PCC)",
    "gibbs": "Gibbs",
    "rir_soft": "soft RIR",
    UNCORRECTED: UNCORRECTED,
}
# Okabe and Ito's colours, which stay distinct with every common colour blindness.
METHOD_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#666666"]
MARKERS = "osDPXh"  # no triangle, which is an arrow


class TooLargeError(ValueError):
    """A figure would hold too much to be read."""


def label(name: object, width: int = 200, lines: int = 3) -> str:
    """Keep a name as text, which Matplotlib would read as mathematics between dollar signs."""
    return textwrap.fill(str(name), width, max_lines=lines, placeholder="…").replace("$", r"\$")


def method_name(method: str) -> str:
    """Return what figures and the report call a method."""
    return METHOD_NAMES.get(method, method.upper())


class Marks(NamedTuple):
    """The samples whose names get a mark."""

    flagged: frozenset[str] = frozenset()
    labelled: frozenset[str] = frozenset()  # in full, so that they are counted and not estimated

    def marked(self, name: str, width: int = 200) -> str:
        return label(name, width) + FLAG * (name in self.flagged) + LABELLED * (name in self.labelled)

    def colour(self, name: str) -> str:
        return FLAG_COLOUR if name in self.flagged else "black"

    def explained(self, caption: str) -> str:
        """Add a line to a caption for the marks that are in use."""
        notes = [f"{FLAG} flagged"] * bool(self.flagged) + [f"{LABELLED} labelled, not estimated"] * bool(self.labelled)
        return f"{caption}\n{'   '.join(notes).strip()}" if notes else caption


NO_MARKS = Marks()


def text_width(names: Iterable[object]) -> float:
    """Return the inches that the longest name needs."""
    longest = max((len(str(name)) for name in names), default=0)
    return 0.068 * min(200, longest) + 0.25


def distinct(names: Iterable[str]) -> list[str]:
    """Return each name once, in the order of first appearance."""
    return list(dict.fromkeys(names))


def types_by_mean(table: pd.DataFrame, column: str) -> list[str]:
    """Return the cell types, from the highest mean of `column` to the lowest."""
    return list(table.groupby("cell_type")[column].mean().sort_values(ascending=False).index)


def check_size(count: int, most: int, what: str, option: str) -> None:
    """Refuse to draw more than `most` of `what`, and name the option that chooses fewer."""
    if count > most:
        raise TooLargeError(f"A figure holds at most {most} {what}, not {count:,}. Choose some with {option}.")


def panels(
    ax: Panels, count: int, columns: int, size: tuple[float, float], extra: tuple[float, float], **options: Any
) -> np.ndarray:
    """Return `count` axes: the given ones, or a new grid with panels of `size` inches and `extra` for labels."""
    if ax is None:
        columns = min(columns, count)
        rows = math.ceil(count / columns)
        figsize = columns * size[0] + extra[0], rows * size[1] + extra[1]
        _, grid = plt.subplots(rows, columns, figsize=figsize, squeeze=False, layout="constrained", **options)
        grid = grid.ravel()
        for spare in grid[count:]:
            spare.remove()
        axes = grid[:count]
    else:
        axes = np.ravel(np.array(ax, object))
        if len(axes) != count:
            raise ValueError(f"This figure has {count} panels, but `ax` holds {len(axes)}.")
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=FONT)
    return axes


def percent(axis: Any, ticks: int = 5) -> None:
    """Label an axis of fractions in percent."""
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(100 * value, 6) + 0:g}%"))  # + 0 turns -0 into 0


def name_ticks(axis: Any, names: Sequence[str], marks: Marks = NO_MARKS, **options: Any) -> None:
    """Label an axis with names."""
    axis.set_ticks(range(len(names)), [marks.marked(name) for name in names], **options)
    for name, text in zip(names, axis.get_ticklabels(), strict=False):
        if name in marks.flagged:
            text.set_color(FLAG_COLOUR)


def legend(
    ax: Axes, entries: dict[str, Any], *, on_figure: bool = False, rows: int = 30, width: int = 40, offset: float = 1.01
) -> None:
    """Put a legend above a whole figure, or to the right of one panel."""
    handles = list(entries.values())
    names = [label(name, width) for name in entries]
    style: dict[str, Any] = {"frameon": False, "fontsize": FONT, "handlelength": 1.4, "columnspacing": 1.2}
    if on_figure and isinstance(ax.figure, Figure):
        columns = max(1, int(ax.figure.get_figwidth() / (text_width(names) + 0.3)))
        ax.figure.legend(handles, names, loc="outside upper center", ncols=columns, **style)
    else:
        columns = math.ceil(len(names) / rows)
        ax.legend(handles, names, loc="upper left", bbox_to_anchor=(offset, 1), ncols=columns, **style)


def method_style(number: int) -> dict[str, Any]:
    """Return the colour and marker of the `number`-th series."""
    return {"color": METHOD_COLOURS[number % len(METHOD_COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def estimated_samples(adata: AnnData, key: str, samples: obs.Names) -> list[str]:
    """Return the named samples or, by default, those that have unlabelled cells."""
    table = get.flags(adata, samples=samples, key=key)
    unlabelled = table["n_labelled"] < table["n_cells"]
    if samples is None and unlabelled.any():
        table = table[unlabelled]
    return natural(table["sample"]) if samples is None else distinct(table["sample"])


def sample_marks(adata: AnnData, key: str, samples: obs.Names, method: Any) -> Marks:
    """Return those of `samples` whose estimates by `method` are flagged, and those that are labelled if not all are."""
    table = get.flags(adata, method=method, samples=samples, key=key)
    is_labelled = table["n_labelled"] == table["n_cells"]
    labelled = table["sample"][is_labelled & ~is_labelled.all()]
    return Marks(frozenset(table["sample"][table["flagged"]]), frozenset(labelled))


def dodged_intervals(
    ax: Axes, positions: np.ndarray, table: pd.DataFrame, number: int, count: int, *, vertical: bool
) -> Any:
    """Draw the estimates and intervals of one of `count` series, side by side around each position."""
    style = method_style(number)
    steps_from_centre = number - (count - 1) / 2
    positions = positions + steps_from_centre * 0.75 / max(count, 2)
    draw_lines = ax.vlines if vertical else ax.hlines
    draw_lines(positions, table["lower"], table["upper"], color=style["color"], linewidth=1.1)
    points = (positions, table["estimate"]) if vertical else (table["estimate"], positions)
    (markers,) = ax.plot(*points, linestyle="none", markersize=3, **style)
    return markers


def bars(ax: Axes, positions: np.ndarray, starts: np.ndarray, ends: np.ndarray, colour: Any) -> Patch:
    """Draw horizontal bars as one collection, which is far quicker than `barh`. Return their legend entry."""
    x = np.column_stack([starts, starts, ends, ends])
    y = positions[:, None] + [-0.41, 0.41, 0.41, -0.41]
    corners = np.stack([x, y], axis=-1)
    ax.add_collection(PolyCollection(list(corners), facecolors=[colour], edgecolors="white", linewidths=0.2))
    return Patch(color=colour)
