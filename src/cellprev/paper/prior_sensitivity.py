"""The posterior under sparse, flat and concentrated priors (appendix E.5)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .. import core
from ..datasets import simulate_black_box
from ..pl import FONT, METHOD_COLOURS, legend
from ._shared import diagonal_rates, grid

TRUTH = 0.7


def run(*, sizes: Sequence[int], alphas: Sequence[float], seed: int) -> pd.DataFrame:
    """Return draws of the first class's prevalence, for one simulated data set of each size under each prior."""
    rng = np.random.default_rng(seed)
    rates = diagonal_rates(2, 2, 0.7)
    truth = [TRUTH, 1 - TRUTH]
    data = [
        simulate_black_box(rates, reference=[0.5, 0.5], prevalence=truth, n_labelled=n, n_unlabelled=n, rng=rng)
        for n in sizes
    ]
    confusions = np.concatenate([data_set.confusion for data_set in data])
    counts = np.concatenate([data_set.counts for data_set in data])
    tables = []
    for alpha in alphas:
        posterior = core.posterior(confusions, counts, alpha=alpha, beta=alpha, rng=rng)
        for size, draws, r_hat in zip(sizes, posterior.draws, posterior.r_hat, strict=True):
            tables.append(
                pd.DataFrame({"size": size, "alpha": alpha, "prevalence": draws[..., 0].ravel(), "r_hat": r_hat.max()})
            )
    return pd.concat(tables)


def figures(table: pd.DataFrame) -> dict[str, Figure]:
    """Draw a histogram for each prior, with its mean."""
    figure, axes = grid(1, table["size"].nunique(), "")
    entries = {}
    for ax, (size, rows) in zip(axes.flat, table.groupby("size"), strict=True):
        for colour, (alpha, draws) in zip(METHOD_COLOURS, rows.groupby("alpha")["prevalence"], strict=False):
            ax.hist(draws, np.linspace(0, 1, 51), density=True, histtype="step", color=colour)
            entries[f"α = {alpha:g}"] = ax.axvline(draws.mean(), color=colour, linewidth=0.8)
        entries["truth"] = ax.axvline(TRUTH, color="black", linestyle="--", linewidth=0.8)
        ax.set_title(f"N = N′ = {size:,}", size=FONT + 1)
    legend(axes[0, 0], entries, on_figure=True)
    axes[0, 0].set_ylabel("Posterior density")
    figure.supxlabel("Prevalence of the first class (simulated). Vertical lines: posterior means", size=FONT)
    return {"posteriors": figure}
