"""Bring a query's cells to the reference: one `Biopsy` for each sample, with what is wrong with it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._input import Expression, Outputs, Study, numbered, outputs
from .._messages import examples, warn
from .._parallel import thread_map
from ..core import estimate, rates
from ._classifier import Scan
from ._reference import Reference, are_the_types, calibrated, label_table, namesakes

FLAGGED_DISPLACEMENT = 2.0  # a flagged sample counts as at least this many times as displaced as a typical donor
LOST_BIAS = 1.5  # standard deviation of the further bias, were all of the features' variance lost
SELECTIVE_BIAS = 1.5  # the same, where it is unknown how the unlabelled cells were picked
MANY = 0.1  # a share of a sample's cells, or of the variance, that earns a flag


class Verdict(NamedTuple):
    """How well the reference fits a sample, and how much wider its intervals must be."""

    reasons: list[str]
    unknown_fraction: float
    strange: np.ndarray
    inflation: float
    extra_bias: float


class Biopsy(NamedTuple):
    """The cells of one sample that have no label, and the counts of those that have one."""

    name: str
    rows: np.ndarray
    places: np.ndarray  # of those cells in `Query.outputs`
    known: np.ndarray
    verdict: Verdict


@dataclass(frozen=True)
class Query:
    """Samples to estimate, as the reference's black box sees them."""

    reference: Reference
    biopsies: list[Biopsy]
    outputs: Outputs
    confusion: np.ndarray  # the reference's, with an empty column for each output that only the query has
    named: np.ndarray
    evidence: np.ndarray | None

    @cached_property
    def square(self) -> bool:
        """Whether the outputs are the types."""
        return are_the_types(self.named)

    @cached_property
    def table(self) -> np.ndarray:
        """The probability of each type given each output."""
        return label_table(self.confusion, self.named)

    def counts(self) -> np.ndarray:
        """Return how often each output occurs, `(n_biopsies, n_outputs)`."""
        return np.stack(
            [np.bincount(self.outputs.codes[b.places], minlength=self.named.shape[1]) for b in self.biopsies]
        )

    def calibrated(self, biopsy: Biopsy, *, evidence: bool = True) -> np.ndarray:
        """Return calibrated probabilities of the types."""
        calibration, cells = self.reference.calibration, self.outputs.take(biopsy.places)
        result = calibrated(cells, calibration, self.table)
        if not evidence or self.reference.evidence is None or self.evidence is None:
            return result
        return self.reference.evidence.applied(result, self.evidence[biopsy.places])

    def plain(self, biopsy: Biopsy) -> np.ndarray:
        """Return the classifier's own probabilities of the types, or calibrated ones if it has none."""
        if self.square and self.outputs.probabilities is not None:
            return self.outputs.probabilities[biopsy.places]
        return self.calibrated(biopsy, evidence=False)


def _supplied(given: Outputs, reference: Reference, rows: np.ndarray) -> Outputs:
    found = given.take(rows).used().ordered(reference.outputs)
    new = found.codes >= len(reference.outputs)
    if (found.probabilities is None) != (reference.calibration is None):
        raise ValueError("The reference and the query must both have `prediction_key`, or both `probability_key`.")
    if new.all() or (found.probabilities is not None and len(found.names) > len(reference.outputs)):
        raise ValueError(
            f"The query has the outputs {examples(found.names[len(reference.outputs) :])}, but the labelled cells have "
            f"{examples(reference.outputs)}. Both must come from one classifier or one clustering."
        )
    return found


def _verdict(reference: Reference, scan: Scan, sample: int, index: np.ndarray) -> Verdict:
    assert reference.norms is not None
    empty = scan.cells.empty[index]
    misfit, strange = reference.norms.judge(scan.appearance(sample, index)), empty.copy()
    displacement, unknown, _ = misfit.statistics
    checks = [
        f"the reference does not fit: its cells lie {displacement:.1f} times as far from their types as is usual",
        f"{unknown:.0%} of its cells look like no reference type",
        "the reference does not fit: it expresses genes that the reference's types do not",
    ]
    reasons = [reason for reason, exceeded in zip(checks, misfit.exceeded, strict=True) if exceeded]
    inflation = max(FLAGGED_DISPLACEMENT if reasons else 1, displacement) ** 0.5
    strange[~empty] = misfit.strange & bool(reasons)
    if empty.mean() > MANY:
        reasons.append(f"{empty.mean():.0%} of its cells have no counts in the reference's genes")
    if scan.lost > MANY:
        reasons.append(f"the genes that it lacks carry {scan.lost:.0%} of the reference's signal")
    unknown_fraction = (misfit.strange.sum() + empty.sum()) / len(index)
    return Verdict(reasons, unknown_fraction, strange, inflation, LOST_BIAS * scan.lost**0.5)


