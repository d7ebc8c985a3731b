"""Fit a reference: classify each labelled cell without its donor, and learn from the mistakes."""

from typing import Any

import numpy as np

from .._input import Coded, Study, outputs, tally
from ..core import MIN_CELLS, HeldOut, learn_norms, learn_variation, rates
from ._calibrating import calibrate, fit_evidence
from ._held_out import cross_fit, supplied
from ._reference import Reference, are_the_types, namesakes
from ._roles import Names, check_labels, roles_of
from ._training import thinned

MOST_SAMPLES, SAMPLE_CELLS = 100, 2000  # that the variation between donors is learned from
STORED_NUMBERS = 4_000_000  # of held-out probabilities


def _chosen_samples(study: Study, rows: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Return the places in `rows` of the samples from which the variation between donors is learned."""
    groups = [index for index in study.samples.take(rows).groups() if len(index) >= MIN_CELLS]
    groups = [groups[i] for i in np.sort(rng.permutation(len(groups))[:MOST_SAMPLES])]
    return [np.sort(rng.permutation(index)[:SAMPLE_CELLS]) for index in groups]


def fit(
    study: Study,
    usable: np.ndarray,
    classifier: Any,
    rng: np.random.Generator,
    atlas_samples: Names = None,
    labelled_samples: Names = None,
) -> Reference:
    """Fit a reference to the labelled cells among those that `usable` marks."""
    labelled = usable & (study.labels.codes >= 0)
    check_labels(study.adata, study.labels.take(labelled))
    roles = roles_of(study, labelled, atlas_samples, labelled_samples)
    own = roles.train | roles.measure
    labels = Coded(np.where(own, study.labels.codes, -1), study.labels.names).take(np.arange(len(own)))
    check_labels(study.adata, labels)
    rows = np.flatnonzero(roles.measure)
    truth, donors, n_types = labels.codes[rows], study.donors.codes[rows], len(labels.names)
    choosing, training, calibrating, learning = rng.spawn(4)
    chosen, n_donors = _chosen_samples(study, rows, choosing), len(np.unique(donors))
    levels = None if study.evidence is None else outputs.evidence_levels(study.evidence.iloc[rows])

    if study.outputs is None:
        model, unseen = cross_fit(study, labels, roles, chosen, classifier, training)
    else:
        model, unseen, classifier = None, supplied(study, study.outputs, labels, roles), None
    named = namesakes(labels.names, unseen.outputs.names)
    calibration, probabilities = calibrate(unseen, truth, named, n_donors, classifier, calibrating)
    # The methods that take probabilities as they come need one for each type.
    plain = unseen.outputs.probabilities if are_the_types(named) else None
    plain = probabilities if plain is None else plain

    evidence = None
    if study.evidence is not None and levels is not None:
        codes = outputs.evidence_codes(study.evidence.iloc[rows], levels)
        evidence = fit_evidence(levels, codes, probabilities, truth)
        probabilities = evidence.applied(probabilities, codes)

    held_out = [
        HeldOut(donors[index[0]], truth[index], probabilities[index], rates(unseen.sizes[unseen.folds[index[0]]]))
        for index in chosen
    ]
    sizes = np.bincount(truth, minlength=n_types) if model is None else model.sizes
    stored = thinned(truth, STORED_NUMBERS / n_types, calibrating)
    appearances = unseen.appearances if n_donors > 1 else []
    return Reference(
        types=labels.names,
        outputs=unseen.outputs.names,
        confusion=tally(truth, unseen.outputs.codes, named.shape),
        sizes=np.bincount(labels.codes[own], minlength=n_types),
        classifier=model,
        samples=study.samples.take(own).names,
        donors=study.donors.take(own).names,
        keys=study.keys,
        calibration=calibration,
        evidence=evidence,
        variation=learn_variation(held_out, sizes, learning, hard=calibration is None),
        norms=None if model is None else learn_norms(appearances, n_types, len(model.landmarks.whitener)),
        prior=plain.mean(0, dtype=float) if model is None else rates(sizes),
        held_out_labels=truth[stored],
        held_out_probabilities=plain[stored],
        selectively_labelled=roles.selective,
    )
