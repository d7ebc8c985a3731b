"""Samples by their groups."""

import json
import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from .. import get
from .._input import control, numbers_or_groups, obs, sample_donors, sample_values
from .._messages import examples, warn
from .._result import UNCORRECTED, encode_option
from . import _style as style
from ._order import natural
from ._style import FONT, Panels

MAX_GROUPS = 24
FIGURE_WIDTH = 11  # inches
SPREAD = 0.6  # of a group's points, as a share of the distance between groups


class Grouped(NamedTuple):
    """The samples that are in a group, in the order of their groups."""

    samples: pd.DataFrame  # with the columns `group`, `donor`, and `position` on the axis
    names: list[str]  # of the groups, or none for a trend


class _Marks(NamedTuple):
    """What a comparison of the same groups found."""

    table: pd.DataFrame
    shares: pd.DataFrame
    settings: dict[str, Any]


def read_groups(
    adata: AnnData, groupby: obs.Names, samples: list[str], key: str, donor_key: str | None = None
) -> Grouped:
    """Read the samples' groups as `tl.compare` does. Each column's control comes first."""
    keys = obs.as_list(groupby)
    settings = get.settings(adata, key=key)
    donor_key = donor_key or settings["donor_key"] or settings["sample_key"]
    facts = sample_values(adata, settings["sample_key"], dict.fromkeys(keys, "groupby"))
    donors = sample_donors(adata, settings["sample_key"], donor_key, tell=False)
    facts = facts.loc[samples]
    columns = [numbers_or_groups(facts[name], "groupby") for name in keys]
    is_trend = len(keys) == 1 and columns[0].dtype == float and columns[0].nunique() > 2
    if not is_trend:
        columns = [_control_first(numbers_or_groups(values, "groupby", as_groups=True)) for values in columns]
    table = pd.concat(columns, axis=1).dropna().sort_values(keys, kind="stable")
    if table.empty:
        raise ValueError(f"No sample has a value in {examples(keys)}.")
    if len(table) < len(facts):
        warn(f"The samples {examples(facts.index.difference(table.index))} have no {examples(keys)}, and are left out.")
    groups = table.apply(lambda values: ", ".join(map(obs.text, values)), axis=1)
    codes, names = pd.factorize(groups)
    positions = table[keys[0]] if is_trend else codes
    frame = pd.DataFrame({"group": groups, "donor": donors[table.index], "position": positions})
    return Grouped(frame, [] if is_trend else list(names))


def _control_first(values: pd.Series) -> pd.Series:
    names = natural(values.cat.categories)
    first = [names.pop(control(names))] if names else []
    return values.cat.reorder_categories([*first, *names])


def _read_marks(adata: AnnData, groupby: obs.Names, selection: dict[str, Any], key: str) -> _Marks | None:
    """Return the comparison in `uns[key]`, if it is of these groups and these shares."""
    if key not in adata.uns:
        return None
    settings = get.settings(adata, key=key)
    among = json.loads(settings.get("among") or "[]")
    is_same = (
        set(json.loads(settings.get("tested", "[]"))) == set(obs.as_list(groupby))
        and set(obs.folded(among)) == set(obs.folded(obs.as_list(selection["among"])))
        and all(settings[name] == encode_option(selection[name]) for name in ("key", "method", "groups"))
        and not settings["ratio"]
    )
    if not is_same:
        return None
    try:
        return _Marks(get.comparison(adata, key=key), get.group_shares(adata, key=key), settings)
    except ValueError as stale:
        warn(f"No discovery is marked. {stale}")
        return None


