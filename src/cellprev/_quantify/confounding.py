"""Whether a difference between groups could come from how their cells were labelled, and not from the cells."""

from typing import NamedTuple

import numpy as np

from .._messages import examples
from .._result import PrevalenceResult
from ..core import Replicates, imbalance, membership

MIN_F = 4.0  # of the groups' offsets. Summed over many features, it is close to one by chance
NOTABLE = 0.1  # of one sample's variance: a smaller addition to the error is made without a word


class Confounding(NamedTuple):
    """What goes with a design's contrasts."""

    kinds: np.ndarray  # as in `core.Labelling`
    unlikeness: np.ndarray
    reasons: list[str]  # for each contrast, why batch and group cannot be told apart, or ""


def confounding(result: PrevalenceResult, replicates: Replicates, contrasts: np.ndarray) -> Confounding:
    """Set each contrast against the samples' batches, flags, labels and looks. `result` is of the design's samples."""
    is_estimated = result.n_labelled < result.n_cells / 2
    names, batches = np.unique(result.adaptation.batch, return_inverse=True)
    is_flagged = (result.reasons != "").astype(int)
    unlikeness = np.array([_unlikeness(result, replicates, batches, contrast) for contrast in contrasts])
    reasons = []
    for contrast, unlike in zip(contrasts, unlikeness, strict=True):
        weights = replicates.plain_weights(contrast)
        weights = weights / weights.clip(0).sum()
        of_labels, of_batches, of_flags = (
            imbalance(weights, np.where(is_estimated, kinds, -1)).sum() for kinds in (0, batches, is_flagged - 1)
        )
        gains = {
            f"the groups are in different batches ({examples(names)})": of_batches - of_labels,
            "the flagged samples fall mostly in one group": of_flags,
            "the labelled samples fall mostly in one group": of_labels,
            "cells of the same types look different in the groups, as after another protocol or a treatment": unlike,
        }
        reasons.append("; ".join(text for text, gain in gains.items() if gain > NOTABLE))
    return Confounding(np.where(is_estimated, 2 * batches + is_flagged, -1), unlikeness, reasons)


def _unlikeness(result: PrevalenceResult, replicates: Replicates, batches: np.ndarray, contrast: np.ndarray) -> float:
    """Return the squared distance between the offsets of a contrast's sides, as a share of that between two samples."""
    offsets = result.adaptation.offsets
    has_offset = ~np.isnan(offsets).any(1)
    if not offsets[has_offset].size:
        return 0.0
    offsets = offsets[has_offset].astype(float)
    basis, _ = replicates.orthogonal
    plain = replicates.plain_weights(contrast)
    other_terms = np.c_[replicates.fitted(basis.T, without=plain).T, membership(batches)][has_offset]
    sides = (plain / np.linalg.norm(plain))[has_offset, None]
    total, total_df = _residual_squares(other_terms, offsets)
    within, within_df = _residual_squares(np.c_[other_terms, sides], offsets)
    if within_df < 1 or total_df == within_df or not within:
        return 0.0
    f_statistic = (total - within) / (within / within_df)
    # Two groups of equal size at a squared distance d add n * d / 4 to the sum of squares.
    distance = (f_statistic - 1) * (plain**2).sum() / plain.clip(0).sum() ** 2
    return float(min(distance / 2, 1)) if f_statistic > MIN_F else 0.0


def _residual_squares(design: np.ndarray, values: np.ndarray) -> tuple[float, int]:
    """Return the sum of squares that a least-squares fit leaves, and its degrees of freedom."""
    coefficients, _, rank, _ = np.linalg.lstsq(design, values, rcond=1e-9)
    return float(((values - design @ coefficients) ** 2).sum()), len(values) - int(rank)
