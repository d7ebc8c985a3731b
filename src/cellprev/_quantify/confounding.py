"""Whether a difference between groups could be one of batch, which moves a classifier's errors and not the cells."""

import numpy as np

from .._input import Design
from .._messages import examples
from .._result import SampleAdaptation

MIN_F = 4.0  # of the groups' offsets. Summed over many features, it is close to one by chance
MIN_SEPARATION = 1.0  # squared distance between groups, in units of a sample's squared distance from its own group


def batch_confounding(adaptation: SampleAdaptation, design: Design) -> str:
    """Return why batch and group cannot be told apart, or nothing. `adaptation` is of the design's samples."""
    n_groups = len(design.groups)
    was_estimated = ~np.isnan(adaptation.offsets).any(1)
    names, batches = np.unique(adaptation.batch, return_inverse=True)
    by_batch = np.eye(len(names))[batches]
    groups = design.matrix[:, :n_groups]
    if (
        was_estimated.any()
        and len(names) > 1
        and np.linalg.matrix_rank(np.c_[by_batch, groups]) < len(names) + n_groups
    ):
        return f"the groups are in different batches ({examples(names)})"
    if not adaptation.offsets.size or not was_estimated.any():
        return ""

    offsets = adaptation.offsets[was_estimated].astype(float)
    full = np.c_[design.matrix, by_batch][was_estimated]
    within, within_df = _residual_squares(full, offsets)
    total, total_df = _residual_squares(full[:, n_groups:], offsets)
    if within_df < 1 or total_df == within_df or not within:
        return ""
    f_statistic = (total - within) / (total_df - within_df) / (within / within_df)
    # Two groups of equal size at a squared distance d add n * d / 4 to the sum of squares.
    separation = 4 * (f_statistic - 1) / len(offsets)
    if f_statistic > MIN_F and separation > MIN_SEPARATION:
        return "cells of the same types look different in the groups, as after another protocol or a treatment"
    return ""


def _residual_squares(design: np.ndarray, values: np.ndarray) -> tuple[float, int]:
    """Return the sum of squares that a least-squares fit leaves, and its degrees of freedom."""
    coefficients, _, rank, _ = np.linalg.lstsq(design, values)
    return float(((values - design @ coefficients) ** 2).sum()), len(values) - int(rank)
