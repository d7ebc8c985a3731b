"""The methods that take each cell's probabilities as they come."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._parallel import thread_map
from ..core import em, gibbs, membership, merged, solve_replicates, temperature_scaling
from .bootstrap import Bootstrap, batch_sizes, bootstrap_mean, cell_weights, fit_from_bootstraps, fit_from_matrix
from .chains import Thinned, fit_from_chains, thinned
from .fit import Fit, Settings
from .merging import choose_merge
from .query import Biopsy, Query


class _Scaling(NamedTuple):
    """What the `calibrate` option does to probabilities, and the composition that they then assume."""

    apply: Callable[[np.ndarray], np.ndarray]
    prior: Callable[[Biopsy], np.ndarray]


def _scaling(query: Query, settings: Settings) -> _Scaling:
    reference = query.reference
    if not settings.options.calibrate:
        return _Scaling(np.asarray, query.prior)
    calibration = temperature_scaling(reference.held_out_probabilities, reference.held_out_labels)
    prior = calibration(reference.held_out_probabilities).mean(0, dtype=float)
    return _Scaling(calibration, lambda _: prior)


def fit_pcc(query: Query, settings: Settings) -> Fit:
    """Average the probabilities."""
    scaling = _scaling(query, settings)

    def fit_biopsy(biopsy: Biopsy) -> Bootstrap:
        return bootstrap_mean(scaling.apply(query.uncalibrated(biopsy)), settings, settings.rng("pcc", biopsy.name))

    return fit_from_bootstraps(list(thread_map(fit_biopsy, query.biopsies, "Resampling")), query, settings)


def fit_em(query: Query, settings: Settings) -> Fit:
    """Run expectation-maximisation. The resamples start near the estimate, and stop sooner."""
    scaling = _scaling(query, settings)

    def fit_biopsy(biopsy: Biopsy) -> Bootstrap:
        probabilities = scaling.apply(query.uncalibrated(biopsy))
        run = partial(em, probabilities, scaling.prior(biopsy), alpha=settings.options.alpha)
        estimate = run()
        start = 0.99 * estimate + 0.01 / len(estimate)
        batches = cell_weights(len(biopsy.places), settings, settings.rng("em", biopsy.name))
        replicates = [run(weights=weights, start=start, tolerance=1e-5, max_iter=300) for weights in batches]
        return Bootstrap(estimate, np.concatenate(replicates))

    return fit_from_bootstraps(list(thread_map(fit_biopsy, query.biopsies, "Resampling")), query, settings)


def fit_gibbs(query: Query, settings: Settings) -> Fit:
    """Sample the posterior whose maximum expectation-maximisation finds."""
    scaling = _scaling(query, settings)

    def fit_biopsy(biopsy: Biopsy) -> Thinned:
        probabilities = scaling.apply(query.uncalibrated(biopsy))
        rng = settings.rng("gibbs", biopsy.name)
        chains = gibbs(probabilities, scaling.prior(biopsy), alpha=settings.options.alpha, rng=rng)
        return thinned(chains, settings.n_draws)

    return fit_from_chains(list(thread_map(fit_biopsy, query.biopsies, "Sampling")), query.reference.types)


def _soft_confusion(query: Query, settings: Settings) -> np.ndarray:
    """Return the sum of each type's held-out probabilities, `(1 + n_resamples, n_types, n_types)`, observed first."""
    reference = query.reference
    n_types = len(reference.types)
    labels = reference.held_out_labels
    probabilities = _scaling(query, settings).apply(reference.held_out_probabilities)
    rng = settings.rng("rir_soft")
    matrices = np.zeros((1 + sum(batch_sizes(settings)), n_types, n_types), np.float32)
    for label in np.unique(labels):
        mean = bootstrap_mean(probabilities[labels == label], settings, rng)
        matrices[0, label] = mean.estimate
        matrices[1:, label] = mean.replicates
    matrices *= reference.confusion.sum(1)[:, None]
    return matrices


def fit_rir_soft(query: Query, settings: Settings) -> Fit:
    """Apply the restricted invariant ratio to the mean probabilities."""
    means = fit_pcc(query, settings)
    matrices = _soft_confusion(query, settings)
    merge = choose_merge("rir_soft", matrices[0].astype(float), query.reference, settings.options, square=True)
    matrices = merged(matrices, merge.groups, square=True)
    to_groups = membership(merge.groups)
    replicates = solve_replicates(matrices[1:], (means.draws["cells"] @ to_groups).swapaxes(0, 1), "rir")
    return fit_from_matrix("rir", merge, matrices[0], means.estimates["cells"] @ to_groups, replicates)
