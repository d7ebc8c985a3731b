"""The quantifier that allows for differences between donors. `docs/methods.md` gives the model."""

from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

from ._calibration import reweighted
from ._mixture import dirichlet

SHIFT_SD = 3.0  # prior of the shift in each type's logit
# The power is how much of a change in log prevalence reaches the logits. It is learned for ordinary donors. In an
# unusual sample, whose cells were probably selected by type, it rises by up to this share of the way to one.
SELECTED = 0.87
TURNING_POINT = 1.5  # a sample that is this many times as unusual as a typical donor gets half of that rise
LEAST_POWER = 0.1
POWER_SD = 0.2  # of the noise in the power
# Intervals of whole cells hold more often than their level says, which a smaller bias offsets in small samples.
BIAS_CELLS = (1000, 10_000)
BIAS_FACTORS = (0.72, 1.12)
SELECTED_FACTOR = 1.25  # takes their place in a very unusual sample, since the biases were measured on ordinary ones
TAIL_DF = 5  # of the Student distribution of a donor's bias
OUTLIER_CONCENTRATION = 20  # how closely outliers follow the composition of the others, as a number of cells
NEGLIGIBLE = 1e-3  # smaller probabilities are rounded at random, to this or to zero


@dataclass(frozen=True)
class DonorVariation:
    """What the reference's held-out donors say about the next donor."""

    sizes: np.ndarray
    """Number of cells of each type that the classifier learned from, `(n_types,)`."""
    typical_distance: float
    """Twice the squared Hellinger distance of a typical donor's composition from the reference's."""
    power: float
    """How much of an ordinary donor's change in log prevalence reaches the logits."""
    bias_scales: np.ndarray
    """Equally likely values of the scale of each type's bias, `(n_values, n_types)`."""
    bias_root: np.ndarray
    """Square root of the correlation between the types' biases, `(n_types, n_types)`."""
    shared: float
    """The share of the biases' variance that is error in the reference, and so the same in every sample."""


class Shift(NamedTuple):
    """The most probable shift of a sample's logits."""

    selected: float  # from 0 for an ordinary composition to 1 for a very unusual one
    power: float
    logits: np.ndarray
    precision: np.ndarray
    probabilities: np.ndarray


class Composition(NamedTuple):
    """One sample's result, in numbers of cells."""

    expected: np.ndarray
    """The expected number of each type at the most probable shift, `(n_types,)`."""
    draws: np.ndarray
    """Posterior draws of those numbers, `(n_draws, n_types)`."""
    probabilities: np.ndarray
    """Each cell's probabilities at the most probable shift, `(n_cells, n_types)`."""
    shift: np.ndarray
    """That shift of the logits, `(n_types,)`."""


def distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return twice the squared Hellinger distance between two compositions, given in any units."""
    return float(((np.sqrt(first / first.sum()) - np.sqrt(second / second.sum())) ** 2).sum())


def most_probable_shift(
    probabilities: np.ndarray, prevalence: np.ndarray, typical_distance: float, power: float, inflation: float = 1.0
) -> Shift:
    """Maximise the posterior of `hierarchical_model` over the shift, by Newton's method."""
    n_cells, n_types = probabilities.shape
    sampling_distance = (n_types - 1) / (4 * n_cells)
    usual_distance = typical_distance + sampling_distance
    observed_distance = distance(probabilities.sum(0, dtype=float), prevalence)
    selection_odds = (observed_distance / (TURNING_POINT * usual_distance)) ** 2
    selected = selection_odds / (1 + selection_odds)
    power += (1 - power) * SELECTED * selected
    # In a sample that fits badly, more of an apparent change is bias.
    power = max(power / (power + (1 - power) * inflation**2), LEAST_POWER)
    logits = np.zeros(n_types)
    for _ in range(100):
        adjusted = reweighted(probabilities, logits)
        overlap = (adjusted.T @ adjusted).astype(float)
        found = overlap.sum(1)
        implied = n_cells * prevalence * np.exp(logits / power)
        # The maximum keeps the matrix positive definite on the way, and hardly matters at the top.
        precision = np.diag(np.maximum(found, implied) / power - found + SHIFT_SD**-2) + overlap
        gradient = found - implied - logits / SHIFT_SD**2
        step = np.linalg.solve(precision, gradient)
        if np.abs(step).max() < 1e-3:
            break
        logits += step.clip(-power * 2, power * 2)
    return Shift(selected, power, logits, precision, adjusted)


def bias_factor(n_cells: int, selected: float) -> float:
    """Return the factor on the learned biases for a sample of this size and kind."""
    if_ordinary = np.interp(n_cells, BIAS_CELLS, BIAS_FACTORS)
    return float(np.interp(selected, [0, 1], [if_ordinary, SELECTED_FACTOR]))


