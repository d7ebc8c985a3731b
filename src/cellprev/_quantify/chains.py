"""From Markov chains to a method's fit."""

import numpy as np

from .._result import Merge
from ..core import Posterior
from .fit import Fit


def fit_from_chains(posteriors: list[Posterior], types: np.ndarray, n_draws: int) -> Fit:
    """Pool each biopsy's chains, and keep up to `n_draws` evenly spaced draws."""
    chains = {
        "population": np.concatenate([posterior.draws for posterior in posteriors]),
        "cells": np.concatenate([posterior.cell_draws for posterior in posteriors]),
    }
    pooled = {scope: draws.reshape(len(draws), -1, len(types)) for scope, draws in chains.items()}
    n_kept = min(n_draws, pooled["cells"].shape[1])
    kept = {scope: draws[:, np.linspace(0, draws.shape[1] - 1, n_kept, dtype=int)] for scope, draws in pooled.items()}
    r_hat = np.concatenate([posterior.r_hat for posterior in posteriors]).max(1)
    diagnostics = {
        "r_hat": np.nan_to_num(r_hat, nan=np.inf),  # a stuck chain has none
        "ess": np.concatenate([posterior.ess for posterior in posteriors]).min(1),
        "divergences": np.concatenate([posterior.divergences for posterior in posteriors]),
    }
    return Fit(Merge.none(types), {scope: draws.mean(1) for scope, draws in pooled.items()}, kept, diagnostics)
