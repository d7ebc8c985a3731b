"""Learn from a query's own labelled cells what they call the atlas's types, and where they draw the lines."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._classify import group_sums
from .._input import Coded, positions, tally
from ..core import fit_logistic, rates

MIN_RENAMING_CELLS = 3  # labelled cells of one of the atlas's types, from which their word for it is learned
MIN_KEPT_CELLS = 10  # in the query, for a type that no label speaks for to keep the atlas's name
N_ROUNDS = 30
FLOOR = 1e-4  # of the probabilities, so that labels can overrule the surest of them
PRECISIONS = (25.0, 5.0, 1.0, 0.2)  # of the correction's prior. Cross-validation chooses one
INTERCEPT_PRECISION = 1.0


class Vocabulary(NamedTuple):
    """The result's types, and how the atlas's types translate to them."""

    types: np.ndarray
    translation: np.ndarray  # rows sum to one, or to zero for a type that is dropped; (n_atlas_types, n_types)


def learn_vocabulary(
    atlas_types: np.ndarray, is_name: np.ndarray, probabilities: np.ndarray, is_labelled: np.ndarray, labels: Coded
) -> Vocabulary:
    """Translate each of the atlas's types to the labels that its cells have.

    Labels that are all among the atlas's names keep its whole vocabulary. Otherwise the result is in their words, with
    the atlas's name for any type that the query has and the labelled cells do not.

    Parameters
    ----------
    is_name
        Marks the types that are more than a placeholder, which any label may replace.
    probabilities
        Of `atlas_types`, for each of the query's cells.
    is_labelled, labels
        Marks the labelled ones, and gives their labels.
    """
    words = labels.names
    predicted = probabilities.argmax(1)
    counts = tally(predicted[is_labelled], labels.codes, (len(atlas_types), len(words)))
    has_namesake = positions(atlas_types, words) >= 0
    is_new_word = positions(words, atlas_types) < 0
    is_in_query = np.bincount(predicted, minlength=len(atlas_types)) >= MIN_KEPT_CELLS
    is_unseen = ~has_namesake & is_in_query & (counts.sum(1) < MIN_RENAMING_CELLS)
    if is_new_word.any():
        types = np.concatenate([words, atlas_types[is_unseen]])
    else:
        types = atlas_types[is_name | has_namesake | is_unseen]
    columns = positions(words, types)
    own_columns = positions(atlas_types, types)

    counts = _explained_counts(probabilities[is_labelled], labels.codes, counts)
    translation = np.zeros((len(atlas_types), len(types)))
    for row, own in enumerate(own_columns):
        # Between two of the atlas's names, a disagreement is about a line, which the correction moves.
        translation[row, columns] = counts[row] * (is_new_word if own >= 0 else 1)
        if own >= 0:
            translation[row, own] += counts[row, ~is_new_word].sum() + 1
    return Vocabulary(types, rates(translation).astype(np.float32))


def _explained_counts(probabilities: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Refit the counts of each type's labels by EM, so that errors which the probabilities foresee are not learned."""
    for _ in range(N_ROUNDS):
        shares = rates(counts.astype(float))
        likelihood = (probabilities * shares.T[labels]).sum(1, keepdims=True)
        counts = shares * group_sums(probabilities / (likelihood + 1e-12), labels, counts.shape[1]).T
    return counts


class Correction(NamedTuple):
    """A linear term in the query's own components, which is added to the translated log-probabilities."""

    slopes: np.ndarray
    intercepts: np.ndarray

    def __call__(self, probabilities: np.ndarray, embedding: np.ndarray) -> np.ndarray:
        logits = np.log(probabilities + np.float32(FLOOR)) + embedding @ self.slopes + self.intercepts
        return softmax(logits, axis=1)


class Lesson(NamedTuple):
    """A correction, and the labelled cells' probabilities under corrections that did not see them."""

    correction: Correction
    held_out: np.ndarray


def learn_correction(probabilities: np.ndarray, embedding: np.ndarray, labels: np.ndarray, folds: np.ndarray) -> Lesson:
    """Fit a penalised regression of the labels, which falls back on `probabilities` where they tell nothing."""
    embedding = embedding.astype(np.float32)
    offsets = np.log(probabilities + np.float32(FLOOR))
    centre = embedding.mean(0)
    unit = float(np.sqrt(embedding.var(0).mean())) if embedding.shape[1] else 0.0

    def fit(cells: np.ndarray, precision: float) -> Correction:
        scale = (unit or 1.0) * precision**0.5
        slopes, intercepts = fit_logistic(
            (embedding[cells] - centre) / scale,
            labels[cells],
            probabilities.shape[1],
            offsets=offsets[cells],
            intercept_precision=INTERCEPT_PRECISION,
        )
        return Correction(slopes / scale, intercepts - centre @ slopes / scale)

    def cross_fit(precision: float) -> np.ndarray:
        held_out = np.empty_like(probabilities)
        for fold in np.unique(folds):
            in_fold = folds == fold
            held_out[in_fold] = fit(~in_fold, precision)(probabilities[in_fold], embedding[in_fold])
        return held_out

    candidates = [cross_fit(precision) for precision in PRECISIONS]
    one_hot = np.eye(probabilities.shape[1], dtype=np.float32)[labels]
    best = int(np.argmin([((held_out - one_hot) ** 2).sum() for held_out in candidates]))
    return Lesson(fit(np.ones(len(labels), bool), PRECISIONS[best]), candidates[best])
