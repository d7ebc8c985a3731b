"""Whether the reference fits a sample, and how much wider its intervals must be if not."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._classify import Residuals, group_sums
from .._input import Study
from .._parallel import thread_map
from .._reference import Misfit, MisfitBaseline, Reference
from ..core import estimate, rates
from .scanning import Scanned

FLAGGED_DISPLACEMENT = 2.0  # a flagged sample counts as at least this many times as displaced as a typical donor
LOST_BIAS = 1.5  # standard deviation of the further bias, were all of the features' variance lost
SELECTIVE_BIAS = 1.5  # the same, where it is unknown how the unlabelled cells were picked
FLAGGED_SHARE = 0.1  # of a sample's cells, or of the features' variance
DOUBTFUL_NOVELTY = 0.25


class Flags(NamedTuple):
    """What is wrong with one sample, and what the default method should do about it."""

    reasons: list[str]
    unknown_fraction: float
    is_outlier: np.ndarray  # marks the cells whose probabilities are not to be trusted
    inflation: float  # a factor on the donor's biases
    extra_bias: float  # standard deviation of a further bias in each logit
    relabelled: float = 0.0  # the share of its cells whose likeliest type adapting has changed
    offset: np.ndarray | None = None  # of its types from the reference's or, once adapted, from its batch's


def flags_from_features(study: Study, reference: Reference, scanned: Scanned, samples: list[np.ndarray]) -> list[Flags]:
    """Judge the samples, given by their cells' places in the scan.

    A sample of the reference's study is set against its held-out donors, and one of another against its own batch.
    """
    scan = scanned.scan
    baseline = reference.misfit_baseline
    assert scan is not None
    assert baseline is not None
    assert reference.classifier is not None
    novelty = scanned.adaptation.novelty
    centroids = reference.classifier.centroids.means @ reference.classifier.centroids.whitener

    def residuals(places: np.ndarray) -> Residuals:
        """Set a sample's known cells against their likeliest types, which adapting may have changed."""
        sample = study.samples.codes[scanned.rows[places[0]]]
        places = places[(novelty[places] <= 0.5) & ~scan.cells.is_empty[places]]
        found = scan.residuals(sample, places)
        labels = scanned.outputs.codes[places]
        moved = np.flatnonzero(labels != found.predicted)
        found.values[moved] += centroids[found.predicted[moved]] - centroids[labels[moved]]
        return found._replace(predicted=labels)

    def measure(type_offsets: np.ndarray | None, places: np.ndarray) -> Misfit:
        found = residuals(places)
        if type_offsets is not None:
            found.values[:] -= type_offsets[found.predicted]
        return baseline.measure(found)

    sample_batches = scanned.adaptation.batch_numbers()[[places[0] for places in samples]]
    flags = {}
    for batch_number, batch in enumerate(scanned.adaptation.batches):
        numbers = np.flatnonzero(sample_batches == batch_number).tolist()
        members = [samples[number] for number in numbers]
        if not members:
            continue
        type_offsets = _type_offsets(map(residuals, members), centroids.shape) if batch.is_adapted else None
        misfits = list(thread_map(partial(measure, type_offsets), members, "Checking"))
        usual = max(1.0, float(np.median([misfit.statistics.displacement for misfit in misfits])))
        for number, places, misfit in zip(numbers, members, misfits, strict=True):
            if batch.is_adapted:
                judged = _against_batch(misfit, baseline, usual)
            else:
                lost_variance = scan.gene_set(study.samples.codes[scanned.rows[places[0]]]).lost_variance
                judged = _against_reference(misfit, baseline, lost_variance, novelty[places])
            judged = _with_unjudged_cells(judged, scan.cells.is_empty[places], novelty[places])
            relabelled = float((scanned.outputs.codes[places] != scan.cells.predicted[places]).mean())
            flags[number] = judged._replace(relabelled=relabelled, offset=misfit.offset)
    return [flags[number] for number in range(len(samples))]


def _type_offsets(samples: Iterable[Residuals], shape: tuple[int, ...]) -> np.ndarray:
    """Return the mean residual of each type over the samples."""
    sums = np.zeros(shape, np.float32)
    sizes = np.zeros(len(sums), np.float32)
    for sample in samples:
        sums += group_sums(sample.values, sample.predicted, len(sums))
        sizes += np.bincount(sample.predicted, minlength=len(sums))
    return sums / sizes.clip(1)[:, None]


