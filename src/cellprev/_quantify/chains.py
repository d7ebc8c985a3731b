"""From Markov chains to a method's fit."""

from typing import NamedTuple

import numpy as np

from .._result import Merge
from ..core import Posterior
from .fit import Fit


class Thinned(NamedTuple):
    """What a result keeps of some biopsies' chains."""

    estimates: dict[str, np.ndarray]
    draws: dict[str, np.ndarray]
    diagnostics: dict[str, np.ndarray]


def thinned(posterior: Posterior, n_draws: int) -> Thinned:
    """Pool each biopsy's chains, and keep up to `n_draws` evenly spaced draws."""
    chains = {"population": posterior.draws, "cells": posterior.cell_draws}
    pooled = {scope: draws.reshape(len(draws), -1, draws.shape[-1]) for scope, draws in chains.items()}
    n_kept = min(n_draws, pooled["cells"].shape[1])
    return Thinned(
        estimates={scope: draws.mean(1) for scope, draws in pooled.items()},
        draws={
            scope: draws[:, np.linspace(0, draws.shape[1] - 1, n_kept, dtype=int)].astype(np.float32)
            for scope, draws in pooled.items()
        },
        diagnostics={
            "r_hat": np.nan_to_num(posterior.r_hat.max(1), nan=np.inf),  # a stuck chain has none
            "ess": posterior.ess.min(1),
            "divergences": posterior.divergences,
        },
    )


def fit_from_chains(parts: list[Thinned], types: np.ndarray) -> Fit:
    """Join successive biopsies."""
    estimates, draws, diagnostics = (
        {name: np.concatenate([values[name] for values in field]) for name in field[0]}
        for field in zip(*parts, strict=True)
    )
    return Fit(Merge.none(types), estimates, draws, diagnostics)
