"""The default method, run on each biopsy. Its model is `core.composition`."""

from typing import NamedTuple

import numpy as np

from .._parallel import thread_map
from .._result import Merge
from ..core import composition, population_draws, rates
from .fit import Fit, Settings, for_both_scopes
from .query import Biopsy, Query


class _BiopsyFit(NamedTuple):
    estimate: np.ndarray
    cell_draws: np.ndarray
    population_draws: np.ndarray
    probabilities: np.ndarray


def fit_hierarchical(query: Query, settings: Settings) -> Fit:
    """Estimate each biopsy apart, but with the same draws of the reference's error."""
    reference = query.reference
    n_types = len(reference.types)
    shared_noise = settings.rng("reference").standard_normal((settings.n_draws, 1 + n_types))

    def fit_biopsy(biopsy: Biopsy) -> _BiopsyFit:
        rng = settings.rng("hierarchical", biopsy.name)
        n_cells = len(biopsy.places)
        # The labelled cells take part as certainties, since they tell what the sample's composition is like.
        labelled = np.repeat(np.eye(n_types, dtype=np.float32), biopsy.label_counts, axis=0)
        posterior = composition(
            np.concatenate([query.calibrated(biopsy), labelled]),
            reference.variation,
            shared_noise,
            rng,
            inflation=biopsy.flags.inflation,
            extra_bias=biopsy.flags.extra_bias,
            is_outlier=np.pad(biopsy.flags.is_outlier, (0, len(labelled))),
        )
        count_draws = posterior.draws - biopsy.label_counts
        return _BiopsyFit(
            estimate=rates((posterior.expected - biopsy.label_counts).clip(0)),
            cell_draws=count_draws / n_cells,
            population_draws=population_draws(count_draws, rng),
            probabilities=posterior.probabilities[:n_cells],
        )

    fits = list(thread_map(fit_biopsy, query.biopsies, "Estimating"))
    return Fit(
        merge=Merge.none(reference.types),
        estimates=for_both_scopes(np.stack([fit.estimate for fit in fits])),
        draws={
            "population": np.stack([fit.population_draws for fit in fits]),
            "cells": np.stack([fit.cell_draws for fit in fits]),
        },
        diagnostics={"ess": np.full(len(fits), float(settings.n_draws))},  # the draws are independent
        probabilities=[fit.probabilities for fit in fits],
    )
