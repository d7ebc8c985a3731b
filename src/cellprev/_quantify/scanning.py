"""Get each cell's outputs: from the reference's classifier, adapted where need be, or from the user's own."""

from typing import NamedTuple

import numpy as np

from .._classify import Scan
from .._input import Outputs, Study, are_row_numbers
from .._messages import examples, warn
from .._reference import Reference
from .._spelling import option
from .batches import Adaptation, adapt_batches, unadapted
from .fit import Settings


class Scanned(NamedTuple):
    """The cells that were classified."""

    rows: np.ndarray
    outputs: Outputs
    scan: Scan | None  # there is none for the user's own outputs
    adaptation: Adaptation


def scan_cells(
    study: Study, reference: Reference, rows: np.ndarray, settings: Settings, *, is_new: np.ndarray, teaches: np.ndarray
) -> Scanned:
    """Classify the ascending `rows`.

    Parameters
    ----------
    is_new
        Marks those of samples that are not part of the reference. The others are of its study, however odd they look.
    teaches
        Marks those whose labels are to be learned.
    """
    if reference.classifier is None:
        assert study.outputs is not None
        return Scanned(rows, _aligned_outputs(study.outputs.take(rows), reference), None, unadapted(study, rows))
    can_adapt = settings.adapt and reference.profiles is not None
    scan = reference.classifier.scan(study.cells, rows, study.samples.codes, allow_panel=can_adapt)
    if can_adapt:
        eligible = is_new.copy()
        for places in study.samples.take(rows).groups():  # training cells lie further out than their donors' others
            eligible[places] &= not reference.classifier.was_trained_on(scan.cells.hashes[places])
        adaptation = adapt_batches(study, reference, scan, rows, settings, eligible=eligible, teaches=teaches)
    else:
        adaptation = unadapted(study, rows)
    probabilities = scan.cells.probabilities
    return Scanned(rows, Outputs(reference.outputs, probabilities.argmax(1), probabilities), scan, adaptation)


def _aligned_outputs(supplied: Outputs, reference: Reference) -> Outputs:
    """Put the user's outputs in the reference's order, and refuse those of another classifier."""
    aligned = supplied.used().spelled_as(reference.outputs).ordered(reference.outputs)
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


def warn_of_unnamed_genes(reference: Reference) -> None:
    """Warn where a query from another AnnData can be matched to the reference by position alone."""
    genes = None if reference.classifier is None else reference.classifier.genes
    if genes is not None and are_row_numbers(genes.spellings[0]):
        warn("The genes have no names, only row numbers, so they are matched by position. Set `var_names`.")


def warn_of_overlap(study: Study, reference: Reference, scanned: Scanned, samples: list[np.ndarray]) -> None:
    """Warn of the samples, given by their cells' places in the scan, that the reference has seen."""
    reference_samples = set(reference.samples.tolist())
    reference_donors = set(reference.donors.tolist())

    def name(places: np.ndarray) -> str:
        return study.samples.name_of(scanned.rows[places[0]])

    def overlaps(places: np.ndarray) -> bool:
        if name(places) in reference_samples or study.donors.name_of(scanned.rows[places[0]]) in reference_donors:
            return True
        if scanned.scan is None or reference.classifier is None:
            return False
        return reference.classifier.was_trained_on(scanned.scan.cells.hashes[places])

    if shared := [name(places) for places in samples if overlaps(places)]:
        warn(
            f"The samples {examples(shared)} share cells, a name or a donor with the reference. The classifier does "
            "better on donors that it has seen, so these results say little about its accuracy on new ones."
        )