def _against_reference(misfit: Misfit, baseline: MisfitBaseline, lost_variance: float, novelty: np.ndarray) -> Flags:
    statistics = misfit.statistics
    if (novelty > 0.5).any():  # whose genes are foreign, and are accounted for
        statistics = statistics._replace(foreign_score=0.0)
    messages = [
        f"the reference does not fit: its cells lie {statistics.displacement:.1f} times as far from their types as "
        "is usual",
        f"{statistics.outlier_fraction:.0%} of its cells look like no reference type",
        "the reference does not fit: it expresses genes that the reference's types do not",
    ]
    reasons = [text for text, value, limit in zip(messages, statistics, baseline.limits, strict=True) if value > limit]
    fits_badly = bool(reasons)
    if lost_variance > FLAGGED_SHARE:
        reasons.append(f"the genes that it lacks carry {lost_variance:.0%} of the reference's signal")
    return Flags(
        reasons=reasons,
        unknown_fraction=statistics.outlier_fraction,
        is_outlier=misfit.is_outlier & fits_badly,
        inflation=max(FLAGGED_DISPLACEMENT if fits_badly else 1, statistics.displacement) ** 0.5,
        extra_bias=LOST_BIAS * lost_variance**0.5,
    )


def _against_batch(misfit: Misfit, baseline: MisfitBaseline, usual_displacement: float) -> Flags:
    displacement = misfit.statistics.displacement / usual_displacement
    reasons = []
    if displacement > baseline.displacement_limit:
        reasons.append(f"it stands out from its batch: its cells lie {displacement:.1f} times as far as is usual")
    is_outlier = np.zeros(len(misfit.is_outlier), bool)
    return Flags(reasons, 0.0, is_outlier, inflation=max(1.0, displacement) ** 0.5, extra_bias=0.0)


def _with_unjudged_cells(flags: Flags, is_empty: np.ndarray, novelty: np.ndarray) -> Flags:
    """Extend flags to the cells that have no counts, or are of no known type."""
    is_novel = novelty > 0.5
    is_judged = ~is_empty & ~is_novel
    is_outlier = is_empty.copy()
    is_outlier[is_judged] = flags.is_outlier
    shares = {
        "have no counts in the reference's genes": is_empty.mean(),
        "are of no type in the reference": is_novel.mean(),
        "may be of no type in the reference": (~is_novel & (novelty > DOUBTFUL_NOVELTY)).mean(),
    }
    reasons = [f"{share:.0%} of its cells {text}" for text, share in shares.items() if share > FLAGGED_SHARE]
    unknown_fraction = flags.unknown_fraction * is_judged.mean() + (~is_judged).mean()
    return flags._replace(reasons=flags.reasons + reasons, unknown_fraction=unknown_fraction, is_outlier=is_outlier)


def flags_from_outputs(confusion: np.ndarray, same_name: np.ndarray, codes: np.ndarray) -> Flags:
    """Judge a sample by its outputs alone, which shows less than the cells' features would."""
    smoothed = confusion + same_name
    is_outlier = ~smoothed.any(0)[codes]
    observed = rates(np.bincount(codes, minlength=smoothed.shape[1]))
    fitted = estimate(smoothed, observed, method="cls").prevalence[0] @ rates(smoothed)
    sampling_sd = np.sqrt(observed / len(codes))
    unexplained = (observed - fitted - 2 * sampling_sd).clip(0).sum()
    reasons = []
    if is_outlier.mean() > FLAGGED_SHARE / 2:
        reasons.append(f"{is_outlier.mean():.0%} of its cells have an output that no labelled cell has")
    if unexplained > FLAGGED_SHARE:
        reasons.append("the reference does not fit: no mixture of its types gives these outputs")
    inflation = FLAGGED_DISPLACEMENT**0.5 if reasons else 1
    return Flags(reasons, float(is_outlier.mean()), is_outlier, inflation, extra_bias=0)


def with_selective_labels(flags: Flags) -> Flags:
    """Allow for a reference whose labelled cells may be the easy ones."""
    reason = "no sample is labelled in full, so the classifier's errors were measured on selected cells"
    extra_bias = float(np.hypot(flags.extra_bias, SELECTIVE_BIAS))
    return flags._replace(reasons=[*flags.reasons, reason], extra_bias=extra_bias)
