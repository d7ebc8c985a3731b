"""A whole cohort's result: each method's fit of the unlabelled cells, with the labelled cells added."""

from typing import NamedTuple

import numpy as np

from .._input import Study, obs
from .._parallel import one_blas_thread, thread_map
from .._reference import Reference
from .._result import NOT_IN_REFERENCE, SCOPES, ConfusionResult, Merge, MethodResult, PrevalenceResult, SampleAdaptation
from ..core import membership, population_draws, project_to_simplex, rates, recalibrate
from .fit import Fit, Settings, for_both_scopes
from .methods import METHODS
from .query import Query
from .reading import label_counts, read_query


class Quantified(NamedTuple):
    """The result, and the probabilities of every cell of the study under the first method."""

    result: PrevalenceResult
    probabilities: np.ndarray


def empty_fit(types: np.ndarray, n_draws: int) -> Fit:
    """Return the fit of no biopsy, for a cohort that is labelled in full."""
    estimates = np.zeros((0, len(types)))
    draws = np.zeros((0, n_draws, len(types)))
    return Fit(Merge.none(types), for_both_scopes(estimates), for_both_scopes(draws), diagnostics={})


def _on_all_samples(draws: np.ndarray, was_fitted: np.ndarray) -> np.ndarray:
    """Return single-precision draws with a row for each sample. They are copied only if they must be."""
    if was_fitted.all():
        return np.ascontiguousarray(draws, np.float32)
    spread = np.zeros((len(was_fitted), *draws.shape[1:]), np.float32)
    spread[was_fitted] = draws
    return spread


def add_labelled(fit: Fit, counts: np.ndarray, n_unlabelled: np.ndarray, settings: Settings) -> MethodResult:
    """Extend a fit of the unlabelled cells to all cells of all samples. This takes over the fit's draws."""
    counts = counts @ membership(fit.merge.groups)
    n_samples = len(counts)
    n_cells = counts.sum(1) + n_unlabelled
    unlabelled_share = n_unlabelled / n_cells
    was_fitted = n_unlabelled > 0
    rng = settings.rng("known")

    def of_all_cells(of_unlabelled: np.ndarray) -> np.ndarray:
        shares = counts / n_cells[:, None]
        shares[was_fitted] += of_unlabelled * unlabelled_share[was_fitted, None]
        return shares

    estimates = {scope: of_all_cells(fit.estimates[scope]) for scope in SCOPES}
    unshrunk = estimates["cells"] if fit.unshrunk is None else of_all_cells(fit.unshrunk)
    draws = {}
    for scope in SCOPES:
        draws[scope] = _on_all_samples(fit.draws.pop(scope), was_fitted)
        n_draws = draws[scope].shape[1]
        for sample in np.flatnonzero(counts.any(1)):
            share = unlabelled_share[sample]
            labelled = rates(counts[sample])
            if scope == "population":  # in which both the labelled cells' composition and their share are uncertain
                labelled = population_draws(np.tile(counts[sample], (n_draws, 1)), rng)
                if was_fitted[sample]:
                    share = rng.beta(n_unlabelled[sample], counts[sample].sum(), (n_draws, 1))
            draws[scope][sample] = share * draws[scope][sample] + (1 - share) * labelled
    diagnostics = {}
    for name, values in fit.diagnostics.items():
        diagnostics[name] = np.full(n_samples, np.nan)
        diagnostics[name][was_fitted] = values
    return MethodResult(fit.merge, estimates, unshrunk, draws, diagnostics)


def _write_cell_probabilities(query: Query, fit: Fit, out: np.ndarray) -> None:
    """Write each unlabelled cell's probabilities, moved to its sample's estimated composition."""
    reference = query.reference
    groups = fit.merge.groups
    share_of_group = reference.sizes / np.bincount(groups, reference.sizes)[groups]

    def of_biopsy(number: int) -> np.ndarray:
        if fit.cell_probabilities is not None:
            return fit.cell_probabilities(number)
        biopsy = query.biopsies[number]
        prevalence = project_to_simplex(fit.estimates["population"][number])[groups] * share_of_group
        return recalibrate(query.uncalibrated(biopsy) + 1e-12, reference=query.prior(biopsy), prevalence=prevalence)

    by_biopsy = thread_map(of_biopsy, range(len(query.biopsies)), "Labelling")
    for biopsy, probabilities in zip(query.biopsies, by_biopsy, strict=True):
        out[biopsy.rows] = probabilities


