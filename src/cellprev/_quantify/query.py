"""A query as the methods see it: one `Biopsy` for each sample that has unlabelled cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._input import Outputs
from .._reference import Reference, calibrated, label_table, match_names, outputs_are_types
from ..core import DonorVariation
from .batches import Batch
from .flags import Flags


class BatchModel(NamedTuple):
    """What the probabilities of one batch's cells mean. Its arrays are of the known types."""

    batch: Batch
    prior: np.ndarray  # the composition that the classifier's own probabilities assume
    variation: DonorVariation
    is_calibrated: bool = False  # they are so already, and the reference's calibration is not for them
    study_confusion: np.ndarray | None = None  # the reference's, where the batch is of another study and has no labels
    study_sd: float = 0.0  # of a bias in each logit that its samples share
    has_checks: bool = False


class Biopsy(NamedTuple):
    """The cells of one sample that have no label, and the counts of those that have one."""

    name: str
    rows: np.ndarray  # of the unlabelled cells in the AnnData
    places: np.ndarray  # of the same cells in `Query.outputs`
    checked: np.ndarray  # the checked type of each of the same cells, or -1
    label_counts: np.ndarray
    flags: Flags
    model: BatchModel


@dataclass(frozen=True)
class Query:
    """Samples to estimate, with the outputs of their cells."""

    reference: Reference  # in the result's types, which may be the query's own words
    outputs: Outputs  # their probabilities are of the known types
    evidence_codes: np.ndarray | None
    novelty: np.ndarray  # each cell's chance of being of no known type
    has_novel_type: bool  # the last type and output stands for such cells
    models: list[BatchModel]
    biopsies: Sequence[Biopsy] = ()

    @cached_property
    def confusion(self) -> np.ndarray:
        """The reference's, with an empty column for each output that only the query has."""
        n_new_outputs = len(self.outputs.names) - len(self.reference.outputs)
        return np.pad(self.reference.confusion, [(0, 0), (0, n_new_outputs)])

    @cached_property
    def same_name(self) -> np.ndarray:
        return match_names(self.reference.types, self.outputs.names)

    @cached_property
    def outputs_are_types(self) -> bool:
        return outputs_are_types(self.same_name)

    @cached_property
    def label_table(self) -> np.ndarray:
        """The probability of each known type given each output."""
        n_known = len(self.confusion) - self.has_novel_type
        return label_table(self.confusion[:n_known], self.same_name[:n_known])

    def counts(self) -> np.ndarray:
        """Return how often each output occurs, `(n_biopsies, n_outputs)`."""
        n_outputs = len(self.outputs.names)
        codes = self.outputs.codes
        return np.stack([np.bincount(codes[biopsy.places], minlength=n_outputs) for biopsy in self.biopsies])

    def calibrated(self, places: np.ndarray, model: BatchModel, *, use_evidence: bool = True) -> np.ndarray:
        """Return calibrated probabilities of the known types, for some cells of one batch."""
        outputs = self.outputs.take(places)
        probabilities = outputs.probabilities
        if probabilities is None or not model.is_calibrated:
            probabilities = calibrated(outputs, self.reference.calibration, self.label_table)
        if use_evidence and self.reference.evidence is not None and self.evidence_codes is not None:
            return self.reference.evidence.update(probabilities, self.evidence_codes[places])
        return probabilities

    def uncalibrated(self, biopsy: Biopsy) -> np.ndarray:
        """Return the classifier's own probabilities of all types, or calibrated ones if it has none."""
        if self.outputs_are_types and self.outputs.probabilities is not None:
            return self.with_novel_type(self.outputs.probabilities[biopsy.places], biopsy.places)
        return self.with_novel_type(self.calibrated(biopsy.places, biopsy.model, use_evidence=False), biopsy.places)

    def prior(self, biopsy: Biopsy) -> np.ndarray:
        """Return the composition that `uncalibrated` assumes."""
        if not self.has_novel_type:
            return biopsy.model.prior
        novel_share = self.reference.prior[-1]
        return np.r_[(1 - novel_share) * biopsy.model.prior, novel_share]

    def with_novel_type(self, probabilities: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Extend probabilities of the known types. A cell that is probably novel gets its chance of that."""
        if not self.has_novel_type:
            return probabilities
        novelty = self.novelty[places, None]
        chance = np.where(novelty > 0.5, novelty, 0)
        return np.c_[(1 - chance) * probabilities, chance]
