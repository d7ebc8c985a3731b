"""Calibrate held-out outputs, and learn what outside evidence adds to them."""

from typing import Any

import numpy as np

from .._input import tally
from ..core import FLOOR, Calibration, best_sharpness, fit_logistic, matching_bias
from ._held_out import Unseen
from ._reference import Evidence, are_the_types, calibrated, label_table

BLEND_SHARPNESS = 1.2  # the blend's fitted sharpness is drawn halfway to this
BIAS_DONORS = 10  # with this many donors, half of the held-out cells' mean bias is corrected
CALIBRATION_CELLS = 30_000


def _fit_calibration(
    probabilities: np.ndarray, truth: np.ndarray, named: np.ndarray, n_donors: int, *, blend: bool
) -> Calibration:
    """Sharpen and shift probabilities that have the types' names. Map any others to the types by regression."""
    n_types, n_outputs = named.shape
    floor = FLOOR if blend else 0.01 / n_outputs
    logs = np.log(probabilities + np.float32(floor))
    if not are_the_types(named):
        centre, scale = logs.mean(0), 2 * logs.std(0).mean() + 1e-6
        slopes, bias = fit_logistic((logs - centre) / scale, truth, n_types)
        return Calibration(slopes / scale, bias - centre @ slopes / scale, floor)
    sharpness = best_sharpness(logs, truth)
    slopes = np.eye(n_types) * ((sharpness * BLEND_SHARPNESS) ** 0.5 if blend else sharpness)
    sharpened = Calibration(slopes, np.zeros(n_types), floor)(probabilities)
    doubt = BIAS_DONORS / n_donors if blend else 0  # another classifier may have learned at any composition
    return Calibration(slopes, matching_bias(sharpened, truth, doubt=doubt, precision=2), floor)


def calibrate(
    unseen: Unseen, truth: np.ndarray, named: np.ndarray, n_donors: int, classifier: Any, rng: np.random.Generator
) -> tuple[Calibration | None, np.ndarray]:
    """Return the calibration, and the calibrated probabilities of the measuring cells."""
    learnable = unseen.sizes[unseen.folds, truth] > 0
    learnable |= not learnable.any()

    def fitted(cells: np.ndarray) -> tuple[Calibration | None, np.ndarray]:
        table = label_table(tally(truth[cells], unseen.outputs.codes[cells], named.shape), named)
        if unseen.outputs.probabilities is None:
            return None, table
        rows = np.flatnonzero(cells)
        rows = np.sort(rng.permutation(rows)[:CALIBRATION_CELLS])
        blend = classifier == "blend"
        return _fit_calibration(unseen.outputs.probabilities[rows], truth[rows], named, n_donors, blend=blend), table

    calibration, table = fitted(learnable)
    result = calibrated(unseen.outputs, calibration, table)
    if classifier is None and unseen.folds.max() > 0:  # the calibration is all that is learned, so it is cross-fitted
        for held in unseen.folds == np.arange(len(unseen.sizes))[:, None]:
            result[held] = calibrated(unseen.outputs.take(held), *fitted(~held))
    return calibration, result


def fit_evidence(levels: np.ndarray, codes: np.ndarray, probabilities: np.ndarray, truth: np.ndarray) -> Evidence:
    logits = np.zeros((len(levels) + 2, probabilities.shape[1]))
    for level in np.unique(codes[codes >= 0]):
        logits[level] = matching_bias(probabilities[codes == level], truth[codes == level], doubt=0, precision=0.5)
    return Evidence(levels, logits)
