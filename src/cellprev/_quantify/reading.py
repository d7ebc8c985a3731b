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
from .checks import checked_types, with_held_out_outputs
from .fit import Settings
from .flags import flags_from_features, flags_from_outputs, with_selective_labels
from .query import BatchModel, Biopsy, Query
from .scanning import Scanned, scan_cells, warn_of_overlap, warn_of_unnamed_genes
from .supplied import check_embedding, check_sureness
from .teaching import teach

STUDY_SD = 2.0  # of the bias in each logit that the samples of another study share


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
    learned_checks: np.ndarray | None,
) -> Query:
    """Classify the cells that `unlabelled` marks, and check each sample against the reference.

    `separate` says that the reference came from another AnnData. The query must then be checked against it, and the
    query's fully labelled samples have something to teach. `learned_checks` holds the rows of the checked cells that it
    was fitted to, if there was nothing else to fit it to.
    """
    teaches = labelled & fully_labelled(study, labelled) & separate
    has_own_words = bool((obs.positions(study.labels.take(teaches).names, reference.types) < 0).any())
    if not has_own_words:
        label_counts(study, labelled, reference.types)  # refuses any other word before the long work
        checked_types(study, unlabelled, np.append(reference.types, NOT_IN_REFERENCE))
    rows = np.flatnonzero(unlabelled | teaches)
    teaches = teaches[rows]
    has_labels = np.bincount(study.samples.codes, labelled) > 0
    is_new = (separate | ~has_labels[study.samples.codes[rows]]) & (learned_checks is None)
    scanned = scan_cells(study, reference, rows, settings, is_new=is_new, teaches=teaches)
    if learned_checks is not None:
        scanned = with_held_out_outputs(scanned, reference, learned_checks)

    estimated = np.flatnonzero(~teaches)
    samples = [estimated[index] for index in study.samples.take(rows[estimated]).groups()]
    warn_of_overlap(study, reference, scanned, [places for places in samples if is_new[places[0]]])
    if separate:
        warn_of_unnamed_genes(reference)

    query = _in_reference_types(study, reference, scanned)
    if scanned.scan is None:
        codes = [scanned.outputs.codes[places] for places in samples]
        flags = list(thread_map(partial(flags_from_outputs, query.confusion, query.same_name), codes, "Checking"))
    else:
        flags = flags_from_features(study, reference, scanned, samples)
        if study.keys.use_rep is not None:
            check_embedding(study, query, scanned, samples, flags, separate=separate)

    # In the reference's own study and words, a few more donors add little to what it has learned from its own.
    changed = [batch for batch in scanned.adaptation.batches if batch.is_adapted or batch.populations]
    is_taught = has_own_words or any(teaches[batch.places].any() for batch in changed)
    if is_taught:
        query = teach(study, query, scanned, teaches, settings)
    if query.reference.selectively_labelled:
        flags = [with_selective_labels(sample_flags) for sample_flags in flags]

    checked = np.full(len(rows), -1)
    checked[estimated] = checked_types(study, rows[estimated], query.reference.types)
    models = [
        model._replace(
            # Checked cells that the classifier learned from must not count twice, so its level is taken as unknown.
            study_sd=0.0 if model.study_confusion is None and learned_checks is None else STUDY_SD,
            has_checks=bool((checked[model.batch.places] >= 0).any()),
        )
        for model in query.models
    ]
    counts = label_counts(study, labelled, query.reference.types)
    batch_numbers = scanned.adaptation.batch_numbers()
    biopsies = [
        Biopsy(
            name=study.samples.name_of(rows[places[0]]),
            rows=rows[places],
            places=places,
            checked=checked[places],
            label_counts=counts[study.samples.codes[rows[places[0]]]],
            flags=sample_flags,
            model=models[batch_numbers[places[0]]],
        )
        for places, sample_flags in zip(samples, flags, strict=True)
    ]
    query = replace(query, models=models, biopsies=biopsies)
    return check_sureness(query) if study.keys.probability_key is not None and not is_taught else query


def _in_reference_types(study: Study, reference: Reference, scanned: Scanned) -> Query:
    """Return the query before any labels are learned, and as yet without biopsies."""
    evidence_codes = None
    if reference.evidence is not None and study.evidence is not None:
        evidence_codes = outputs.evidence_codes(study.evidence.iloc[scanned.rows], reference.evidence.levels)
    models = [_batch_model(reference, scanned, batch) for batch in scanned.adaptation.batches]

    cell_outputs = scanned.outputs
    novelty = scanned.adaptation.novelty
    is_novel = novelty > 0.5
    is_needed = is_novel.any() or _names_novel_type(study.checked.take(scanned.rows).names)
    has_novel_type = bool(is_needed) and not _names_novel_type(reference.types)
    if has_novel_type:
        n_novel = max(int(is_novel.sum()), 1)
        codes = np.where(is_novel, len(cell_outputs.names), cell_outputs.codes)
        reference = _with_novel_type(reference, cell_outputs.names, n_novel, n_novel / len(is_novel))
        cell_outputs = Outputs(reference.outputs, codes, cell_outputs.probabilities)
    return Query(reference, cell_outputs, evidence_codes, novelty, has_novel_type, models)


def _names_novel_type(names: np.ndarray) -> bool:
    return obs.positions([NOT_IN_REFERENCE], names)[0] >= 0


def _batch_model(reference: Reference, scanned: Scanned, batch: Batch) -> BatchModel:
    if not batch.is_adapted:
        return BatchModel(batch, reference.prior, reference.variation)
    assert scanned.outputs.probabilities is not None
    is_known = np.zeros(len(scanned.rows), np.float32)
    is_known[batch.places] = scanned.adaptation.novelty[batch.places] <= 0.5
    sizes = (is_known @ scanned.outputs.probabilities).astype(float) + 0.5
    # The reference's donors measured another classifier, so this one's variation is the prior.
    variation = learn_variation([], sizes=np.maximum(sizes, reference.sizes), prevalence=sizes)
    # Its probabilities were made for the batch's composition, so Bayes' rule moves them to a sample's in full.
    variation = replace(variation, power=1.0)
    return BatchModel(batch, rates(sizes), variation, is_calibrated=True, study_confusion=reference.confusion)


def _with_novel_type(reference: Reference, query_outputs: np.ndarray, n_cells: int, share: float) -> Reference:
    """Add a type for the novel cells. The methods that correct for the classifier's errors take it to have none."""
    n_types = len(reference.types)
    types = np.append(reference.types, NOT_IN_REFERENCE)
    confusion = np.pad(reference.confusion, [(0, 1), (0, len(query_outputs) - len(reference.outputs) + 1)])
    confusion[-1, -1] = n_cells
    held_out = np.pad(reference.held_out_probabilities, (0, 1))
    held_out[-1, -1] = 1
    return replace(
        reference,
        types=types,
        outputs=np.append(query_outputs, NOT_IN_REFERENCE),
        confusion=confusion,
        sizes=np.append(reference.sizes, n_cells),
        prior=np.append((1 - share) * reference.prior, share),
        held_out_labels=np.append(reference.held_out_labels, n_types),
        held_out_probabilities=held_out,
    )
