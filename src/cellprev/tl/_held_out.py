"""Each labelled cell's outputs, from a classifier that never saw its donor."""

from typing import Any, NamedTuple

import numpy as np

from .._input import Coded, Outputs, Study, obs
from .._messages import warn
from .._parallel import thread_map
from ..core import Appearance
from ._classifier import Classifier
from ._roles import Roles, donor_folds
from ._training import Training, recipe

N_FOLDS = 4


class Unseen(NamedTuple):
    """The measuring cells, in their order, as seen by classifiers that did not learn from them."""

    outputs: Outputs
    folds: np.ndarray
    sizes: np.ndarray  # of each type among the training cells, per fold
    appearances: list[Appearance]


def cross_fit(
    study: Study, labels: Coded, roles: Roles, chosen: list[np.ndarray], classifier: Any, rng: np.random.Generator
) -> tuple[Classifier, Unseen]:
    trainable = Coded(np.where(roles.train, labels.codes, -1), labels.names)
    training = Training.read(study.cells, trainable, recipe(classifier), study.keys.use_rep, rng)
    folds = donor_folds(study.donors, roles.train, N_FOLDS)
    if not (roles.train & roles.measure).any():  # the paper's split
        folds = np.where(roles.measure, 0, -1)
    elif folds.max() == 0:  # one donor: deal out each type's cells
        order = np.r_[training.rows, np.setdiff1d(np.flatnonzero(roles.train), training.rows)]
        folds[order[np.argsort(labels.codes[order], kind="stable")]] = np.arange(len(order)) % N_FOLDS
    used = np.unique(folds[roles.measure])
    subsets = [roles.train] + [roles.train & (folds != fold) for fold in used if roles.train[folds == fold].any()]
    jobs = list(zip(subsets, rng.spawn(len(subsets)), strict=True))
    final, *partial = thread_map(lambda job: training.fit(*job), jobs, "Training")

    rows = np.flatnonzero(roles.measure)
    probabilities, appearances = np.empty((len(rows), len(labels.names)), np.float32), []
    for fold, model in zip(used, partial or [final], strict=True):
        held = rows[folds[rows] == fold]
        scan = model.scan(study.cells, held, study.samples.codes)
        probabilities[folds[rows] == fold] = scan.cells.probabilities
        for sample in (rows[index] for index in chosen if (folds[rows[index]] == fold).all()):
            appearances.append(scan.appearance(study.samples.codes[sample[0]], np.searchsorted(held, sample)))
    sizes = np.stack([model.sizes for model in partial or [final]])
    found = Outputs(labels.names, probabilities.argmax(1), probabilities)
    return final, Unseen(found, np.searchsorted(used, folds[rows]), sizes, appearances)


def supplied_errors(given: Outputs, labels: Coded, cells: np.ndarray) -> Outputs:
    """Return the marked cells' outputs, in the order of the types if that is what they are."""
    found = given.take(cells).used()
    if (obs.positions(found.names, labels.names) >= 0).all() and 2 * len(found.names) > len(labels.names):
        found = found.ordered(labels.names)
    if (obs.positions(found.names, labels.names)[found.codes] == labels.codes[cells]).all():
        warn(
            "The predictions equal the labels on every labelled cell, so the classifier probably saw these cells in "
            "training. Its errors are then understated, and so are the intervals. Use cells that it never saw."
        )
    return found


def supplied(study: Study, given: Outputs, labels: Coded, roles: Roles) -> Unseen:
    found, truth = supplied_errors(given, labels, roles.measure), labels.codes[roles.measure]
    folds = donor_folds(study.donors, roles.measure, N_FOLDS)[roles.measure]
    sizes = [
        np.bincount(truth[(folds != f) | (folds.max() == 0)], minlength=len(labels.names))
        for f in range(folds.max() + 1)
    ]
    return Unseen(found, folds, np.stack(sizes), [])
