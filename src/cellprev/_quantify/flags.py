"""Whether the reference fits a sample, and how much wider its intervals must be if not."""

from typing import NamedTuple

import numpy as np

from .._classify import Scan
from .._reference import Reference
from ..core import estimate, rates

FLAGGED_DISPLACEMENT = 2.0  # a flagged sample counts as at least this many times as displaced as a typical donor
LOST_BIAS = 1.5  # standard deviation of the further bias, were all of the features' variance lost
SELECTIVE_BIAS = 1.5  # the same, where it is unknown how the unlabelled cells were picked
FLAGGED_SHARE = 0.1  # of a sample's cells, or of the features' variance


class Flags(NamedTuple):
    """What is wrong with one sample, and what the default method should do about it."""

    reasons: list[str]
    unknown_fraction: float
    is_outlier: np.ndarray  # marks the cells whose probabilities are not to be trusted
    inflation: float  # a factor on the donor's biases
    extra_bias: float  # standard deviation of a further bias in each logit


def flags_from_features(reference: Reference, scan: Scan, sample: int, places: np.ndarray) -> Flags:
    """Judge a sample, whose cells stand at `places` in the scan, against the reference's held-out donors."""
    baseline = reference.misfit_baseline
    assert baseline is not None
    misfit = baseline.measure(scan.residuals(sample, places))
    statistics = misfit.statistics
    messages = [
        f"the reference does not fit: its cells lie {statistics.displacement:.1f} times as far from their types as "
        "is usual",
        f"{statistics.outlier_fraction:.0%} of its cells look like no reference type",
        "the reference does not fit: it expresses genes that the reference's types do not",
    ]
    reasons = [text for text, value, limit in zip(messages, statistics, baseline.limits, strict=True) if value > limit]
    fits_badly = bool(reasons)

    is_empty = scan.cells.is_empty[places]
    is_outlier = is_empty.copy()
    if fits_badly:
        is_outlier[~is_empty] = misfit.is_outlier
    if is_empty.mean() > FLAGGED_SHARE:
        reasons.append(f"{is_empty.mean():.0%} of its cells have no counts in the reference's genes")
    if scan.lost_variance > FLAGGED_SHARE:
        reasons.append(f"the genes that it lacks carry {scan.lost_variance:.0%} of the reference's signal")
    return Flags(
        reasons=reasons,
        unknown_fraction=(misfit.is_outlier.sum() + is_empty.sum()) / len(places),
        is_outlier=is_outlier,
        inflation=max(FLAGGED_DISPLACEMENT if fits_badly else 1, statistics.displacement) ** 0.5,
        extra_bias=LOST_BIAS * scan.lost_variance**0.5,
    )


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
