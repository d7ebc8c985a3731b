"""Each labelled cell's outputs, from a classifier that never saw its donor."""

from typing import Any, NamedTuple

import numpy as np

from .._adapt import Profiles, fit_profiles
from .._classify import Classifier, Residuals, TrainingSet, recipe_for
from .._input import Coded, Outputs, Study, positions
from .._messages import warn
from .._parallel import thread_map
from .leakage import error_rate, warn_if_flawless, warn_if_too_good
from .roles import Roles, held_out_folds

N_FOLDS = 4


class CrossFit(NamedTuple):
    """The measuring cells, in their order, as seen by classifiers that did not learn from them."""

    classifier: Classifier | None  # the final one, from all training cells. There is none for supplied outputs
    outputs: Outputs
    folds: np.ndarray
    training_sizes: np.ndarray  # (n_folds, n_types)
    residuals: list[Residuals]  # of the samples that were asked for
    profiles: Profiles | None = None


def _folds(study: Study, labels: Coded, roles: Roles, training: TrainingSet) -> np.ndarray:
    """Return the fold in which each cell is held out, or -1."""
    if not (roles.train & roles.measure).any():  # the paper's split
        return np.where(roles.measure, 0, -1)
    left_over = np.setdiff1d(np.flatnonzero(roles.train), training.rows)
    rows = np.r_[training.rows, left_over]
    folds = np.full(len(roles.train), -1)
    folds[rows] = held_out_folds(study.donors.take(rows), labels.codes[rows], N_FOLDS)
    return folds


def cross_fit_classifier(
    study: Study, labels: Coded, roles: Roles, samples: list[np.ndarray], classifier: Any, rng: np.random.Generator
) -> CrossFit:
    """Train the final classifier and one for each fold. `samples` holds places among the measuring cells."""
    training_labels = Coded(np.where(roles.train, labels.codes, -1), labels.names)
    recipe = recipe_for(classifier, study.keys.use_rep)
    training = TrainingSet.read(study.cells, training_labels, study.samples.codes, recipe, study.keys.use_rep, rng)
    folds = _folds(study, labels, roles, training)
    used_folds = np.unique(folds[roles.measure])
    subsets = [roles.train]
    subsets += [roles.train & (folds != fold) for fold in used_folds if roles.train[folds == fold].any()]
    jobs = list(zip(subsets, rng.spawn(len(subsets)), strict=True))
    final, *fold_models = thread_map(lambda job: training.fit(*job), jobs, "Training")
    fold_models = fold_models or [final]  # in the paper's split, the final one never saw the measuring cells

    rows = np.flatnonzero(roles.measure)
    probabilities = np.empty((len(rows), len(labels.names)), np.float32)
    residuals = []
    for fold, model in zip(used_folds, fold_models, strict=True):
        in_fold = folds[rows] == fold
        held_out = rows[in_fold]
        scan = model.scan(study.cells, held_out, study.samples.codes)
        probabilities[in_fold] = scan.cells.probabilities
        for index in samples:
            if in_fold[index].all():
                sample = study.samples.codes[rows[index[0]]]
                residuals.append(scan.residuals(sample, np.searchsorted(held_out, rows[index])))
    profiles = None
    if classifier == "blend" and not isinstance(training.x, np.ndarray):
        donors = study.donors.codes[training.rows]
        profiles = fit_profiles(training.x, labels.codes[training.rows], donors, rng)
    return CrossFit(
        classifier=final,
        outputs=Outputs(labels.names, probabilities.argmax(1), probabilities),
        folds=np.searchsorted(used_folds, folds[rows]),
        training_sizes=np.stack([model.sizes for model in fold_models]),
        residuals=residuals,
        profiles=profiles,
    )


def supplied_outputs(supplied: Outputs, labels: Coded, cells: np.ndarray) -> Outputs:
    """Return the marked cells' outputs, in the order of the types if that is what they are."""
    outputs = supplied.take(cells).used().spelled_as(labels.names)
    all_are_types = (positions(outputs.names, labels.names) >= 0).all()
    if all_are_types and 2 * len(outputs.names) > len(labels.names):
        outputs = outputs.ordered(labels.names)
    warn_if_flawless(error_rate(outputs, labels.names, labels.codes[cells]))
    return outputs


def cross_fit_supplied(study: Study, supplied: Outputs, labels: Coded, roles: Roles) -> CrossFit:
    """Deal the user's own outputs into folds, over which their calibration can be cross-fitted."""
    outputs = supplied_outputs(supplied, labels, roles.measure)
    truth = labels.codes[roles.measure]
    if "majority_voting" in (study.keys.prediction_key or ""):
        warn(
            "Predictions by majority vote are wrong for whole clusters at a time, which no correction can undo. Pass "
            "CellTypist's per-cell `predicted_labels` or its probabilities."
        )
    warn_if_too_good(study, labels, roles.measure, error_rate(outputs, labels.names, truth))
    donors = study.donors.take(roles.measure)
    folds = np.zeros(len(truth), int)
    if len(donors.names) > 1:
        folds = np.unique(held_out_folds(donors, truth, N_FOLDS), return_inverse=True)[1]
    n_folds = folds.max() + 1
    training_labels = [truth[folds != fold] for fold in range(n_folds)] if n_folds > 1 else [truth]
    sizes = np.stack([np.bincount(codes, minlength=len(labels.names)) for codes in training_labels])
    return CrossFit(classifier=None, outputs=outputs, folds=folds, training_sizes=sizes, residuals=[])
