"""Learn from held-out donors how much a classifier's errors vary between donors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from .._parallel import thread_map
from ._hierarchical import POWER_SD, TAIL_DF, DonorVariation, distance, most_probable_shift

BIASES = np.sinh(np.linspace(-3, 3, 41)) * 1.2  # the grids on which the posterior is summed
SCALES = np.geomspace(0.03, 6, 36)
POWERS = np.linspace(0.1, 1, 7)
# Centres and scale of the power's Student prior. A hard label hides how typical a cell is, so more must be corrected.
SOFT_POWER, HARD_POWER, POWER_SCALE = 0.25, 0.7, 0.2
PRIOR_SCALE, PRIOR_SCALE_SD = 0.5, 0.6  # log-normal prior of the scale that the types have in common
TYPE_SD = 0.4  # of the log of a type's own scale around that
SINGLE_CELL_SD = 3.0  # further bias of a type that was learned from one cell
PRIOR_DISTANCE = 0.1  # between a donor's composition and the reference's; it counts as one donor
UNRELATED_DONORS = 2  # imagined donors whose biases are independent between types
MIN_CELLS = 20
N_VALUES = 200
AGAINST_REST = 2**0.5  # a type's odds move with its own bias and with its rival's


class HeldOut(NamedTuple):
    """One labelled sample, classified without its donor."""

    donor: int
    labels: np.ndarray
    probabilities: np.ndarray
    prevalence: np.ndarray  # of the cells that the classifier did learn from


def learn_variation(
    samples: Sequence[HeldOut], sizes: np.ndarray, rng: np.random.Generator, *, hard: bool = False
) -> DonorVariation:
    """Return the posterior of the variation between donors. Without two donors, it is the prior.

    `sizes` holds the number of cells of each type that the classifier learned from. `hard` says that the
    probabilities stand for hard labels.
    """
    expected_power = HARD_POWER if hard else SOFT_POWER
    n_types, sizes = len(sizes), np.maximum(sizes, 0.5)
    thinly_known = SINGLE_CELL_SD / sizes
    samples = [sample for sample in samples if len(sample.labels) >= MIN_CELLS]
    donors = np.array([sample.donor for sample in samples], int)
    n_donors = len(set(donors))
    if n_donors < 2:
        scales = np.hypot(_scale_draws(np.zeros((n_types, len(SCALES))), rng), thinly_known)
        return DonorVariation(sizes, PRIOR_DISTANCE, expected_power, scales, np.eye(n_types), shared=0.5)
    weights = 1 / np.bincount(donors)[donors]  # each donor counts once
    counts = np.array([np.bincount(sample.labels, minlength=n_types) for sample in samples])
    distances = [distance(own, counts[donors != donor].sum(0)) for own, donor in zip(counts, donors, strict=True)]
    seen = np.average(np.log(np.maximum(distances, 1e-4)), weights=weights)
    typical = float(np.exp((seen * (n_donors - 1) + np.log(PRIOR_DISTANCE)) / n_donors))

    standard = BIASES / (AGAINST_REST * SCALES[:, None])
    prior = softmax(np.log(np.gradient(BIASES)) - (TAIL_DF + 1) / 2 * np.log1p(standard**2 / TAIL_DF), 1)

    def at(power: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the likelihood of each sample's biases, and the log-likelihood of each type's scale."""
        likelihood = np.stack([_bias_likelihood(sample, typical, power) for sample in samples])
        return likelihood, np.tensordot(weights, np.log(likelihood @ prior.T + 1e-300), 1)

    evidence = np.array([logsumexp(_scale_posterior(logs)[0]) for _, logs in thread_map(at, list(POWERS), "Learning")])
    # Each confusion of two types was counted once for either, hence the half.
    power = float(softmax(evidence / 2 - 2 * np.log1p(((POWERS - expected_power) / POWER_SCALE) ** 2 / 3)) @ POWERS)
    likelihood, logs = at(power)
    scales = _scale_draws(logs, rng)

    posterior = likelihood * prior[np.searchsorted(SCALES, np.median(scales, 0)).clip(max=len(SCALES) - 1)]
    biases = posterior @ BIASES / (posterior.sum(-1) + 1e-300) / (AGAINST_REST * np.median(scales, 0))
    scatter = (biases.clip(-3, 3).T * weights) @ biases.clip(-3, 3)
    covariance = scatter + np.diag(UNRELATED_DONORS * scatter.diagonal() / n_donors + 0.1)
    root = np.linalg.cholesky(covariance) / np.sqrt(np.diag(covariance))[:, None]
    return DonorVariation(sizes, typical, power, np.hypot(scales, thinly_known), root, shared=1 / (1 + n_donors))


def _bias_likelihood(sample: HeldOut, typical_distance: float, power: float) -> np.ndarray:
    """Return how likely the labels are, type against the rest, with each of `BIASES` added to that type's logit."""
    shift = most_probable_shift(sample.probabilities, sample.prevalence + 1e-9, typical_distance, power)
    shifted = shift.probabilities
    hits = np.bincount(sample.labels, minlength=shifted.shape[1])
    shifted = shifted.clip(1e-6, 1 - 1e-6).astype(np.float32)
    logs = np.stack([hits * b - np.log1p(shifted * np.float32(np.expm1(b))).sum(0, dtype=float) for b in BIASES], 1)
    logs[sample.prevalence == 0] = 0  # a classifier that never saw the type tells nothing about one that did
    # Part of what the labels show is the doubt about the shift, which the model allows for already.
    doubt = np.linalg.inv(shift.precision).diagonal() + (POWER_SD * shift.logits / shift.power) ** 2
    blur = softmax(np.log(np.gradient(BIASES)) - (BIASES - BIASES[:, None]) ** 2 / (2 * doubt[:, None, None]), 2)
    return np.einsum("tab,tb->ta", blur, np.exp(logs - logs.max(1, keepdims=True)))


def _scale_posterior(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-posterior of the common scale, and of each type's given that, `(n_common, n_types, n_own)`."""
    logs = np.log(SCALES)
    joint = log_softmax(-(((logs - logs[:, None]) / TYPE_SD) ** 2) / 2, 1)[:, None] + log_likelihood
    return logsumexp(joint, 2).sum(1) - ((logs - np.log(PRIOR_SCALE)) / PRIOR_SCALE_SD) ** 2 / 2, joint


def _scale_draws(log_likelihood: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the common scale, then each type's, given their log-likelihoods `(n_types, len(SCALES))`."""
    common, joint = _scale_posterior(log_likelihood)
    own = softmax(joint, 2).cumsum(2)[rng.choice(len(SCALES), N_VALUES, p=softmax(common))]
    return SCALES[(own[..., :-1] < rng.random((*own.shape[:2], 1))).sum(2)]