def _verdict_on_outputs(confusion: np.ndarray, named: np.ndarray, codes: np.ndarray) -> Verdict:
    """Judge by the outputs alone, which shows less than the cells' features would."""
    strange = ~(confusion + named).any(0)[codes]
    seen = rates(np.bincount(codes, minlength=named.shape[1]))
    fitted = estimate(confusion + named, seen, method="cls").prevalence[0] @ rates(confusion + named)
    unexplained = (seen - fitted - 2 * np.sqrt(seen / len(codes))).clip(0).sum()
    reasons = []
    if strange.mean() > MANY / 2:
        reasons.append(f"{strange.mean():.0%} of its cells have an output that no labelled cell has")
    if unexplained > MANY:
        reasons.append("the reference does not fit: no mixture of its types gives these outputs")
    return Verdict(reasons, float(strange.mean()), strange, FLAGGED_DISPLACEMENT**0.5 if reasons else 1, 0)


def read_query(study: Study, reference: Reference, wanted: np.ndarray, known: np.ndarray, *, separate: bool) -> Query:
    """Classify the cells that `wanted` marks.

    Parameters
    ----------
    known
        The labelled cells of each sample, `(n_samples, n_types)`.
    separate
        Whether the reference came from another AnnData, which the query must then be checked against.
    """
    rows, scan = np.flatnonzero(wanted), None
    if reference.classifier is not None:
        scan = reference.classifier.scan(study.cells, rows, study.samples.codes)
        found = Outputs(reference.outputs, scan.cells.probabilities.argmax(1), scan.cells.probabilities)
    else:
        assert study.outputs is not None
        found = _supplied(study.outputs, reference, rows)
    named = namesakes(reference.types, found.names)
    confusion = np.pad(reference.confusion, [(0, 0), (0, len(found.names) - len(reference.outputs))])
    evidence = None
    if reference.evidence is not None and study.evidence is not None:
        evidence = outputs.evidence_codes(study.evidence.iloc[rows], reference.evidence.levels)

    def biopsy(index: np.ndarray) -> Biopsy:
        sample = study.samples.codes[rows[index[0]]]
        if scan is None:
            verdict = _verdict_on_outputs(confusion, named, found.codes[index])
        else:
            verdict = _verdict(reference, scan, sample, index)
        if reference.selectively_labelled:
            reason = "no sample is labelled in full, so the classifier's errors were measured on selected cells"
            bias = float(np.hypot(verdict.extra_bias, SELECTIVE_BIAS))
            verdict = verdict._replace(reasons=[*verdict.reasons, reason], extra_bias=bias)
        return Biopsy(str(study.samples.names[sample]), rows[index], index, known[sample], verdict)

    biopsies = list(thread_map(biopsy, study.samples.take(rows).groups(), "Checking"))
    _warn_of_overlap(study, reference, [b for b in biopsies if separate or not b.known.any()], scan)
    if separate and scan is not None and isinstance(study.cells, Expression) and _by_position(reference):
        warn("The genes have no names, only row numbers, so they are matched by position. Set `var_names`.")
    return Query(reference, biopsies, found, confusion, named, evidence)


def _by_position(reference: Reference) -> bool:
    genes = reference.classifier and reference.classifier.genes
    return bool(genes and numbered(genes.spellings[0]))


def _warn_of_overlap(study: Study, reference: Reference, biopsies: list[Biopsy], scan: Scan | None) -> None:
    samples, donors = set(reference.samples.tolist()), set(reference.donors.tolist())

    def overlaps(biopsy: Biopsy) -> bool:
        if biopsy.name in samples or study.donors.names[study.donors.codes[biopsy.rows[0]]] in donors:
            return True
        if scan is None or reference.classifier is None:
            return False
        marks = reference.classifier.marks
        own = np.unique(scan.cells.marks[biopsy.places])
        return (marks[np.searchsorted(marks, own) % len(marks)] == own).sum() > 2 + len(own) / 500

    if shared := [biopsy.name for biopsy in biopsies if overlaps(biopsy)]:
        warn(
            f"The samples {examples(shared)} share cells, a name or a donor with the reference. The classifier does "
            "better on donors that it has seen, so these results say little about its accuracy on new ones."
        )
