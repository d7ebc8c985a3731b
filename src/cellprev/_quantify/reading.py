"""From a study and a reference to a `Query`: classify the cells, flag the samples, and learn from any labels."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._input import Outputs, Study, obs, outputs
from .._parallel import thread_map
from .._reference import Reference, fully_labelled
from .._result import NOT_IN_REFERENCE
from ..core import learn_variation, rates
from .batches import Batch
from .fit import Settings
from .flags import flags_from_features, flags_from_outputs, with_selective_labels
from .query import BatchModel, Biopsy, Query
from .scanning import Scanned, scan_cells, warn_of_overlap, warn_of_unnamed_genes
from .teaching import teach


def label_counts(study: Study, labelled: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Count the marked cells by sample and type."""
    labels = study.labels.take(labelled)
    codes = obs.located(labels.names, types, "label_key")[labels.codes]
    return obs.tally(study.samples.codes[labelled], codes, (len(study.samples.names), len(types)))


def read_query(
    study: Study,
    reference: Reference,
    settings: Settings,
    *,
    labelled: np.ndarray,
    unlabelled: np.ndarray,
    separate: bool,
) -> Query:
    """Classify the cells that `unlabelled` marks, and check each sample against the reference.

    `separate` says that the reference came from another AnnData. The query must then be checked against it, and the
    query's fully labelled samples have something to teach.
    """
    teaches = labelled & fully_labelled(study.samples, labelled) & separate
    has_own_words = bool((obs.positions(study.labels.take(teaches).names, reference.types) < 0).any())
    if not has_own_words:
        label_counts(study, labelled, reference.types)  # refuses any other word before the long work
    rows = np.flatnonzero(unlabelled | teaches)
    teaches = teaches[rows]
    has_labels = np.bincount(study.samples.codes, labelled) > 0
    is_new = separate | ~has_labels[study.samples.codes[rows]]
    scanned = scan_cells(study, reference, rows, settings, is_new=is_new, teaches=teaches)

    estimated = np.flatnonzero(~teaches)
    samples = [estimated[index] for index in study.samples.take(rows[estimated]).groups()]
    warn_of_overlap(study, reference, scanned, [places for places in samples if is_new[places[0]]])
    if separate:
        warn_of_unnamed_genes(reference)

    query = _in_reference_types(study, reference, scanned, settings)
    if scanned.scan is None:
        codes = [scanned.outputs.codes[places] for places in samples]
        flags = list(thread_map(partial(flags_from_outputs, query.confusion, query.same_name), codes, "Checking"))
    else:
        flags = flags_from_features(study, reference, scanned, samples)

    # In the reference's own study and words, a few more donors add little to what it has learned from its own.
    changed = [batch for batch in scanned.adaptation.batches if batch.is_adapted or batch.populations]
    if has_own_words or any(teaches[batch.places].any() for batch in changed):
        query = teach(study, query, scanned, teaches, settings)
    if query.reference.selectively_labelled:
        flags = [with_selective_labels(sample_flags) for sample_flags in flags]

    counts = label_counts(study, labelled, query.reference.types)
    batch_numbers = scanned.adaptation.batch_numbers()
    biopsies = []
    for places, sample_flags in zip(samples, flags, strict=True):
        first = rows[places[0]]
        sample = study.samples.codes[first]
        model = query.models[batch_numbers[places[0]]]
        biopsies.append(Biopsy(study.samples.name_of(first), rows[places], places, counts[sample], sample_flags, model))
    return replace(query, biopsies=biopsies)


def _in_reference_types(study: Study, reference: Reference, scanned: Scanned, settings: Settings) -> Query:
    """Return the query before any labels are learned, and as yet without biopsies."""
    evidence_codes = None
    if reference.evidence is not None and study.evidence is not None:
        evidence_codes = outputs.evidence_codes(study.evidence.iloc[scanned.rows], reference.evidence.levels)
    models = [_batch_model(reference, scanned, batch, settings) for batch in scanned.adaptation.batches]

    cell_outputs = scanned.outputs
    novelty = scanned.adaptation.novelty
    is_novel = novelty > 0.5
    has_novel_type = bool(is_novel.any()) and obs.positions([NOT_IN_REFERENCE], reference.types)[0] < 0
    if has_novel_type:
        codes = np.where(is_novel, len(reference.types), cell_outputs.codes)
        reference = _with_novel_type(reference, int(is_novel.sum()), float(is_novel.mean()))
        cell_outputs = Outputs(reference.outputs, codes, cell_outputs.probabilities)
    return Query(reference, cell_outputs, evidence_codes, novelty, has_novel_type, models)


def _batch_model(reference: Reference, scanned: Scanned, batch: Batch, settings: Settings) -> BatchModel:
    if not batch.is_adapted:
        return BatchModel(batch, reference.prior, reference.variation)
    assert scanned.outputs.probabilities is not None
    is_known = np.zeros(len(scanned.rows), np.float32)
    is_known[batch.places] = scanned.adaptation.novelty[batch.places] <= 0.5
    sizes = (is_known @ scanned.outputs.probabilities).astype(float) + 0.5
    # The reference's donors measured another classifier, so this one's variation is the prior.
    variation = learn_variation([], np.maximum(sizes, reference.sizes), settings.rng("variation"))
    # Its probabilities were made for the batch's composition, so Bayes' rule moves them to a sample's in full.
    variation = replace(variation, sizes=sizes, power=1.0)
    return BatchModel(batch, rates(sizes), variation, is_calibrated=True, study_confusion=reference.confusion)


def _with_novel_type(reference: Reference, n_cells: int, share: float) -> Reference:
    """Add a type for the novel cells. The methods that correct for the classifier's errors take it to have none."""
    n_types = len(reference.types)
    types = np.append(reference.types, NOT_IN_REFERENCE)
    confusion = np.pad(reference.confusion, (0, 1))
    confusion[-1, -1] = n_cells
    held_out = np.pad(reference.held_out_probabilities, (0, 1))
    held_out[-1, -1] = 1
    return replace(
        reference,
        types=types,
        outputs=types,
        confusion=confusion,
        sizes=np.append(reference.sizes, n_cells),
        prior=np.append((1 - share) * reference.prior, share),
        held_out_labels=np.append(reference.held_out_labels, n_types),
        held_out_probabilities=held_out,
    )
