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
    n_types = settings["n_types"]
    n_outputs = settings.get("n_outputs", n_types)
    truth = np.full(n_types, (1 - settings["prevalence"]) / (n_types - 1))
    truth[0] = settings["prevalence"]
    data = simulate_black_box(
        diagonal_rates(n_types, n_outputs, settings["quality"]),
        reference=np.full(n_types, 1 / n_types),
        prevalence=truth,
        n_labelled=settings["n_labelled"],
        n_unlabelled=settings["n_unlabelled"],
        query_rates=diagonal_rates(n_types, n_outputs, settings.get("query_quality", settings["quality"])),
        n_repeats=n_repeats,
        rng=rng,
    )
    tables = []
    for method in METHODS:
        if method == "cc" and n_outputs != n_types:
            continue
        if method == "bayes":
            posterior = core.posterior(data.confusion, data.counts, rng=rng)
            estimates = posterior.mean
            r_hat = posterior.r_hat.max(axis=1)
        else:
            repeats = zip(data.confusion, data.counts, strict=True)
            fits = [core.estimate(*repeat, method=method, allow_singular=True) for repeat in repeats]
            estimates = np.concatenate([fit.prevalence for fit in fits])
            r_hat = np.full(n_repeats, np.nan)
        residuals = estimates - truth
        errors = {"mae": np.abs(residuals).mean(axis=1), "rmse": np.sqrt((residuals**2).mean(axis=1))}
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
    by_name = {}
    for measure in "mae", "rmse":
        figure, axes = grid(2, 3, "")
        entries = {}
        for ax, (sweep, title) in zip(axes.flat, SWEEPS.items(), strict=True):
            for method, rows in table[table["sweep"] == sweep].groupby("method"):
                errors = rows.groupby("value")[measure]
                lower, median, upper = (errors.quantile(q) for q in (0.25, 0.5, 0.75))
                style = method_style(METHODS.index(method))
                (entries[TITLES[method]],) = ax.plot(median, markersize=3, linewidth=1, **style)
                ax.fill_between(median.index, lower, upper, color=style["color"], alpha=0.12, linewidth=0)
            ax.set(
                xlabel=title,
                ylabel=measure.upper(),
                xscale="log" if sweep == "n_unlabelled" else "linear",
                ylim=(0, None),
            )
        legend(axes[0, 0], entries, on_figure=True)
        figure.supxlabel(f"Simulated. Median and quartiles of {table['repeat'].nunique()} repeats", size=FONT)
        by_name[measure] = figure
    return by_name
