"""Summaries of draws: intervals and convergence."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._checks import choice, proportion

R_HAT_LIMIT = 1.01
EFFORTS = (1, 3, 9, 27)  # a fit that misses the limit goes on, with this much work per draw in each round
MAX_CELL_DRAWS = 250  # for each chain
DIVERGENCE_THRESHOLD = 1000.0  # of a trajectory's error in the energy


class Schedule(NamedTuple):
    """How many chains run, and for how long."""

    n_chains: int
    n_draws: int
    n_warmup: int
    spacing: int  # of the draws of the rates

    @property
    def kept(self) -> np.ndarray:
        """The draws at which the rates are kept: the last of each stretch of `spacing`."""
        return np.minimum(np.arange(0, self.n_draws, self.spacing) + self.spacing, self.n_draws) - 1


class Chains(NamedTuple):
    """One sample's draws under the paper's model."""

    abundances: np.ndarray  # in proportion to the prevalences, `(n_chains, n_draws, n_types)`
    rates: np.ndarray  # `(n_chains, n_kept, n_types, n_outputs)`
    n_divergences: int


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

    Examples
    --------
    >>> import numpy as np
    >>> import cellprev as cpv
    >>> draws = np.linspace(0, 1, 101)[:, None]
    >>> cpv.core.interval(draws, level=0.9)
    Interval(lower=array([0.05]), upper=array([0.95]))
    """
    proportion("level", level)
    choice("kind", kind, ("equal-tailed", "hdi"))
    ordered = np.sort(draws, axis=-2)  # NaN comes last

    def at(rank: np.ndarray) -> np.ndarray:
        return np.take_along_axis(ordered, rank, axis=-2)

    last_rank = (~np.isnan(ordered)).sum(axis=-2, keepdims=True) - 1
    span = np.ceil(level * last_rank).astype(int)
    if kind == "hdi":
        ends = np.arange(ordered.shape[-2])[:, None] + span
        widths = at(np.minimum(ends, last_rank)) - ordered
        lower_rank = np.where(ends <= last_rank, widths, np.inf).argmin(axis=-2, keepdims=True)
        upper_rank = lower_rank + span
    else:
        lower_rank = (last_rank - span) // 2
        upper_rank = last_rank - lower_rank
    return Interval(lower=at(lower_rank).squeeze(-2), upper=at(upper_rank).squeeze(-2))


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
        return self.draws.mean(axis=(1, 2))

    @property
    def converged(self) -> np.ndarray:
        """Whether every type of a sample has an R-hat of at most 1.01, `(n_samples,)`."""
        return self.r_hat.max(axis=1) <= R_HAT_LIMIT

    def interval(self, level: float = 0.95, *, scope: str = "population", kind: str = "equal-tailed") -> Interval:
        """Return intervals, `(n_samples, n_types)`, for the `"population"` or among the sequenced `"cells"`."""
        choice("scope", scope, ("population", "cells"))
        draws = self.draws if scope == "population" else self.cell_draws
        pooled_chains = draws.reshape(len(draws), -1, draws.shape[-1])
        return interval(pooled_chains, level=level, kind=kind)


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
    return math.ceil(n_draws / MAX_CELL_DRAWS)
