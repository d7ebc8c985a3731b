"""Fit a reference: classify each labelled cell without its donor, and learn from the mistakes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData

from .._input import obs, outputs
from .._input.obs import Coded, tally
from .._input.outputs import Outputs
from .._input.study import Study
from .._messages import examples, warn
from .._parallel import thread_map
from ..core._calibration import FLOOR, Calibration, best_sharpness, fit_logistic, matching_bias
from ..core._donors import MIN_CELLS, HeldOut, learn_variation
from ..core._estimators import rates
from ..core._misfit import Appearance, learn_norms
from ._classifier import Classifier
from ._reference import Evidence, Reference, calibrated, label_table, namesakes
from ._training import Training, recipe, thinned

N_FOLDS = 4
FULLY_LABELLED = 0.99
BLEND_SHARPNESS = 1.2  # the blend's fitted sharpness is drawn halfway to this
BIAS_DONORS = 10  # with this many donors, half of the held-out cells' mean bias is corrected
CALIBRATION_CELLS = 30_000
MOST_SAMPLES, SAMPLE_CELLS = 100, 2000  # that the variation between donors is learned from
STORED_NUMBERS = 4_000_000  # of held-out probabilities

Names = Sequence[Any] | str | None


class Roles(NamedTuple):
    """Marks, among all cells, for those that train the classifier and those that measure its errors."""

    train: np.ndarray
    measure: np.ndarray
    selective: bool


def cells_of(names: Names, samples: Coded, argument: str) -> np.ndarray:
    """Mark the cells of the named samples."""
    wanted = obs.markers(names)
    if unknown := sorted(set(wanted) - set(samples.names.tolist())):
        raise ValueError(f"`{argument}` names {examples(unknown)}, but the samples are {examples(samples.names, 20)}.")
    return np.isin(samples.names, wanted)[samples.codes]


def check_labels(adata: AnnData, labels: Coded) -> None:
    """Refuse labels from which nothing can be learned."""
    if not len(labels.names):
        raise ValueError(
            "No cell has a label. Name a column with labels in `label_key`, or pass a `reference`. "
            f"`obs` has: {examples(adata.obs.columns, 40)}."
        )
    if len(labels.names) < 2:
        raise ValueError(f"The labelled cells must be of two or more types, but are all {examples(labels.names)}.")


def fully_labelled(samples: Coded, labelled: np.ndarray) -> np.ndarray:
    """Mark the cells of samples in which hardly a label is missing. Elsewhere the hard cells may have been skipped."""
    return (np.bincount(samples.codes, labelled) >= FULLY_LABELLED * np.bincount(samples.codes))[samples.codes]


def _roles(study: Study, labelled: np.ndarray, atlas_samples: Names, labelled_samples: Names) -> Roles:
    atlas = cells_of(atlas_samples, study.samples, "atlas_samples")
    measure = ~atlas if labelled_samples is None else cells_of(labelled_samples, study.samples, "labelled_samples")
    if (atlas & measure).any():
        raise ValueError("`atlas_samples` and `labelled_samples` must not overlap: errors need unseen cells.")
    train, measure = labelled & (measure if atlas_samples is None else atlas), labelled & measure
    if not train.any() or not measure.any():
        raise ValueError("Both the atlas and the samples that measure its errors need labelled cells.")
    complete = measure & fully_labelled(study.samples, labelled)
    return Roles(train, complete if complete.any() else measure, selective=not complete.any())


def donor_folds(donors: Coded, cells: np.ndarray, n_folds: int) -> np.ndarray:
    """Deal the donors of the marked cells into folds, largest first. Return each cell's fold, or -1."""
    sizes = np.bincount(donors.codes[cells], minlength=len(donors.names))
    return np.where(cells, np.lexsort((donors.names, -sizes)).argsort()[donors.codes] % n_folds, -1)


class Unseen(NamedTuple):
    """The measuring cells, in their order, as seen by classifiers that did not learn from them."""

    outputs: Outputs
    folds: np.ndarray
    sizes: np.ndarray  # of each type among the training cells, per fold
    appearances: list[Appearance]