@one_blas_thread
def quantify(
    study: Study,
    reference: Reference,
    methods: list[str],
    settings: Settings,
    *,
    cells: np.ndarray,
    hidden: np.ndarray,
    separate: bool,
    learned_checks: np.ndarray | None = None,
) -> Quantified:
    """Estimate the samples of the marked `cells`, ignoring the labels of `hidden` ones.

    `separate` and `learned_checks` say where the reference came from, as in `read_query`.
    """
    labelled = cells & ~hidden & (study.labels.codes >= 0)
    unlabelled = cells & ~labelled
    labels = study.labels.take(labelled)
    query = None
    if unlabelled.any():
        query = read_query(
            study,
            reference,
            settings,
            labelled=labelled,
            unlabelled=unlabelled,
            separate=separate,
            learned_checks=learned_checks,
        )
        types = query.reference.types
    else:
        has_own_words = (obs.positions(labels.names, reference.types) < 0).any()
        types = labels.names if has_own_words else reference.types
    settings = settings._replace(options=settings.options.by_type(types))

    counts = label_counts(study, labelled, types)
    n_unlabelled = np.bincount(study.samples.codes[unlabelled], minlength=len(counts))
    has_cells = counts.sum(1) + n_unlabelled > 0
    counts = counts[has_cells]
    n_unlabelled = n_unlabelled[has_cells]
    probabilities = np.zeros((len(cells), len(types)), np.float32)
    probabilities[labelled, obs.positions(labels.names, types)[labels.codes]] = 1

    results = {}
    for name in methods:
        if query is None:
            fit = empty_fit(types, settings.n_draws)
        else:
            fit = METHODS[name].fit(query, settings)
            if name == methods[0]:
                _write_cell_probabilities(query, fit, probabilities)
        results[name] = add_labelled(fit, counts, n_unlabelled, settings)

    n_cells = counts.sum(1) + n_unlabelled
    reasons = np.full(len(n_cells), "", object)
    n_unknown = np.zeros(len(n_cells))
    n_checked = np.zeros(len(n_cells), int)
    for sample, biopsy in zip(np.flatnonzero(n_unlabelled), () if query is None else query.biopsies, strict=True):
        reasons[sample] = "; ".join(biopsy.flags.reasons)
        n_unknown[sample] = biopsy.flags.unknown_fraction * n_unlabelled[sample]
        n_checked[sample] = (biopsy.checked >= 0).sum()
    batches = [] if query is None else [model.batch for model in query.models]
    result = PrevalenceResult(
        types=types,
        samples=study.samples.names[has_cells],
        n_cells=n_cells,
        n_labelled=counts.sum(1),
        n_checked=n_checked,
        reasons=reasons.astype(str),
        unknown_fraction=n_unknown / n_cells,
        confusion=_measured_confusion(reference if query is None else query.reference, types),
        reference_n_donors=len(reference.donors),
        reference_n_cells=int(reference.sizes.sum()),
        methods=results,
        adaptation=_sample_adaptation(study, query).take(has_cells),
        populations=[population for batch in batches for population in batch.populations],
    )
    return Quantified(result, probabilities)


def _measured_confusion(reference: Reference, types: np.ndarray) -> ConfusionResult:
    """Return the held-out cells' counts in the result's types. No held-out cell measures the novel ones."""
    rows = obs.positions(types, reference.types)
    is_measured = (rows >= 0) & (types != NOT_IN_REFERENCE)
    return ConfusionResult(types, reference.outputs, reference.confusion[rows] * is_measured[:, None])


def sample_batches(study: Study) -> np.ndarray:
    """Return the name of each sample's batch."""
    _, first_cells = np.unique(study.samples.codes, return_index=True)
    return study.batches.names[study.batches.codes[first_cells]]


def _sample_adaptation(study: Study, query: Query | None) -> SampleAdaptation:
    """Return what adapting did to each of the study's samples."""
    batch_names = sample_batches(study)
    if query is None:
        return SampleAdaptation.none(batch_names)
    offset = query.biopsies[0].flags.offset
    adaptation = SampleAdaptation.none(batch_names, 0 if offset is None else len(offset))
    for biopsy in query.biopsies:
        sample = study.samples.codes[biopsy.rows[0]]
        adaptation.is_adapted[sample] = biopsy.model.batch.is_adapted
        adaptation.displacement[sample] = biopsy.model.batch.displacement
        adaptation.relabelled[sample] = biopsy.flags.relabelled
        if biopsy.flags.offset is not None and not biopsy.label_counts.any():
            adaptation.offsets[sample] = biopsy.flags.offset
    return adaptation
