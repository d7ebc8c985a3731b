"""Point estimates from simulated black boxes, varying one setting at a time (section 4.2, appendix E.2)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .. import core
from ..datasets import simulate_black_box
from ..pl import FONT, legend, method_style
from ._shared import TITLES, diagonal_rates, grid

SWEEPS = {
    "prevalence": "Prevalence of the first class",
    "n_unlabelled": "Unlabelled sample size N′",
    "quality": "Classifier quality q",
    "n_outputs": "Classifier outputs K",
    "n_types": "Number of labels L = K",
    "query_quality": "Misspecified quality q′",
}
METHODS = ["bayes", "bbs", "rir", "uir", "cc"]


def _errors(settings: dict[str, Any], n_repeats: int, rng: np.random.Generator) -> pd.DataFrame:
    n_types, first = settings["n_types"], settings["prevalence"]
    shape, truth = (
        (n_types, settings.get("n_outputs", n_types)),
        np.r_[first, [(1 - first) / (n_types - 1)] * (n_types - 1)],
    )
    data = simulate_black_box(
        diagonal_rates(*shape, settings["quality"]),
        reference=np.full(n_types, 1 / n_types),
        prevalence=truth,
        n_labelled=settings["n_labelled"],
        n_unlabelled=settings["n_unlabelled"],
        query_rates=diagonal_rates(*shape, settings.get("query_quality", settings["quality"])),
        n_repeats=n_repeats,
        rng=rng,
    )
    posterior, tables = core.posterior(*data, rng=rng), []
    for method in METHODS[: None if shape[0] == shape[1] else -1]:
        found, r_hat = posterior.mean, posterior.r_hat.max(1)
        if method != "bayes":
            solved = [
                core.estimate(*one, method=method, allow_singular=True).prevalence[0] for one in zip(*data, strict=True)
            ]
            found, r_hat = np.array(solved), np.full(n_repeats, np.nan)
        errors = {"mae": np.abs(found - truth).mean(1), "rmse": np.sqrt(((found - truth) ** 2).mean(1))}
        tables.append(pd.DataFrame({"method": method, "repeat": np.arange(n_repeats), **errors, "r_hat": r_hat}))
    return pd.concat(tables)


def run(
    *, sweep: str, values: Sequence[float], defaults: Mapping[str, float], n_repeats: int, seed: int
) -> pd.DataFrame:
    """Return each method's errors in each repeat, with the setting `sweep` at each of `values`."""
    rng = np.random.default_rng([seed, list(SWEEPS).index(sweep)])
    return pd.concat(
        _errors({**defaults, sweep: value}, n_repeats, rng).assign(sweep=sweep, value=value) for value in values
    )


def figures(table: pd.DataFrame) -> dict[str, Figure]:
    """Draw the six sweeps, once for each measure of error."""
    found = {}
    for measure in "mae", "rmse":
        figure, axes = grid(2, 3, "")
        entries = {}
        for ax, (sweep, title) in zip(axes.flat, SWEEPS.items(), strict=True):
            for method, rows in table[table["sweep"] == sweep].groupby("method"):
                low, middle, high = rows.groupby("value")[measure].quantile([0.25, 0.5, 0.75]).unstack().items()
                style = method_style(METHODS.index(method))
                (entries[TITLES[method]],) = ax.plot(middle[1], markersize=3, linewidth=1, **style)
                ax.fill_between(low[1].index, low[1], high[1], color=style["color"], alpha=0.12, linewidth=0)
            ax.set(
                xlabel=title,
                ylabel=measure.upper(),
                xscale="log" if sweep == "n_unlabelled" else "linear",
                ylim=(0, None),
            )
        legend(axes[0, 0], entries, on_figure=True)
        figure.supxlabel(f"Simulated. Median and quartiles of {table['repeat'].nunique()} repeats", size=FONT)
        found[measure] = figure
    return found