def _cross_fit(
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


def _supplied(study: Study, given: Outputs, labels: Coded, roles: Roles) -> Unseen:
    found, truth = supplied_errors(given, labels, roles.measure), labels.codes[roles.measure]
    folds = donor_folds(study.donors, roles.measure, N_FOLDS)[roles.measure]
    sizes = [
        np.bincount(truth[(folds != f) | (folds.max() == 0)], minlength=len(labels.names))
        for f in range(folds.max() + 1)
    ]
    return Unseen(found, folds, np.stack(sizes), [])


def _fit_calibration(
    probabilities: np.ndarray, truth: np.ndarray, named: np.ndarray, n_donors: int, *, blend: bool
) -> Calibration:
    """Sharpen and shift probabilities that have the types' names. Map any others to the types by regression."""
    n_types, n_outputs = named.shape
    floor = FLOOR if blend else 0.01 / n_outputs
    logs = np.log(probabilities + np.float32(floor))
    if not np.array_equal(named, np.eye(n_types)):
        centre, scale = logs.mean(0), 2 * logs.std(0).mean() + 1e-6
        slopes, bias = fit_logistic((logs - centre) / scale, truth, n_types)
        return Calibration(slopes / scale, bias - centre @ slopes / scale, floor)
    sharpness = best_sharpness(logs, truth)
    slopes = np.eye(n_types) * ((sharpness * BLEND_SHARPNESS) ** 0.5 if blend else sharpness)
    sharpened = Calibration(slopes, np.zeros(n_types), floor)(probabilities)
    doubt = BIAS_DONORS / n_donors if blend else 0  # another classifier may have learned at any composition
    return Calibration(slopes, matching_bias(sharpened, truth, doubt=doubt, precision=2), floor)


def _calibrate(
    unseen: Unseen, truth: np.ndarray, named: np.ndarray, n_donors: int, classifier: Any, rng: np.random.Generator
) -> tuple[Calibration | None, np.ndarray]:
    """Return the calibration, and the calibrated probabilities of the measuring cells."""
    learnable = unseen.sizes[unseen.folds, truth] > 0
    learnable |= not learnable.any()

    def fitted(cells: np.ndarray) -> tuple[Calibration | None, np.ndarray]:
        table = label_table(tally(truth[cells], unseen.outputs.codes[cells], named.shape), named)
        if unseen.outputs.probabilities is None:
            return None, table
        rows = np.flatnonzero(cells)
        rows = np.sort(rng.permutation(rows)[:CALIBRATION_CELLS])
        blend = classifier == "blend"
        return _fit_calibration(unseen.outputs.probabilities[rows], truth[rows], named, n_donors, blend=blend), table

    calibration, table = fitted(learnable)
    result = calibrated(unseen.outputs, calibration, table)
    if classifier is None and unseen.folds.max() > 0:  # the calibration is all that is learned, so it is cross-fitted
        for held in unseen.folds == np.arange(len(unseen.sizes))[:, None]:
            result[held] = calibrated(unseen.outputs.take(held), *fitted(~held))
    return calibration, result


def _fit_evidence(levels: np.ndarray, codes: np.ndarray, probabilities: np.ndarray, truth: np.ndarray) -> Evidence:
    logits = np.zeros((len(levels) + 2, probabilities.shape[1]))
    for level in np.unique(codes[codes >= 0]):
        logits[level] = matching_bias(probabilities[codes == level], truth[codes == level], doubt=0, precision=0.5)
    return Evidence(levels, logits)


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
    roles = _roles(study, labelled, atlas_samples, labelled_samples)
    own = roles.train | roles.measure
    labels = Coded(np.where(own, study.labels.codes, -1), study.labels.names).take(np.arange(len(own)))
    check_labels(study.adata, labels)
    rows = np.flatnonzero(roles.measure)
    truth, donors, n_types = labels.codes[rows], study.donors.codes[rows], len(labels.names)
    choosing, training, calibrating, learning = rng.spawn(4)
    chosen, n_donors = _chosen_samples(study, rows, choosing), len(np.unique(donors))
    levels = None if study.evidence is None else outputs.evidence_levels(study.evidence.iloc[rows])

    if study.outputs is None:
        model, unseen = _cross_fit(study, labels, roles, chosen, classifier, training)
    else:
        model, unseen, classifier = None, _supplied(study, study.outputs, labels, roles), None
    named = namesakes(labels.names, unseen.outputs.names)
    calibration, probabilities = _calibrate(unseen, truth, named, n_donors, classifier, calibrating)
    # The methods that take probabilities as they come need one for each type.
    plain = unseen.outputs.probabilities if np.array_equal(named, np.eye(n_types)) else None
    plain = probabilities if plain is None else plain

    evidence = None
    if study.evidence is not None and levels is not None:
        codes = outputs.evidence_codes(study.evidence.iloc[rows], levels)
        evidence = _fit_evidence(levels, codes, probabilities, truth)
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
