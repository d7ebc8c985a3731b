"""The default method, run on each batch. Its model is that of `core.hierarchical`."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._parallel import thread_map
from .._result import SCOPES, Merge
from ..core import (
    BatchEvidence,
    Boundaries,
    Cells,
    Composition,
    SharedEvidence,
    composition,
    corrected,
    draw_boundaries,
    n_shared_errors,
    outlier_composition,
    population_draws,
    rates,
    shared_evidence,
    unshrunk,
    with_disputed_cells,
    with_moved_boundaries,
    with_novel_cells,
)
from .fit import Fit, Settings, for_both_scopes
from .query import Biopsy, Query


class _Batch(NamedTuple):
    """What the biopsies of one batch share."""

    noise: np.ndarray  # standard normal draws of their shared errors
    novelty_thresholds: np.ndarray
    boundaries: Boundaries | None
    evidence: BatchEvidence


class _BiopsyFit(NamedTuple):
    estimate: np.ndarray
    unshrunk: np.ndarray
    sharpness: float
    shift: np.ndarray


def fit_hierarchical(query: Query, settings: Settings) -> Fit:
    """Estimate each biopsy, with the same draws of the reference's error, and of its batch's."""
    n_known = len(query.reference.types) - query.has_novel_type
    reference_noise = settings.rng("reference").standard_normal((settings.n_draws, 1 + n_known))
    members: dict[int, list[Biopsy]] = {}
    for biopsy in query.biopsies:
        members.setdefault(id(biopsy.model), []).append(biopsy)
    batches = {key: _batch(query, biopsies, reference_noise, settings) for key, biopsies in members.items()}

    shape = len(query.biopsies), settings.n_draws, len(query.reference.types)
    draws = {scope: np.empty(shape, np.float32) for scope in SCOPES}

    def fit_biopsy(number: int) -> _BiopsyFit:
        biopsy = query.biopsies[number]
        rng = settings.rng("hierarchical", biopsy.name)
        fit, cells = _fit_biopsy(query, biopsy, batches[id(biopsy.model)], rng)
        draws["cells"][number] = cells / len(biopsy.places)
        draws["population"][number] = population_draws(cells, rng)
        return fit

    fits = list(thread_map(fit_biopsy, range(len(query.biopsies)), "Estimating"))
    return Fit(
        merge=Merge.none(query.reference.types),
        estimates=for_both_scopes(np.stack([fit.estimate for fit in fits])),
        draws=draws,
        diagnostics={"ess": np.full(len(fits), float(settings.n_draws))},  # the draws are independent
        cell_probabilities=partial(_cell_probabilities, query, fits),
        unshrunk=np.stack([fit.unshrunk for fit in fits]),
    )


def _batch(query: Query, biopsies: Sequence[Biopsy], reference_noise: np.ndarray, settings: Settings) -> _Batch:
    model = biopsies[0].model
    n_known = len(model.prior)
    # Named for its first sample, so that batches which are run apart get draws of their own.
    rng = settings.rng("batch", biopsies[0].name)
    n_errors = n_shared_errors(n_known) + _checks_decide_novelty(query, biopsies[0])
    batch_noise = rng.standard_normal((settings.n_draws, n_errors - reference_noise.shape[1]))
    thresholds = rng.random(settings.n_draws)

    checked = [biopsy for biopsy in biopsies if (biopsy.checked >= 0).any()]
    boundaries = None
    if model.study_confusion is not None:
        n_checked = sum((_checked_counts(query, biopsy)[:n_known] for biopsy in checked), np.zeros(n_known))
        boundaries = draw_boundaries(model.study_confusion, n_checked, settings.n_draws, rng)

    def evidence(biopsy: Biopsy) -> tuple[str, SharedEvidence]:
        return biopsy.name, shared_evidence(_all_cells(query, biopsy), model.variation, model.study_sd)

    told = dict(thread_map(evidence, checked, "Reading checked cells"))
    return _Batch(np.c_[reference_noise, batch_noise], thresholds, boundaries, BatchEvidence(told))


def _checks_decide_novelty(query: Query, biopsy: Biopsy) -> bool:
    """In a batch with checked cells, the novel cells are a type like any other, which the checks correct."""
    return query.has_novel_type and biopsy.model.has_checks


def _checked_counts(query: Query, biopsy: Biopsy) -> np.ndarray:
    return np.bincount(biopsy.checked[biopsy.checked >= 0], minlength=len(query.reference.types))


def _all_cells(query: Query, biopsy: Biopsy) -> Cells:
    return Cells(
        probabilities=query.calibrated(biopsy.places, biopsy.model),
        checked=biopsy.checked,
        is_outlier=biopsy.flags.is_outlier,
        novelty=query.novelty[biopsy.places] if _checks_decide_novelty(query, biopsy) else None,
        inflation=biopsy.flags.inflation,
        extra_bias=biopsy.flags.extra_bias,
    )


def _fit_biopsy(query: Query, biopsy: Biopsy, batch: _Batch, rng: np.random.Generator) -> tuple[_BiopsyFit, np.ndarray]:
    """Return the fit, and draws of the numbers of cells."""
    model = biopsy.model
    n_known = len(model.prior)
    cells = _all_cells(query, biopsy)
    novelty = query.novelty[biopsy.places]
    is_modelled = model.has_checks | (novelty <= 0.5)
    if is_modelled.any():
        others = batch.evidence.without(biopsy.name)
        found = composition(cells.take(is_modelled), model.variation, model.study_sd, batch.noise, others, rng)
    else:
        found = Composition(np.zeros(n_known), np.zeros((len(batch.noise), n_known)), 1.0, np.zeros(n_known))

    pull = np.zeros(len(query.reference.types))
    if is_modelled.any() and not model.has_checks:  # checked cells have set the shift, which EM would forget
        freed = unshrunk(cells.probabilities[is_modelled], found.expected, model.variation.prevalence)
        pull[:n_known] = found.expected - freed

    if batch.boundaries is not None:
        found.draws[:, :n_known] = with_moved_boundaries(found.draws[:, :n_known], batch.boundaries, rng)
    if not model.has_checks and (query.has_novel_type or novelty.any()):
        found = _with_novel_cells(query, cells.probabilities, novelty, found, batch.novelty_thresholds, rng)
    draws = found.draws
    if model.batch.is_adapted or model.batch.populations:
        draws = with_disputed_cells(draws, rng)

    checked = _checked_counts(query, biopsy)
    fit = _BiopsyFit(
        estimate=rates(found.expected + checked),
        unshrunk=rates((found.expected - pull).clip(0) + checked),
        sharpness=found.sharpness,
        shift=found.shift,
    )
    return fit, draws + checked


def _with_novel_cells(
    query: Query,
    probabilities: np.ndarray,
    novelty: np.ndarray,
    known: Composition,
    thresholds: np.ndarray,
    rng: np.random.Generator,
) -> Composition:
    """Extend the composition of the cells that are more likely of a known type than not."""
    probabilities = corrected(probabilities, known.sharpness, known.shift)
    is_novel = novelty > 0.5
    draws = with_novel_cells(known.draws, probabilities, novelty, thresholds)
    if query.has_novel_type:
        return known._replace(expected=np.append(known.expected, is_novel.sum()), draws=draws)
    # The result has no type for them, so where they are drawn as novel, they could be of any.
    inliers, n_novel = draws[:, :-1], draws[:, -1:]
    spread = n_novel * outlier_composition(inliers, query.reference.sizes, rng)
    return known._replace(expected=known.expected + probabilities[is_novel].sum(0), draws=inliers + spread)


def _cell_probabilities(query: Query, fits: list[_BiopsyFit], number: int) -> np.ndarray:
    biopsy = query.biopsies[number]
    probabilities = corrected(_all_cells(query, biopsy).all_probabilities, fits[number].sharpness, fits[number].shift)
    if not _checks_decide_novelty(query, biopsy):
        probabilities = query.with_novel_type(probabilities, biopsy.places)
    checked = np.flatnonzero(biopsy.checked >= 0)
    probabilities[checked] = biopsy.checked[checked, None] == np.arange(probabilities.shape[1])
    return probabilities
