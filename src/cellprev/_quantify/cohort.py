"""A whole cohort's result: each method's fit of the unlabelled cells, with the labelled cells added."""

from typing import NamedTuple

import numpy as np

from .._input import Study, obs
from .._reference import Reference
from .._result import SCOPES, ConfusionResult, Merge, MethodResult, PrevalenceResult
from ..core import membership, population_draws, project_to_simplex, rates, recalibrate
from .fit import Fit, Settings, for_both_scopes
from .methods import METHODS
from .query import Query, read_query


class Quantified(NamedTuple):
    """The result, and the probabilities of every cell of the study under the first method."""

    result: PrevalenceResult
    probabilities: np.ndarray


def _empty_fit(types: np.ndarray, n_draws: int) -> Fit:
    """Return the fit of no biopsy, for a cohort that is labelled in full."""
    estimates = np.zeros((0, len(types)))
    draws = np.zeros((0, n_draws, len(types)))
    return Fit(Merge.none(types), for_both_scopes(estimates), for_both_scopes(draws), diagnostics={})


def _add_labelled(fit: Fit, label_counts: np.ndarray, n_unlabelled: np.ndarray, settings: Settings) -> MethodResult:
    """Extend a fit of the unlabelled cells to all cells of all samples."""
    label_counts = label_counts @ membership(fit.merge.groups)
    n_samples, n_groups = label_counts.shape
    n_cells = label_counts.sum(1) + n_unlabelled
    unlabelled_share = n_unlabelled / n_cells
    was_fitted = n_unlabelled > 0
    rng = settings.rng("known")
    estimates = {}
    draws = {}
    for scope in SCOPES:
        estimates[scope] = label_counts / n_cells[:, None]
        estimates[scope][was_fitted] += fit.estimates[scope] * unlabelled_share[was_fitted, None]
        n_draws = fit.draws[scope].shape[1]
        draws[scope] = np.zeros((n_samples, n_draws, n_groups), np.float32)
        draws[scope][was_fitted] = fit.draws[scope]
        for sample in np.flatnonzero(label_counts.any(1)):
            share = unlabelled_share[sample]
            labelled = rates(label_counts[sample])
            if scope == "population":  # in which both the labelled cells' composition and their share are uncertain
                labelled = population_draws(np.tile(label_counts[sample], (n_draws, 1)), rng)
                if was_fitted[sample]:
                    share = rng.beta(n_unlabelled[sample], label_counts[sample].sum(), (n_draws, 1))
            draws[scope][sample] = share * draws[scope][sample] + (1 - share) * labelled
    diagnostics = {}
    for name, values in fit.diagnostics.items():
        diagnostics[name] = np.full(n_samples, np.nan)
        diagnostics[name][was_fitted] = values
    return MethodResult(fit.merge, estimates, draws, diagnostics)


def _write_cell_probabilities(query: Query, fit: Fit, out: np.ndarray) -> None:
    """Write each unlabelled cell's probabilities, moved to its sample's estimated composition."""
    reference = query.reference
    groups = fit.merge.groups
    share_of_group = reference.sizes / np.bincount(groups, reference.sizes)[groups]
    for number, biopsy in enumerate(query.biopsies):
        if fit.probabilities is not None:
            out[biopsy.rows] = fit.probabilities[number]
            continue
        prevalence = project_to_simplex(fit.estimates["population"][number])[groups] * share_of_group
        probabilities = query.uncalibrated(biopsy) + 1e-12
        out[biopsy.rows] = recalibrate(probabilities, reference=reference.prior, prevalence=prevalence)


def quantify(
    study: Study,
    reference: Reference,
    methods: list[str],
    settings: Settings,
    *,
    cells: np.ndarray,
    hidden: np.ndarray,
    separate: bool,
) -> Quantified:
    """Estimate the samples of the marked `cells`, ignoring the labels of `hidden` ones.

    `separate` says that the reference came from another AnnData.
    """
    n_samples = len(study.samples.names)
    n_types = len(reference.types)
    labelled = cells & ~hidden & (study.labels.codes >= 0)
    unlabelled = cells & ~labelled
    labels = study.labels.take(labelled)
    label_codes = obs.located(labels.names, reference.types, "label_key")[labels.codes]
    label_counts = obs.tally(study.samples.codes[labelled], label_codes, (n_samples, n_types))
    n_unlabelled = np.bincount(study.samples.codes[unlabelled], minlength=n_samples)
    n_cells = label_counts.sum(1) + n_unlabelled
    has_cells = n_cells > 0
    probabilities = np.zeros((len(cells), n_types), np.float32)
    probabilities[labelled, label_codes] = 1

    query = None
    reasons = np.full(n_samples, "", object)
    n_unknown = np.zeros(n_samples)
    if unlabelled.any():
        query = read_query(study, reference, unlabelled, label_counts, separate=separate)
        for sample, biopsy in zip(np.flatnonzero(n_unlabelled), query.biopsies, strict=True):
            reasons[sample] = "; ".join(biopsy.flags.reasons)
            n_unknown[sample] = biopsy.flags.unknown_fraction * n_unlabelled[sample]

    results = {}
    for name in methods:
        if query is None:
            fit = _empty_fit(reference.types, settings.n_draws)
        else:
            fit = METHODS[name].fit(query, settings)
            if name == methods[0]:
                _write_cell_probabilities(query, fit, probabilities)
        results[name] = _add_labelled(fit, label_counts[has_cells], n_unlabelled[has_cells], settings)

    result = PrevalenceResult(
        types=reference.types,
        samples=study.samples.names[has_cells],
        n_cells=n_cells[has_cells],
        n_labelled=label_counts.sum(1)[has_cells],
        reasons=reasons[has_cells].astype(str),
        unknown_fraction=n_unknown[has_cells] / n_cells[has_cells],
        confusion=ConfusionResult(reference.types, reference.outputs, reference.confusion.copy()),
        reference_n_donors=len(reference.donors),
        reference_n_cells=int(reference.sizes.sum()),
        methods=results,
    )
    return Quantified(result, probabilities)