def draw_by_group(
    adata: AnnData,
    table: pd.DataFrame,
    cell_types: list[str],
    *,
    groupby: obs.Names,
    level: float,
    selection: dict[str, Any],
    comparison_key: str,
    ax: Panels,
) -> np.ndarray:
    """Draw a panel for each type, from one method's long `table`."""
    marks = _read_marks(adata, groupby, selection, comparison_key)
    names = style.distinct(table["sample"])
    if marks is not None and selection["samples"] is None:
        names = json.loads(marks.settings["samples"])
    grouped = read_groups(adata, groupby, names, selection["key"], marks.settings["donor_key"] if marks else None)
    style.check_size(len(cell_types), style.MAX_PANELS, "panels", "`types`")
    style.check_size(len(grouped.names), MAX_GROUPS, "groups", "`samples`")
    samples = grouped.samples.assign(x=_spread_out(grouped))
    sample_marks = style.sample_marks(adata, selection["key"], names, selection["method"])
    samples["flagged"] = samples.index.isin(sample_marks.flagged)
    samples["labelled"] = samples.index.isin(sample_marks.labelled)

    width = max(1.5, 0.55 * len(grouped.names)) + 0.5
    is_turned = style.text_width(grouped.names) - 0.2 > (width - 0.5) / max(len(grouped.names), 1)
    label_height = 0.6 * style.text_width(grouped.names) if is_turned else 0.1
    n_rows = math.ceil(len(cell_types) / max(1, FIGURE_WIDTH // width))
    n_columns = math.ceil(len(cell_types) / n_rows)
    axes = style.panels(
        ax, len(cell_types), n_columns, (width, 1.7 + label_height), (max(0.3, 4.5 - n_columns * width), 1.0)
    )
    for panel, cell_type in zip(axes, cell_types, strict=True):
        rows = samples.join(table[table["cell_type"] == cell_type].set_index("sample"))
        _draw_samples(panel, rows, is_trend=not grouped.names)
        is_starred = marks is not None and _mark(panel, marks, cell_type, grouped.names, rows["upper"].max())
        panel.set_title(style.label(cell_type, 28) + " *" * is_starred, size=FONT + 1)
        panel.set_ylim(bottom=min(0, rows["estimate"].min()))
        style.percent(panel.yaxis, 4)
        panel.set_yticks([tick for tick in panel.get_yticks() if tick <= min(1, panel.get_ylim()[1]) and tick >= 0])
        if grouped.names:
            turn: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_turned else {}
            style.name_ticks(panel.xaxis, grouped.names, **turn)
            panel.set_xlim(-0.6, len(grouped.names) - 0.4)
        else:
            panel.set_xlabel(style.label(obs.as_list(groupby)[0]), size=FONT)
    if ax is None:
        _explain(axes[-1], samples, marks, level, selection)
    return axes


def _spread_out(grouped: Grouped) -> pd.Series:
    """Set a group's samples side by side, in the order of their donors, so that the lines of pairs run parallel."""
    samples = grouped.samples
    if not grouped.names:
        return samples["position"]
    order = pd.Series(pd.factorize(samples["donor"])[0], samples.index).groupby(samples["group"])
    return samples["position"] + SPREAD * ((order.rank(method="first") - 0.5) / order.transform("size") - 0.5)


def _draw_samples(panel: Axes, rows: pd.DataFrame, *, is_trend: bool) -> None:
    paths = [
        own[["x", "estimate"]].to_numpy()
        for _, own in rows[rows["donor"].duplicated(keep=False)].groupby("donor", sort=False)
        if own["group"].nunique() > 1
    ]
    panel.add_collection(LineCollection(paths, colors="0.75", linewidths=0.6, zorder=1))
    codes = np.zeros(len(rows), int) if is_trend else rows["position"].to_numpy()
    colours = np.take(style.METHOD_COLOURS, codes, mode="wrap").tolist()
    panel.vlines(rows["x"], rows["lower"], rows["upper"], colors=colours, linewidth=0.8, alpha=0.7)
    faces = np.where(rows["flagged"], "white", colours)
    for marker, is_drawn in ("o", ~rows["labelled"].to_numpy()), ("s", rows["labelled"].to_numpy()):
        points = rows["x"][is_drawn], rows["estimate"][is_drawn]
        looks: dict[str, Any] = {
            "facecolors": faces[is_drawn],
            "edgecolors": np.array(colours)[is_drawn],
            "marker": marker,
        }
        if is_drawn.any():
            panel.scatter(*points, s=11, linewidths=0.8, zorder=3, clip_on=False, **looks)


def _mark(panel: Axes, marks: _Marks, cell_type: str, names: list[str], top: float) -> bool:
    """Draw the groups' typical shares, and a bracket over each pair that differs. Tell whether any does."""
    shares = marks.shares[(marks.shares["cell_type"] == cell_type) & marks.shares["group"].isin(names)]
    centres = pd.Index(names).get_indexer(shares["group"])
    panel.hlines(shares["share"], centres - 0.4, centres + 0.4, "black", linewidth=1.1, zorder=2)
    found = marks.table[(marks.table["cell_type"] == cell_type) & marks.table["significant"]]
    pairs = found[found["group"].isin(names) & found["baseline"].isin(names)]
    for number, row in enumerate(pairs.itertuples()):
        left, right = names.index(row.baseline), names.index(row.group)
        height = top * (1.08 + 0.16 * number)
        panel.plot([left, left, right, right], height - top * np.array([0.03, 0, 0, 0.03]), "black", linewidth=0.7)
        panel.text((left + right) / 2, height, f"q = {row.q_value:.1g}", ha="center", va="bottom", size=FONT - 1)
        panel.update_datalim([(left, height + 0.12 * top)])
    panel.autoscale_view()
    return bool(len(found))


def _explain(panel: Axes, samples: pd.DataFrame, marks: _Marks | None, level: float, selection: dict[str, Any]) -> None:
    among = selection["among"]
    share = "uncorrected share" if selection["method"] == UNCORRECTED else "share"
    whole = "cells" if among is None else style.label(" + ".join(obs.as_list(among)), 60)
    lines = [f"Each sample's {share} of {whole}, with its {100 * level:g}% interval"]
    entries = {}
    if (samples.groupby("donor", observed=True)["group"].nunique() > 1).any():
        entries["same donor"] = Line2D([], [], color="0.75", linewidth=0.8)
    if samples["flagged"].any():
        entries["flagged"] = Line2D([], [], color="0.3", marker="o", markersize=3.5, markerfacecolor="white", ls="none")
    if samples["labelled"].any():
        entries["labelled, not estimated"] = Line2D([], [], color="0.3", marker="s", markersize=3.5, ls="none")
    if marks is not None:
        if marks.shares["group"].isin(samples["group"]).any():
            entries["typical share"] = Line2D([], [], color="black", linewidth=1.1)
        lines.append(f"* differs, at a false discovery rate of {100 * marks.settings['fdr']:g}%")
        characters = int(14 * panel.figure.get_figwidth())  # type: ignore[union-attr]
        lines += [style.label(note, characters, 8) for note in style.distinct(marks.table["note"]) if note]
    panel.figure.supxlabel("\n".join(lines), size=FONT)
    if entries:
        style.legend(panel, entries, on_figure=True)


def label_groups(ax: Axes, groups: pd.Series) -> None:
    """Name the runs of equal groups among a panel's rows, and draw lines between them."""
    starts = np.flatnonzero(groups != groups.shift())
    ends = np.append(starts[1:], len(groups))
    ax.hlines(starts[1:] - 0.5, -0.02, 1, "black", linewidth=0.8, clip_on=False)
    outer = ax.secondary_yaxis("left")
    outer.set_ticks((starts + ends - 1) / 2, [style.label(name, 30) for name in groups.iloc[starts]], weight="bold")
    outer.tick_params(length=0, labelsize=FONT, pad=72 * style.text_width(groups.index))
    outer.spines["left"].set_visible(False)
