"""The default method, run on each biopsy. Its model is `core.composition`."""

from typing import NamedTuple

import numpy as np

from .._parallel import thread_map
from .._result import Merge
from ..core import (
    Boundaries,
    composition,
    draw_boundaries,
    outlier_composition,
    population_draws,
    rates,
    with_disputed_cells,
    with_moved_boundaries,
    with_novel_cells,
)
from .fit import Fit, Settings, for_both_scopes
from .query import BatchModel, Biopsy, Query

STUDY_SD = 2.0  # of the bias in each logit that the samples of another study share


class _BatchNoise(NamedTuple):
    """Draws that the samples of one batch share."""

    novelty_thresholds: np.ndarray
    study_bias: np.ndarray
    boundaries: Boundaries | None = None


class _Counts(NamedTuple):
    """One biopsy's unlabelled cells, by type."""

    expected: np.ndarray
    draws: np.ndarray
    probabilities: np.ndarray  # of the known types
    shift: np.ndarray


class _BiopsyFit(NamedTuple):
    estimate: np.ndarray
    cell_draws: np.ndarray
    population_draws: np.ndarray
    shift: np.ndarray


def fit_hierarchical(query: Query, settings: Settings) -> Fit:
    """Estimate each biopsy apart, but with the same draws of the reference's error, and of its batch's."""
    n_known = len(query.reference.types) - query.has_novel_type
    shared_noise = settings.rng("reference").standard_normal((settings.n_draws, 1 + n_known))
    batch_noise = {}
    for biopsy in query.biopsies:
        if id(biopsy.model) not in batch_noise:
            # Named for its first sample, so that batches which are run apart get draws of their own.
            rng = settings.rng("batch", biopsy.name)
            batch_noise[id(biopsy.model)] = _batch_noise(biopsy.model, settings.n_draws, rng)

    def fit_biopsy(biopsy: Biopsy) -> _BiopsyFit:
        rng = settings.rng("hierarchical", biopsy.name)
        noise = batch_noise[id(biopsy.model)]
        counts = _known_types(query, biopsy, shared_noise, noise.study_bias, rng)
        if noise.boundaries is not None:
            counts = counts._replace(draws=with_moved_boundaries(counts.draws, noise.boundaries, rng))
        if query.has_novel_type or query.novelty[biopsy.places].any():
            counts = _with_novel_cells(query, biopsy, counts, noise.novelty_thresholds, rng)
        draws = counts.draws
        if biopsy.model.batch.is_adapted or biopsy.model.batch.populations:
            draws = with_disputed_cells(draws, rng)
        return _BiopsyFit(
            estimate=rates(counts.expected),
            cell_draws=draws / len(biopsy.places),
            population_draws=population_draws(draws, rng),
            shift=counts.shift,
        )

    fits = list(thread_map(fit_biopsy, query.biopsies, "Estimating"))
    return Fit(
        merge=Merge.none(query.reference.types),
        estimates=for_both_scopes(np.stack([fit.estimate for fit in fits])),
        draws={
            "population": np.stack([fit.population_draws for fit in fits]),
            "cells": np.stack([fit.cell_draws for fit in fits]),
        },
        diagnostics={"ess": np.full(len(fits), float(settings.n_draws))},  # the draws are independent
        shifts=np.stack([fit.shift for fit in fits]),
    )


def _batch_noise(model: BatchModel, n_draws: int, rng: np.random.Generator) -> _BatchNoise:
    thresholds = rng.random(n_draws)
    shape = n_draws, len(model.prior)
    if model.study_confusion is None:
        return _BatchNoise(thresholds, np.zeros(shape))
    return _BatchNoise(thresholds, rng.normal(0, STUDY_SD, shape), draw_boundaries(model.study_confusion, n_draws, rng))


def _known_types(
    query: Query, biopsy: Biopsy, shared_noise: np.ndarray, study_bias: np.ndarray, rng: np.random.Generator
) -> _Counts:
    """Estimate the cells that are more likely of a known type than not."""
    probabilities = query.calibrated(biopsy.places, biopsy.model)
    n_known = probabilities.shape[1]
    is_known = query.novelty[biopsy.places] <= 0.5
    if not is_known.any():
        return _Counts(np.zeros(n_known), np.zeros(study_bias.shape), probabilities, np.zeros(n_known))
    # The labelled cells take part as certainties, since they tell what the sample's composition is like.
    label_counts = biopsy.label_counts[:n_known]
    labelled = np.repeat(np.eye(n_known, dtype=np.float32), label_counts, axis=0)
    posterior = composition(
        np.concatenate([probabilities[is_known], labelled]),
        biopsy.model.variation,
        shared_noise,
        rng,
        inflation=biopsy.flags.inflation,
        extra_bias=biopsy.flags.extra_bias,
        study_bias=study_bias,
        is_outlier=np.pad(biopsy.flags.is_outlier[is_known], (0, len(labelled))),
    )
    probabilities[is_known] = posterior.probabilities[: is_known.sum()]
    expected = (posterior.expected - label_counts).clip(0)
    return _Counts(expected, posterior.draws - label_counts, probabilities, posterior.shift)


def _with_novel_cells(
    query: Query, biopsy: Biopsy, known: _Counts, thresholds: np.ndarray, rng: np.random.Generator
) -> _Counts:
    novelty = query.novelty[biopsy.places]
    draws = with_novel_cells(known.draws, known.probabilities, novelty, thresholds)
    if query.has_novel_type:
        return known._replace(expected=np.append(known.expected, (novelty > 0.5).sum()), draws=draws)
    # The result has no type for them, so where they are drawn as novel, they could be of any.
    inliers, n_novel = draws[:, :-1], draws[:, -1:]
    spread = n_novel * outlier_composition(inliers, query.reference.sizes, rng)
    return known._replace(expected=known.expected + known.probabilities[novelty > 0.5].sum(0), draws=inliers + spread)
