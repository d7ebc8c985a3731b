"""A misspecified mixture model against the discrete model on bins (section 4.3, appendix E.3)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from .. import core
from .._parallel import thread_map
from ..datasets import simulate_student_mixture
from ..pl import FONT, METHOD_COLOURS, legend
from ._shared import grid

TRUTH = 0.2
DROPPED_R_HAT = 1.02
N_CHAINS = 4
MODELS = {"gaussian": "Gaussian", "student": "Student", "bins5": "Discrete (5 bins)", "bins10": "Discrete (10 bins)"}
LEVELS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])


class _Data(NamedTuple):
    """Simulated data, each `(n_repeats, size)`."""

    labelled: np.ndarray
    labels: np.ndarray
    unlabelled: np.ndarray


def _discrete(n_bins: int, data: _Data, rng: np.random.Generator) -> np.ndarray:
    def one_hot_bins(values: np.ndarray) -> np.ndarray:
        return np.eye(n_bins, dtype=bool)[core.bins(values, n_bins=n_bins, low=-4, high=4)]

    in_bin = one_hot_bins(data.labelled)
    rows = [(in_bin & (data.labels == label)[..., None]).sum(axis=1) for label in (0, 1)]
    counts = one_hot_bins(data.unlabelled).sum(axis=1)
    return core.posterior(np.stack(rows, axis=1), counts, rng=rng).draws


def _generative(model: str, data: _Data, n_warmup: int, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    import jax

    from ._mixture_models import mixture_chain

    n_repeats = len(data.labels)
    seeds = rng.integers(2**31, size=(n_repeats, N_CHAINS))
    options = {"student": model == "student", "n_warmup": n_warmup, "n_draws": n_draws}

    def run_chains(repeat: int) -> np.ndarray:
        arrays = tuple(field[repeat] for field in data)
        return np.stack([mixture_chain(jax.random.key(seed), arrays, **options) for seed in seeds[repeat]], dtype=float)

    return np.stack(list(thread_map(run_chains, list(range(n_repeats)), "Sampling")))


def run(*, model: str, size: int, n_repeats: int, n_warmup: int, n_draws: int, seed: int) -> pd.DataFrame:
    """Return the highest-density intervals of one model in each repeat. Every model gets the same simulated data.

    `n_warmup` and `n_draws` are per chain, for the Gaussian and Student models.
    """
    rng = np.random.default_rng([seed, size])
    labelled, labels = simulate_student_mixture((n_repeats, size), prevalence=0.5, rng=rng)
    unlabelled, _ = simulate_student_mixture((n_repeats, size), prevalence=TRUTH, rng=rng)
    data = _Data(labelled, labels, unlabelled)
    if model.startswith("bins"):
        draws = _discrete(int(model.removeprefix("bins")), data, rng)
    else:
        draws = _generative(model, data, n_warmup, n_draws, rng)
    r_hat = core.convergence(draws)["r_hat"].max(axis=1)
    prevalence = draws[..., 0].reshape(n_repeats, -1, 1)
    per_repeat = {
        "model": model,
        "size": size,
        "repeat": np.arange(n_repeats),
        "r_hat": r_hat,
        "kept": r_hat < DROPPED_R_HAT,
        "mean": prevalence.mean(axis=(1, 2)),
    }
    tables = []
    for level in LEVELS:
        lower, upper = (bound[:, 0] for bound in core.interval(prevalence, level=level, kind="hdi"))
        bounds = {"level": level, "lower": lower, "upper": upper, "covered": (lower <= TRUTH) & (upper >= TRUTH)}
        tables.append(pd.DataFrame(per_repeat | bounds))
    return pd.concat(tables)


def figures(table: pd.DataFrame) -> dict[str, Figure]:
    """Draw, for each size, the data's densities, the first repeat's posteriors, and the coverage of all repeats."""
    figure, axes = grid(table["size"].nunique(), 3, "")
    x = np.linspace(-3, 4, 300)
    first = stats.t.pdf(x, df=3, loc=0, scale=0.5)
    second = stats.t.pdf(x, df=4, loc=1, scale=0.5)
    entries = {}
    for (data, posterior, coverage), (size, rows) in zip(axes, table.groupby("size"), strict=True):
        data.plot(x, (first + second) / 2, "0.5", linewidth=1)
        data.plot(x, TRUTH * first + (1 - TRUTH) * second, "k", linewidth=1)
        data.legend(["labelled", "unlabelled"], frameon=False, fontsize=FONT - 1, loc="upper left", handlelength=1)
        data.set(xlabel="x", ylabel=f"Simulated, N = N′ = {size:,}")
        for number, (model, title) in enumerate(MODELS.items()):
            colour = METHOD_COLOURS[number]
            fits = rows[rows["model"] == model]
            nested = fits[fits["repeat"] == 0]
            posterior.barh(number, nested["upper"] - nested["lower"], 0.7, nested["lower"], color=colour, alpha=0.2)
            covered = fits[fits["kept"]].groupby("level")["covered"].mean()
            (entries[title],) = coverage.plot(covered, color=colour, linewidth=1)
            runs = fits[fits["level"] == LEVELS[0]]["kept"]
            coverage.text(0.02, 0.93 - 0.09 * number, f"{runs.sum()} of {len(runs)} kept", color=colour, size=FONT - 2)
        posterior.use_sticky_edges = False
        posterior.axvline(TRUTH, color="black", linestyle="--", linewidth=0.8)
        posterior.set(xlabel="Prevalence: HDIs up to 95%", yticks=[])
        posterior.invert_yaxis()
        coverage.plot([0, 1], [0, 1], "k--", linewidth=0.8)
        coverage.set(xlabel="Level of the HDI", ylabel="Coverage", xlim=(0, 1), ylim=(0, 1))
    legend(axes[0, 0], entries, on_figure=True)
    return {"coverage": figure}