def bias_draws(variation: DonorVariation, shared_noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a new donor's biases, given standard normal draws `(n_draws, n_types)` that all samples share."""
    n_draws = len(shared_noise)
    own_noise = rng.standard_normal(shared_noise.shape)
    normal = variation.shared**0.5 * shared_noise + (1 - variation.shared) ** 0.5 * own_noise
    student = normal @ variation.bias_root.T * np.sqrt(TAIL_DF / rng.chisquare(TAIL_DF, (n_draws, 1)))
    return student * rng.choice(variation.bias_scales, n_draws)


def composition(
    probabilities: np.ndarray,
    variation: DonorVariation,
    shared_noise: np.ndarray,
    rng: np.random.Generator,
    *,
    inflation: float = 1.0,
    extra_bias: float = 0.0,
    study_bias: np.ndarray | float = 0.0,
    is_outlier: np.ndarray | None = None,
) -> Composition:
    """Estimate how many of one sample's cells are of each type.

    The shift's posterior is taken to be normal. The biases and the cells' types are then drawn exactly.

    Parameters
    ----------
    probabilities
        Calibrated probabilities, `(n_cells, n_types)`.
    shared_noise
        Standard normal draws, `(n_draws, 1 + n_types)`, for the error in the power and in the reference. Passing the
        same ones for each sample makes their draws joint.
    inflation, extra_bias
        For a sample that the reference fits badly: a factor on the donor's biases, and the standard deviation of a
        further bias in each logit.
    study_bias
        Draws of a bias in the logits that the sample has in common with its batch, `(n_draws, n_types)`.
    is_outlier
        Marks the cells that look like no type. In half of the draws their probabilities are not believed.
    """
    power_noise = shared_noise[:, :1]
    reference_noise = shared_noise[:, 1:]
    prevalence = variation.sizes / variation.sizes.sum()
    shift = most_probable_shift(probabilities, prevalence, variation.typical_distance, variation.power, inflation)

    # Each draw's departure from the most probable shift.
    covariance_root = np.linalg.inv(np.linalg.cholesky(shift.precision))
    logits = rng.standard_normal(reference_noise.shape) @ covariance_root
    logits += POWER_SD * power_noise * shift.logits / shift.power
    inflation *= bias_factor(len(probabilities), shift.selected)
    donor_bias = inflation * bias_draws(variation, reference_noise, rng)
    logits += study_bias + donor_bias + extra_bias * rng.standard_normal(reference_noise.shape)

    if is_outlier is None or not is_outlier.any():
        draws = draw_types(shift.probabilities, logits, rng)
    else:
        inliers = draw_types(shift.probabilities[~is_outlier], logits, rng)
        outliers = draw_types(shift.probabilities[is_outlier], logits, rng)
        outliers[1::2] = rng.multinomial(is_outlier.sum(), outlier_composition(inliers[1::2], variation.sizes, rng))
        draws = inliers + outliers
    return Composition(shift.probabilities.sum(0, dtype=float), draws, shift.probabilities, shift.logits)


def outlier_composition(inliers: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Share outliers out roughly like the `inliers`, or give them all to a type that the reference hardly knows."""
    concentration = OUTLIER_CONCENTRATION * inliers / (inliers.sum(1, keepdims=True) + OUTLIER_CONCENTRATION)
    like_inliers = dirichlet(concentration + 1 / len(sizes), rng)
    odds = np.r_[1 / sizes, 1]  # of each type taking them all, and of sharing them out
    choices = rng.multinomial(1, odds / odds.sum(), len(inliers))
    return choices[:, :-1] + choices[:, -1:] * like_inliers


def pseudocount(n_types: int) -> float:
    """Return the population's Dirichlet prior: Jeffreys's, but four cells at most, lest many types swamp the data."""
    return min(0.5, 4 / n_types)


def population_draws(cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the prevalences of the population from which these numbers of cells, `(n_draws, n_types)`, were taken."""
    return dirichlet(cells + pseudocount(cells.shape[-1]), rng)


def draw_types(probabilities: np.ndarray, logits: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row of `logits`, add it to the cells' logits, draw every cell's type, and count them."""
    weights = np.exp((logits - logits.max(1, keepdims=True)).clip(-60)).T.astype(np.float32, order="C")
    # Each cell reads its own stretch of one pool of uniform numbers, which is far cheaper than drawing them all.
    # Within a draw, no two cells share a number.
    pool = rng.random(64 * len(probabilities) + max(logits.shape), np.float32)
    starts = 64 * np.arange(len(probabilities)) + rng.integers(64, size=len(probabilities))
    counts = np.zeros(weights.shape, np.int32)
    _count_types(np.ascontiguousarray(probabilities, np.float32), weights, pool, starts, counts)
    return counts.T.astype(float)


@numba.njit(cache=True, nogil=True)
def _count_types(
    probabilities: np.ndarray, weights: np.ndarray, pool: np.ndarray, starts: np.ndarray, counts: np.ndarray
) -> None:
    n_types, n_draws = weights.shape
    candidates = np.empty(n_types, np.int64)
    chances = np.empty(n_types, np.float32)
    left = np.empty(n_draws, np.float32)
    for cell in range(len(probabilities)):
        uniform = pool[starts[cell] :]
        n_candidates = 0
        for label in range(n_types):
            if probabilities[cell, label] > NEGLIGIBLE * uniform[label]:
                candidates[n_candidates] = label
                chances[n_candidates] = max(probabilities[cell, label], NEGLIGIBLE)
                n_candidates += 1
        left[:] = 0
        for k in range(n_candidates):
            weight = weights[candidates[k]]
            chance = chances[k]
            for draw in range(n_draws):
                left[draw] += chance * weight[draw]
        for draw in range(n_draws):
            left[draw] *= uniform[draw]
        for k in range(n_candidates):
            # The last type takes whatever rounding has left over.
            weight = weights[candidates[k]]
            chance = chances[k]
            count = counts[candidates[k]]
            chance = chance if k < n_candidates - 1 else np.float32(np.inf)
            for draw in range(n_draws):
                before = left[draw]
                left[draw] = before - chance * weight[draw]
                count[draw] += np.int32((before >= 0) & (left[draw] < 0))
