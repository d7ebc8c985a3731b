"""The paper's design of an atlas, labelled samples and biopsies.

The labelled samples name the types, correct the atlas's classifier, and measure its errors in their own study.
"""

from dataclasses import replace

import numpy as np

from .._adapt import learn_correction, learn_vocabulary
from .._classify import subsample
from .._input import Outputs, Study, obs
from .._reference import held_out_folds
from .._result import NOT_IN_REFERENCE
from ..core import HeldOut, learn_variation, rates
from .batches import Batch
from .fit import Settings
from .query import Query
from .scanning import Scanned

N_FOLDS = 4
TEACHING_CELLS = 10_000  # of each batch


def teach(study: Study, query: Query, scanned: Scanned, teaches: np.ndarray, settings: Settings) -> Query:
    """Return the query in the words of the scanned cells that `teaches` marks, corrected by their labels."""
    rng = settings.rng("teaching")
    rows = scanned.rows
    atlas = query.reference
    probabilities = np.empty((len(rows), len(atlas.types)), np.float32)
    for model in query.models:
        places = model.batch.places
        probabilities[places] = query.with_novel_type(query.calibrated(places, model), places)

    words = study.labels.take(rows[teaches])
    is_name = atlas.types != NOT_IN_REFERENCE
    types, translation = learn_vocabulary(atlas.types, is_name, probabilities, teaches, words)
    labels = np.full(len(rows), -1)
    labels[teaches] = obs.positions(words.names, types)[words.codes]
    probabilities = probabilities @ translation + np.float32(1e-9)
    probabilities /= probabilities.sum(1, keepdims=True)

    is_measured = np.zeros(len(rows), bool)
    for batch in scanned.adaptation.batches:
        index = np.flatnonzero(teaches[batch.places])
        if len(index) < N_FOLDS:
            continue
        index = index[subsample(labels[batch.places[index]], TEACHING_CELLS, rng)]
        teachers = batch.places[index]
        embedding = _embedding(study, scanned, batch)
        folds = held_out_folds(study.donors.take(rows[teachers]), labels[teachers], N_FOLDS)
        lesson = learn_correction(probabilities[teachers], embedding[index], labels[teachers], folds)
        probabilities[batch.places] = lesson.correction(probabilities[batch.places], embedding)
        probabilities[teachers] = lesson.held_out
        is_measured[teachers] = True

    measured = np.flatnonzero(is_measured if is_measured.any() else teaches)
    # An adapted classifier assumes the composition of the whole query, and any other now that of the labelled cells.
    is_adapted = any(batch.is_adapted for batch in scanned.adaptation.batches)
    prior = rates((probabilities if is_adapted else probabilities[measured]).sum(0, dtype=float) + 0.5)
    samples = [measured[index] for index in study.samples.take(rows[measured]).groups()]
    held_out = [HeldOut(study.donors.codes[rows[p[0]]], labels[p], probabilities[p], prior) for p in samples]
    sizes = np.bincount(labels[teaches], minlength=len(types)) + atlas.sizes @ translation
    variation = learn_variation(held_out, sizes=sizes, prevalence=prior, hard=query.outputs.probabilities is None)
    outputs = Outputs(types, probabilities.argmax(1), probabilities)
    reference = replace(
        atlas,
        types=types,
        outputs=types,
        confusion=obs.tally(labels[measured], outputs.codes[measured], (len(types), len(types))),
        sizes=sizes,
        held_out_labels=labels[measured],
        held_out_probabilities=probabilities[measured],
        selectively_labelled=False,
    )
    # A batch without labels of its own is to these labels what a query is to a reference.
    models = [
        model._replace(
            prior=prior,
            variation=variation,
            is_calibrated=True,
            study_confusion=None if is_measured[model.batch.places].any() else reference.confusion,
        )
        for model in query.models
    ]
    return Query(reference, outputs, None, np.zeros(len(rows), np.float32), has_novel_type=False, models=models)


def _embedding(study: Study, scanned: Scanned, batch: Batch) -> np.ndarray:
    """Return the batch's own components, or else the user's embedding. With neither, only the intercepts are fitted."""
    if batch.embedding is not None:
        return batch.embedding
    if study.keys.use_rep is not None:
        return np.asarray(study.cells)[scanned.rows[batch.places]]
    return np.zeros((len(batch.places), 0), np.float32)
