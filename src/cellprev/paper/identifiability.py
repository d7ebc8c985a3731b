"""A black box that hardly tells two types apart: the posterior beside the bootstrap (section 4.1, appendix E.1)."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .. import core
from ..datasets import simulate_black_box
from ..pl import FONT, METHOD_COLOURS
from ._shared import TITLES, grid

RATES = [[0.96, 0.02, 0.02], [0.02, 0.50, 0.48], [0.02, 0.48, 0.50]]
PREVALENCE = np.array([0.5, 0.35, 0.15])
METHODS = ["bayes", "rir", "uir", "bbs"]


def run(*, size: int, n_repeats: int, n_draws: int, seed: int) -> pd.DataFrame:
    """Return `n_draws` draws of each method for each simulated data set of `size` labelled and unlabelled cells."""
    rng = np.random.default_rng([seed, size])
    data = simulate_black_box(
        RATES,
        reference=np.full(3, 1 / 3),
        prevalence=PREVALENCE,
        n_labelled=size,
        n_unlabelled=size,
        n_repeats=n_repeats,
        rng=rng,
    )
    posterior = core.posterior(data.confusion, data.counts, rng=rng)
    tables = []
    for repeat, (confusion, counts) in enumerate(zip(data.confusion, data.counts, strict=True)):
        for method in METHODS:
            if method == "bayes":
                draws = rng.choice(posterior.draws[repeat].reshape(-1, 3), n_draws, replace=False)
                r_hat = posterior.r_hat[repeat].max()
            else:
                draws = core.bootstrap(confusion, counts, method=method, n_draws=n_draws, rng=rng)[0]
                r_hat = np.nan
            draw, label = np.indices(draws.shape).reshape(2, -1)
            keys = {"size": size, "repeat": repeat, "method": method, "draw": draw, "class": label + 1}
            values = {"prevalence": draws.ravel(), "truth": PREVALENCE[label], "r_hat": r_hat}
            tables.append(pd.DataFrame(keys | values))
    return pd.concat(tables).dropna(subset="prevalence")


def figures(table: pd.DataFrame) -> dict[str, Figure]:
    """Draw one figure for each size, with a row for each data set."""
    by_name = {}
    for size, rows in table.groupby("size"):
        figure, axes = grid(
            rows["repeat"].nunique(),
            len(METHODS),
            f"Simulated, N = N′ = {size:,}. Black: the truth",
            sharex=True,
            sharey=True,
        )
        for (repeat, method), draws in rows.groupby(["repeat", "method"]):
            ax = axes[repeat, METHODS.index(method)]
            wide = draws.pivot(index="class", columns="draw", values="prevalence")
            ax.plot(wide, color=METHOD_COLOURS[METHODS.index(method)], alpha=0.15, linewidth=0.7)
            ax.plot([1, 2, 3], PREVALENCE, "k.-", linewidth=1)
            ax.axhline(0, color="0.6", linewidth=0.5)
            ax.set(xticks=[1, 2, 3], ylim=(-0.5, 1))
        for ax, method in zip(axes[0], METHODS, strict=True):
            title = TITLES[method] if method == "bayes" else f"{TITLES[method]} (bootstrap)"
            ax.set_title(title, size=FONT + 1)
        figure.supxlabel("Class", size=FONT)
        figure.supylabel("Prevalence", size=FONT)
        by_name[f"size_{size}"] = figure
    return by_name
