"""A query as the reference's classifier sees it: one `Biopsy` for each sample that has unlabelled cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._classify import Scan
from .._input import Outputs, Study, are_row_numbers, outputs
from .._messages import examples, warn
from .._parallel import thread_map
from .._reference import Reference, calibrated, label_table, match_names, outputs_are_types
from .._spelling import option
from .flags import Flags, flags_from_features, flags_from_outputs, with_selective_labels


class Biopsy(NamedTuple):
    """The cells of one sample that have no label, and the counts of those that have one."""

    name: str
    rows: np.ndarray  # of the unlabelled cells in the AnnData
    places: np.ndarray  # of the same cells in `Query.outputs`
    label_counts: np.ndarray
    flags: Flags


@dataclass(frozen=True)
class Query:
    """Samples to estimate, with the outputs of their unlabelled cells."""

    reference: Reference
    biopsies: list[Biopsy]
    outputs: Outputs
    confusion: np.ndarray  # the reference's, with an empty column for each output that only the query has
    same_name: np.ndarray  # from `match_names`
    evidence_codes: np.ndarray | None

    @cached_property
    def outputs_are_types(self) -> bool:
        return outputs_are_types(self.same_name)

    @cached_property
    def label_table(self) -> np.ndarray:
        """The probability of each type given each output."""
        return label_table(self.confusion, self.same_name)

    def counts(self) -> np.ndarray:
        """Return how often each output occurs, `(n_biopsies, n_outputs)`."""
        n_outputs = len(self.outputs.names)
        codes = self.outputs.codes
        return np.stack([np.bincount(codes[biopsy.places], minlength=n_outputs) for biopsy in self.biopsies])

    def calibrated(self, biopsy: Biopsy, *, use_evidence: bool = True) -> np.ndarray:
        """Return calibrated probabilities of the types."""
        probabilities = calibrated(self.outputs.take(biopsy.places), self.reference.calibration, self.label_table)
        if use_evidence and self.reference.evidence is not None and self.evidence_codes is not None:
            return self.reference.evidence.update(probabilities, self.evidence_codes[biopsy.places])
        return probabilities

    def uncalibrated(self, biopsy: Biopsy) -> np.ndarray:
        """Return the classifier's own probabilities of the types, or calibrated ones if it has none."""
        if self.outputs_are_types and self.outputs.probabilities is not None:
            return self.outputs.probabilities[biopsy.places]
        return self.calibrated(biopsy, use_evidence=False)


def _aligned_outputs(supplied: Outputs, reference: Reference) -> Outputs:
    """Put the user's outputs in the reference's order, and refuse those of another classifier."""
    aligned = supplied.used().ordered(reference.outputs)
    has_probabilities = aligned.probabilities is not None
    if has_probabilities != (reference.calibration is not None):
        raise ValueError(
            f"The reference and the query must both have {option('prediction_key')}, "
            f"or both {option('probability_key')}."
        )
    new_names = aligned.names[len(reference.outputs) :]
    all_are_new = (aligned.codes >= len(reference.outputs)).all()
    if all_are_new or (has_probabilities and len(new_names)):
        raise ValueError(
            f"The query has the outputs {examples(new_names)}, but the labelled cells have "
            f"{examples(reference.outputs)}. Both must come from one classifier or one clustering."
        )
    return aligned


def read_query(
    study: Study, reference: Reference, unlabelled: np.ndarray, label_counts: np.ndarray, *, separate: bool
) -> Query:
    """Classify the cells that `unlabelled` marks, and check each sample against the reference.

    Parameters
    ----------
    label_counts
        The labelled cells of each sample, `(n_samples, n_types)`.
    separate
        Whether the reference came from another AnnData, which the query must then be checked against.
    """
    rows = np.flatnonzero(unlabelled)
    scan = None
    if reference.classifier is not None:
        scan = reference.classifier.scan(study.cells, rows, study.samples.codes)
        cell_outputs = Outputs(reference.outputs, scan.cells.probabilities.argmax(1), scan.cells.probabilities)
    else:
        assert study.outputs is not None
        cell_outputs = _aligned_outputs(study.outputs.take(rows), reference)
    same_name = match_names(reference.types, cell_outputs.names)
    n_new_outputs = len(cell_outputs.names) - len(reference.outputs)
    confusion = np.pad(reference.confusion, [(0, 0), (0, n_new_outputs)])
    evidence_codes = None
    if reference.evidence is not None and study.evidence is not None:
        evidence_codes = outputs.evidence_codes(study.evidence.iloc[rows], reference.evidence.levels)

    def read_biopsy(places: np.ndarray) -> Biopsy:
        sample = study.samples.codes[rows[places[0]]]
        if scan is None:
            flags = flags_from_outputs(confusion, same_name, cell_outputs.codes[places])
        else:
            flags = flags_from_features(reference, scan, sample, places)
        if reference.selectively_labelled:
            flags = with_selective_labels(flags)
        return Biopsy(str(study.samples.names[sample]), rows[places], places, label_counts[sample], flags)

    biopsies = list(thread_map(read_biopsy, study.samples.take(rows).groups(), "Checking"))
    should_be_new = [biopsy for biopsy in biopsies if separate or not biopsy.label_counts.any()]
    _warn_of_overlap(study, reference, should_be_new, scan)
    genes = None if reference.classifier is None else reference.classifier.genes
    if separate and genes is not None and are_row_numbers(genes.spellings[0]):
        warn("The genes have no names, only row numbers, so they are matched by position. Set `var_names`.")
    return Query(reference, biopsies, cell_outputs, confusion, same_name, evidence_codes)


def _warn_of_overlap(study: Study, reference: Reference, biopsies: list[Biopsy], scan: Scan | None) -> None:
    reference_samples = set(reference.samples.tolist())
    reference_donors = set(reference.donors.tolist())

    def overlaps(biopsy: Biopsy) -> bool:
        donor = study.donors.names[study.donors.codes[biopsy.rows[0]]]
        if biopsy.name in reference_samples or donor in reference_donors:
            return True
        if scan is None or reference.classifier is None:
            return False
        training_hashes = reference.classifier.training_hashes
        hashes = np.unique(scan.cells.hashes[biopsy.places])
        nearest = np.searchsorted(training_hashes, hashes) % len(training_hashes)
        n_shared = (training_hashes[nearest] == hashes).sum()
        return n_shared > 2 + len(hashes) / 500  # a few hashes agree by chance

    if shared := [biopsy.name for biopsy in biopsies if overlaps(biopsy)]:
        warn(
            f"The samples {examples(shared)} share cells, a name or a donor with the reference. The classifier does "
            "better on donors that it has seen, so these results say little about its accuracy on new ones."
        )
