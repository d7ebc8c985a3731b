"""Summaries of draws: intervals and convergence."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._checks import choice, proportion

R_HAT_LIMIT = 1.01
EFFORTS = (1, 3, 9, 27)  # a fit that misses the limit goes on, with this much work per draw in each round


class Interval(NamedTuple):
    """The bounds of an interval."""

    lower: np.ndarray
    upper: np.ndarray


def interval(draws: np.ndarray, *, level: float = 0.95, kind: str = "equal-tailed") -> Interval:
    """Return intervals, `(..., n_types)`, for draws of shape `(..., n_draws, n_types)`. NaN draws are left out.

    Parameters
    ----------
    kind
        `"equal-tailed"`, or `"hdi"` for the shortest interval that holds `level` of the draws.
    """
    proportion("level", level)
    choice("kind", kind, ("equal-tailed", "hdi"))
    ordered = np.sort(draws, axis=-2)
    last = (~np.isnan(ordered)).sum(-2, keepdims=True) - 1
    span = np.ceil(level * last).astype(int)
    if kind == "hdi":
        starts = np.arange(ordered.shape[-2])[:, None]
        widths = np.take_along_axis(ordered, np.minimum(starts + span, last), -2) - ordered
        first = np.where(starts + span <= last, widths, np.inf).argmin(-2, keepdims=True)
    else:
        first = (last - span) // 2
        span = last - 2 * first
    return Interval(*(np.take_along_axis(ordered, index, -2).squeeze(-2) for index in (first, first + span)))


@dataclass(frozen=True)
class Posterior:
    """Markov chain draws of some samples' prevalences, with their diagnostics."""

    draws: np.ndarray
    """The population's prevalences, `(n_samples, n_chains, n_draws, n_types)`."""
    cell_draws: np.ndarray
    """The fractions among the sequenced cells, in the same layout, for up to 250 evenly spaced draws a chain."""
    r_hat: np.ndarray
    """Rank-normalised split R-hat, `(n_samples, n_types)`."""
    ess: np.ndarray
    """Bulk effective sample size, `(n_samples, n_types)`."""
    divergences: np.ndarray
    """Number of divergent trajectories, `(n_samples,)`."""
    confusion: np.ndarray | None = None
    """Posterior mean of the confusion matrix's rates, `(n_samples, n_types, n_outputs)`, if the model has one."""
    confusion_draws: np.ndarray | None = None
    """Draws of those rates that match `cell_draws`, if they were asked for."""

    @property
    def mean(self) -> np.ndarray:
        """Posterior mean of the population's prevalences, `(n_samples, n_types)`."""
        return self.draws.mean((1, 2))

    @property
    def converged(self) -> np.ndarray:
        """Whether every type of a sample has an R-hat of at most 1.01, `(n_samples,)`."""
        return (self.r_hat <= R_HAT_LIMIT).all(1)

    def interval(self, level: float = 0.95, *, scope: str = "population", kind: str = "equal-tailed") -> Interval:
        """Return intervals, `(n_samples, n_types)`, for the `"population"` or among the sequenced `"cells"`."""
        choice("scope", scope, ("population", "cells"))
        draws = self.draws if scope == "population" else self.cell_draws
        return interval(draws.reshape(len(draws), -1, draws.shape[-1]), level=level, kind=kind)


def convergence(draws: np.ndarray) -> dict[str, np.ndarray]:
    """Return `r_hat` and `ess` for draws of shape `(n_samples, n_chains, n_draws, n_types)`."""
    from arviz_stats.base import array_stats

    with np.errstate(invalid="ignore", divide="ignore"):  # a stuck chain gives NaN, which counts as a miss
        return {
            "r_hat": array_stats.rhat(draws, chain_axis=1, draw_axis=2),
            "ess": array_stats.ess(draws, chain_axis=1, draw_axis=2),
        }


def until_converged(run: Callable[[np.ndarray, int], dict[str, np.ndarray]], n_samples: int) -> Posterior:
    """Call `run(samples, effort)` for the fields of a `Posterior`, and again for the samples that miss R-hat."""
    fields = run(np.arange(n_samples), EFFORTS[0])
    for effort in EFFORTS[1:]:
        missed = np.flatnonzero(~Posterior(**fields).converged)
        if not len(missed):
            break
        for name, values in run(missed, effort).items():
            fields[name][missed] = values
    return Posterior(**fields)


def check_sampling(n_chains: int, n_draws: int) -> int:
    """Refuse a run too short for R-hat. Return the spacing of the draws that `cell_draws` keeps."""
    if n_chains < 2 or n_draws < 20:
        raise ValueError(f"R-hat needs at least 2 chains of 20 draws, got {n_chains} of {n_draws}.")
    return -(-n_draws // 250)
