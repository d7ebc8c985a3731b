"""From a classifier's outputs to calibrated probabilities of the types."""

from typing import Any, NamedTuple

import numpy as np

from .._input import Outputs, positions, tally
from ..core import FLOOR, Calibration, fit_inverse_temperature, fit_logistic, matching_bias, rates
from .cross_fitting import CrossFit

BLEND_INVERSE_TEMPERATURE = 1.2  # the blend's fitted one is drawn halfway to this
BIAS_DONORS = 10  # with this many donors, half of the held-out cells' mean bias is corrected
CALIBRATION_CELLS = 30_000


def match_names(types: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return a matrix, `(n_types, n_outputs)`, with a one wherever an output has a type's name."""
    return (positions(outputs, types) == np.arange(len(types))[:, None]).astype(float)


def outputs_are_types(same_name: np.ndarray) -> bool:
    """Tell from the matrix of `match_names` whether the outputs are the types, in order."""
    return np.array_equal(same_name, np.eye(len(same_name)))


def label_table(confusion: np.ndarray, same_name: np.ndarray) -> np.ndarray:
    """Return the probability of each type given each output, `(n_outputs, n_types)`.

    Each output gets a pseudocount for the type of its name, and one that is spread over all types.
    """
    spread = (rates(confusion.sum(1)) + 1 / len(confusion)) / 2
    smoothed = confusion + same_name + spread[:, None]
    return rates(smoothed.T).astype(np.float32)


def calibrated(outputs: Outputs, calibration: Calibration | None, table: np.ndarray) -> np.ndarray:
    """Return each cell's calibrated probabilities of the types. `table` serves where there are only hard labels."""
    if calibration is None or outputs.probabilities is None:
        return table[outputs.codes]
    return calibration(outputs.probabilities)


def _fit_calibration(
    probabilities: np.ndarray, truth: np.ndarray, same_name: np.ndarray, n_donors: int, *, is_blend: bool
) -> Calibration:
    """Scale and shift the logits of outputs that are the types. Map any others to the types by regression."""
    n_types, n_outputs = same_name.shape
    floor = FLOOR if is_blend else 0.01 / n_outputs
    logs = np.log(probabilities + np.float32(floor))
    if not outputs_are_types(same_name):
        centre = logs.mean(0)
        scale = 2 * logs.std(0).mean() + 1e-6
        slopes, bias = fit_logistic((logs - centre) / scale, truth, n_types)
        return Calibration(slopes / scale, bias - centre @ slopes / scale, floor)
    inverse_temperature = fit_inverse_temperature(logs, truth)
    shrinkage = 0.0  # another classifier may have learned at any composition
    if is_blend:
        inverse_temperature = (inverse_temperature * BLEND_INVERSE_TEMPERATURE) ** 0.5
        shrinkage = BIAS_DONORS / n_donors
    slopes = np.eye(n_types) * inverse_temperature
    scaled = Calibration(slopes, np.zeros(n_types), floor)(probabilities)
    return Calibration(slopes, matching_bias(scaled, truth, shrinkage=shrinkage, precision=2), floor)


class Calibrated(NamedTuple):
    """A calibration, and the held-out cells' probabilities under it."""

    calibration: Calibration | None  # there is none for hard labels
    probabilities: np.ndarray


def calibrate(
    cross_fit: CrossFit,
    truth: np.ndarray,
    same_name: np.ndarray,
    n_donors: int,
    classifier: Any,
    rng: np.random.Generator,
) -> Calibrated:
    """Calibrate the held-out outputs. `classifier` is the user's option, or None where they supplied the outputs."""
    outputs = cross_fit.outputs

    def fit_to(cells: np.ndarray) -> tuple[Calibration | None, np.ndarray]:
        table = label_table(tally(truth[cells], outputs.codes[cells], same_name.shape), same_name)
        if outputs.probabilities is None:
            return None, table
        rows = np.sort(rng.permutation(np.flatnonzero(cells))[:CALIBRATION_CELLS])
        is_blend = classifier == "blend"
        return _fit_calibration(outputs.probabilities[rows], truth[rows], same_name, n_donors, is_blend=is_blend), table

    # A cell whose type its fold's classifier never saw says nothing about the final classifier.
    learnable = cross_fit.training_sizes[cross_fit.folds, truth] > 0
    calibration, table = fit_to(learnable if learnable.any() else np.ones(len(truth), bool))
    probabilities = calibrated(outputs, calibration, table)
    if classifier is None and cross_fit.folds.max() > 0:
        # The calibration is all that is learned, so it is cross-fitted itself.
        for fold in range(len(cross_fit.training_sizes)):
            held_out = cross_fit.folds == fold
            probabilities[held_out] = calibrated(outputs.take(held_out), *fit_to(~held_out))
    return Calibrated(calibration, probabilities)
