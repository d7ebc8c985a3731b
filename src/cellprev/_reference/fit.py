"""Fit a reference: classify each labelled cell without its donor, and learn from the mistakes."""

from typing import Any

import numpy as np

from .._classify import subsample
from .._input import Coded, Study, obs, outputs, tally
from .._parallel import one_blas_thread
from ..core import MIN_CELLS, HeldOut, learn_variation, rates
from .calibration import calibrate, match_names, outputs_are_types
from .cross_fitting import cross_fit_classifier, cross_fit_supplied
from .evidence import fit_evidence
from .misfit import fit_baseline
from .reference import Reference
from .roles import are_sorted, assign_roles, check_labels, sole_sources

MAX_SAMPLES = 100  # that the variation between donors is learned from
CELLS_PER_SAMPLE = 2000  # of each of those
STORED_NUMBERS = 4_000_000  # of held-out probabilities


def _variation_samples(study: Study, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the places in `rows` of the samples from which the variation between donors is learned."""
    large = [index for index in study.samples.take(rows).groups() if len(index) >= MIN_CELLS]
    chosen = np.sort(rng.permutation(len(large))[:MAX_SAMPLES])
    return [np.sort(rng.permutation(large[number])[:CELLS_PER_SAMPLE]) for number in chosen]


@one_blas_thread
def fit_reference(
    study: Study,
    usable: np.ndarray,
    classifier: Any,
    rng: np.random.Generator,
    atlas_samples: obs.Names = None,
    labelled_samples: obs.Names = None,
) -> Reference:
    """Fit a reference to the labelled cells among those that `usable` marks."""
    labelled = usable & (study.labels.codes >= 0)
    check_labels(study.adata, study.labels.take(labelled))
    roles = assign_roles(study, labelled, atlas_samples, labelled_samples)
    in_reference = roles.train | roles.measure
    labels = Coded(np.where(in_reference, study.labels.codes, -1), study.labels.names).used()
    check_labels(study.adata, labels)

    rows = np.flatnonzero(roles.measure)
    truth = labels.codes[rows]
    donors = study.donors.codes[rows]
    n_types = len(labels.names)
    is_held_out = np.ones(len(rows), bool)  # with its whole donor
    if atlas_samples is None:
        is_held_out = ~sole_sources(study.donors.codes[roles.train], labels.codes[roles.train])[
            roles.measure[roles.train]
        ]
    n_donors = max(1, len(np.unique(donors[is_held_out])))
    is_sorted = are_sorted(tally(study.samples.codes[rows], truth, (len(study.samples.names), n_types)))
    donors_per_type = max(1, round(n_donors / n_types)) if is_sorted else n_donors
    sample_rng, training_rng, calibration_rng = rng.spawn(3)
    samples = [index for index in _variation_samples(study, rows, sample_rng) if is_held_out[index[0]]]
    evidence_levels = None if study.evidence is None else outputs.evidence_levels(study.evidence.iloc[rows])

    if study.outputs is None:
        cross_fit = cross_fit_classifier(study, labels, roles, samples, classifier, training_rng)
    else:
        classifier = None
        cross_fit = cross_fit_supplied(study, study.outputs, labels, roles)
    same_name = match_names(labels.names, cross_fit.outputs.names)
    calibration, probabilities = calibrate(cross_fit, truth, same_name, donors_per_type, classifier, calibration_rng)
    # The methods that take probabilities as they come need one for each type.
    uncalibrated = cross_fit.outputs.probabilities
    if uncalibrated is None or not outputs_are_types(same_name):
        uncalibrated = probabilities

    evidence = None
    if study.evidence is not None and evidence_levels is not None:
        codes = outputs.evidence_codes(study.evidence.iloc[rows], evidence_levels)
        evidence = fit_evidence(evidence_levels, codes, probabilities, truth)
        probabilities = evidence.update(probabilities, codes)

    model = cross_fit.classifier
    if model is None:
        training_sizes = np.bincount(truth, minlength=n_types)
        prior = uncalibrated.mean(0, dtype=float)
        misfit_baseline = None
    else:
        training_sizes = model.sizes
        prior = rates(training_sizes)
        residuals = cross_fit.residuals if n_donors > 1 else []
        misfit_baseline = fit_baseline(residuals, n_types, n_features=len(model.centroids.whitener))

    fold_prevalences = rates(cross_fit.training_sizes)
    held_out = [
        HeldOut(donors[index[0]], truth[index], probabilities[index], fold_prevalences[cross_fit.folds[index[0]]])
        for index in samples
    ]
    if is_sorted:
        held_out = []  # they show neither how a tissue's composition varies, nor how that moves the classifier
    kept = subsample(truth, STORED_NUMBERS / n_types, calibration_rng)
    return Reference(
        types=labels.names,
        outputs=cross_fit.outputs.names,
        confusion=tally(truth, cross_fit.outputs.codes, same_name.shape),
        sizes=np.bincount(labels.codes[in_reference], minlength=n_types),
        classifier=model,
        samples=study.samples.take(in_reference).names,
        donors=study.donors.take(in_reference).names,
        keys=study.keys,
        calibration=calibration,
        evidence=evidence,
        variation=learn_variation(held_out, sizes=training_sizes, hard=calibration is None),
        misfit_baseline=misfit_baseline,
        profiles=cross_fit.profiles,
        prior=prior,
        held_out_labels=truth[kept],
        held_out_probabilities=uncalibrated[kept],
        selectively_labelled=roles.selective,
    )
