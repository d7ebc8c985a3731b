"""A misspecified mixture model against the discrete model on bins (section 4.3, appendix E.3)."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from .. import core
from .._parallel import thread_map
from ..core import convergence
from ..datasets import simulate_student_mixture
from ..pl import FONT, METHOD_COLOURS, legend
from ._shared import grid

TRUTH, DROPPED_R_HAT = 0.2, 1.02
MODELS = {"gaussian": "Gaussian", "student": "Student", "bins5": "Discrete (5 bins)", "bins10": "Discrete (10 bins)"}
LEVELS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])


def _discrete(n_bins: int, data: tuple[np.ndarray, ...], rng: np.random.Generator) -> np.ndarray:
    labelled, labels, unlabelled = data
    binned, query = (
        np.eye(n_bins, dtype=bool)[core.bins(x, n_bins=n_bins, low=-4, high=4)] for x in (labelled, unlabelled)
    )
    confusion = np.stack([(binned & (labels == label)[..., None]).sum(1) for label in (0, 1)], 1)
    return core.posterior(confusion, query.sum(1), rng=rng).draws


def _generative(
    model: str, data: tuple[np.ndarray, ...], n_warmup: int, n_draws: int, rng: np.random.Generator
) -> np.ndarray:
    import jax

    from ._mixture_models import mixture_chain

    def chains(job: tuple[np.ndarray, ...]) -> np.ndarray:
        options = {"student": model == "student", "n_warmup": n_warmup, "n_draws": n_draws}
        return np.stack([mixture_chain(jax.random.key(seed), job[1:], **options) for seed in job[0]], dtype=float)

    jobs = list(zip(rng.integers(2**31, size=(len(data[0]), 4)), *data, strict=True))
    return np.stack(list(thread_map(chains, jobs, "Sampling")))


def run(*, model: str, size: int, n_repeats: int, n_warmup: int, n_draws: int, seed: int) -> pd.DataFrame:
    """Return the highest-density intervals of one model in each repeat. Every model gets the same simulated data.

    `n_warmup` and `n_draws` are per chain, for the Gaussian and Student models.
    """
    rng = np.random.default_rng([seed, size])
    labelled, labels = simulate_student_mixture((n_repeats, size), prevalence=0.5, rng=rng)
    data = labelled, labels, simulate_student_mixture((n_repeats, size), prevalence=TRUTH, rng=rng)[0]
    if model.startswith("bins"):
        draws = _discrete(int(model.removeprefix("bins")), data, rng)
    else:
        draws = _generative(model, data, n_warmup, n_draws, rng)
    r_hat, flat = convergence(draws)["r_hat"].max(1), draws[..., :1].reshape(n_repeats, -1, 1)
    facts = {
        "model": model,
        "size": size,
        "repeat": np.arange(n_repeats),
        "r_hat": r_hat,
        "kept": r_hat < DROPPED_R_HAT,
    }
    tables = []
    for level in LEVELS:
        lower, upper = (bound[:, 0] for bound in core.interval(flat, level=level, kind="hdi"))
        bounds = {"level": level, "lower": lower, "upper": upper, "covered": (lower <= TRUTH) & (upper >= TRUTH)}
        tables.append(pd.DataFrame(facts | {"mean": flat.mean((1, 2))} | bounds))
    return pd.concat(tables)


def figures(table: pd.DataFrame) -> dict[str, Figure]:
    """Draw, for each size, the data's densities, the first repeat's posteriors, and the coverage of all repeats."""
    figure, axes = grid(table["size"].nunique(), 3, "")
    x, entries = np.linspace(-3, 4, 300), {}
    first, second = stats.t.pdf(x, 3, 0, 0.5), stats.t.pdf(x, 4, 1, 0.5)
    for (data, posterior, coverage), (size, rows) in zip(axes, table.groupby("size"), strict=True):
        data.plot(x, (first + second) / 2, "0.5", x, TRUTH * first + (1 - TRUTH) * second, "k", linewidth=1)
        data.legend(["labelled", "unlabelled"], frameon=False, fontsize=FONT - 1, loc="upper left", handlelength=1)
        data.set(xlabel="x", ylabel=f"Simulated, N = N′ = {size:,}")
        for number, (model, title) in enumerate(MODELS.items()):
            own, colour = rows[rows["model"] == model], METHOD_COLOURS[number]
            nested = own[own["repeat"] == 0]
            posterior.barh(number, nested["upper"] - nested["lower"], 0.7, nested["lower"], color=colour, alpha=0.2)
            (entries[title],) = coverage.plot(
                own[own["kept"]].groupby("level")["covered"].mean(), color=colour, linewidth=1
            )
            runs = own[own["level"] == LEVELS[0]]["kept"]
            coverage.text(0.02, 0.93 - 0.09 * number, f"{runs.sum()} of {len(runs)} kept", color=colour, size=FONT - 2)
        posterior.use_sticky_edges = False
        posterior.axvline(TRUTH, color="black", linestyle="--", linewidth=0.8)
        posterior.set(xlabel="Prevalence: HDIs up to 95%", yticks=[])
        posterior.invert_yaxis()
        coverage.plot([0, 1], [0, 1], "k--", linewidth=0.8)
        coverage.set(xlabel="Level of the HDI", ylabel="Coverage", xlim=(0, 1), ylim=(0, 1))
    legend(axes[0, 0], entries, on_figure=True)
    return {"coverage": figure}
