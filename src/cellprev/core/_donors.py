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
LOG_BIAS_STEPS = np.log(np.gradient(BIASES))  # they turn a log-density into the mass of each point
# Centres and scale of the power's Student prior. A hard label hides how typical a cell is, so more must be corrected.
SOFT_POWER = 0.25
HARD_POWER = 0.7
POWER_SCALE = 0.2
POWER_DF = 3
PRIOR_SCALE = 0.5  # median of the log-normal prior of the scale that the types have in common
PRIOR_SCALE_SD = 0.6  # of its logarithm
TYPE_SD = 0.4  # of the log of a type's own scale around that
SINGLE_CELL_SD = 3.0  # further bias of a type that was learned from one cell
PRIOR_DISTANCE = 0.1  # between a donor's composition and the reference's; it counts as one donor
UNRELATED_DONORS = 2  # pseudo-donors, whose biases are independent between types
MIN_CELLS = 20
N_SCALE_DRAWS = 200
AGAINST_REST = 2**0.5  # a type's odds move with its own bias and with its rival's


class HeldOut(NamedTuple):
    """One labelled sample, classified without its donor."""

    donor: int
    labels: np.ndarray
    probabilities: np.ndarray
    prevalence: np.ndarray  # of the cells that the classifier did learn from


class _Likelihoods(NamedTuple):
    of_biases: np.ndarray  # (n_samples, n_types, n_biases)
    log_of_scales: np.ndarray  # (n_types, n_scales)


class _ScalePosterior(NamedTuple):
    """Log-posteriors, up to constants."""

    log_common: np.ndarray  # of the scale that the types have in common, (n_scales,)
    log_own: np.ndarray  # of each type's scale given that one, (n_scales, n_types, n_scales)


def learn_variation(
    samples: Sequence[HeldOut], sizes: np.ndarray, rng: np.random.Generator, *, hard: bool = False
) -> DonorVariation:
    """Return the posterior of the variation between donors. Without two donors, it is the prior.

    `sizes` holds the number of cells of each type that the classifier learned from. `hard` says that the
    probabilities stand for hard labels.
    """
    from scipy import stats

    prior_power = HARD_POWER if hard else SOFT_POWER
    n_types = len(sizes)
    sizes = np.maximum(sizes, 0.5)
    small_type_sd = SINGLE_CELL_SD / sizes
    samples = [sample for sample in samples if len(sample.labels) >= MIN_CELLS]
    donors = np.array([sample.donor for sample in samples], int)
    n_donors = len(set(donors))
    if n_donors < 2:
        scales = np.hypot(_scale_draws(np.zeros((n_types, len(SCALES))), rng), small_type_sd)
        return DonorVariation(sizes, PRIOR_DISTANCE, prior_power, scales, np.eye(n_types), shared=0.5)
    weights = 1 / np.bincount(donors)[donors]  # each donor counts once
    typical_distance = _typical_distance(samples, donors, weights, n_types)

    log_density = stats.t.logpdf(BIASES, TAIL_DF, scale=AGAINST_REST * SCALES[:, None])
    bias_prior = softmax(LOG_BIAS_STEPS + log_density, axis=1)  # (n_scales, n_biases)

    def likelihoods(power: float) -> _Likelihoods:
        of_biases = np.stack([_bias_likelihood(sample, typical_distance, power) for sample in samples])
        log_of_scales = np.log(of_biases @ bias_prior.T + 1e-300)
        return _Likelihoods(of_biases, np.tensordot(weights, log_of_scales, 1))

    def log_evidence(power: float) -> float:
        return logsumexp(_scale_posterior(likelihoods(power).log_of_scales).log_common)

    # Each confusion of two types was counted once for either, hence the half.
    log_likelihood = np.array(list(thread_map(log_evidence, list(POWERS), "Learning"))) / 2
    log_prior = stats.t.logpdf(POWERS, POWER_DF, loc=prior_power, scale=POWER_SCALE)
    power = float(np.average(POWERS, weights=softmax(log_likelihood + log_prior)))

    at_power = likelihoods(power)
    scales = _scale_draws(at_power.log_of_scales, rng)
    median_scales = np.median(scales, 0)
    scale_index = np.searchsorted(SCALES, median_scales).clip(max=len(SCALES) - 1)
    bias_posterior = at_power.of_biases * bias_prior[scale_index]
    mean_biases = bias_posterior @ BIASES / (bias_posterior.sum(-1) + 1e-300)
    return DonorVariation(
        sizes=sizes,
        typical_distance=typical_distance,
        power=power,
        bias_scales=np.hypot(scales, small_type_sd),
        bias_root=_correlation_root(mean_biases / (AGAINST_REST * median_scales), weights, n_donors),
        shared=1 / (1 + n_donors),
    )


def _typical_distance(samples: Sequence[HeldOut], donors: np.ndarray, weights: np.ndarray, n_types: int) -> float:
    """Return the geometric mean distance of a donor's composition from the other donors', shrunk to the prior."""
    n_donors = len(set(donors))
    counts = np.array([np.bincount(sample.labels, minlength=n_types) for sample in samples])
    distances = [distance(own, counts[donors != donor].sum(0)) for own, donor in zip(counts, donors, strict=True)]
    mean_log = np.average(np.log(np.maximum(distances, 1e-4)), weights=weights)
    return float(np.exp((mean_log * (n_donors - 1) + np.log(PRIOR_DISTANCE)) / n_donors))


def _correlation_root(standardised_biases: np.ndarray, weights: np.ndarray, n_donors: int) -> np.ndarray:
    """Return the Cholesky factor of the correlation between the types' biases, shrunk toward independence."""
    clipped = standardised_biases.clip(-3, 3)
    scatter = (clipped.T * weights) @ clipped
    covariance = scatter + np.diag(UNRELATED_DONORS * scatter.diagonal() / n_donors + 0.1)
    return np.linalg.cholesky(covariance) / np.sqrt(np.diag(covariance))[:, None]


def _bias_likelihood(sample: HeldOut, typical_distance: float, power: float) -> np.ndarray:
    """Return how likely the labels are, type against the rest, with each of `BIASES` added to that type's logit."""
    from scipy import stats

    shift = most_probable_shift(sample.probabilities, sample.prevalence + 1e-9, typical_distance, power)
    probabilities = shift.probabilities.clip(1e-6, 1 - 1e-6).astype(np.float32)
    label_counts = np.bincount(sample.labels, minlength=probabilities.shape[1])

    def log_likelihood_at(bias: float) -> np.ndarray:
        log_normalisers = np.log1p(probabilities * np.float32(np.expm1(bias)))
        return label_counts * bias - log_normalisers.sum(0, dtype=float)

    log_likelihood = np.stack([log_likelihood_at(bias) for bias in BIASES], axis=1)
    log_likelihood[sample.prevalence == 0] = 0  # a classifier that never saw the type tells nothing about one that did
    likelihood = np.exp(log_likelihood - log_likelihood.max(1, keepdims=True))

    # Part of what the labels show is error in the shift, which the model allows for already.
    shift_var = np.linalg.inv(shift.precision).diagonal() + (POWER_SD * shift.logits / shift.power) ** 2
    log_kernel = stats.norm.logpdf(BIASES, loc=BIASES[:, None], scale=np.sqrt(shift_var)[:, None, None])
    kernel = softmax(LOG_BIAS_STEPS + log_kernel, axis=2)
    return np.einsum("tab,tb->ta", kernel, likelihood)


def _scale_posterior(log_likelihood: np.ndarray) -> _ScalePosterior:
    """Combine the log-likelihood of each type's scale, `(n_types, n_scales)`, with their hierarchical prior."""
    from scipy import stats

    log_scales = np.log(SCALES)
    own_prior = log_softmax(stats.norm.logpdf(log_scales, loc=log_scales[:, None], scale=TYPE_SD), axis=1)
    log_own = own_prior[:, None] + log_likelihood
    common_prior = stats.norm.logpdf(log_scales, loc=np.log(PRIOR_SCALE), scale=PRIOR_SCALE_SD)
    return _ScalePosterior(logsumexp(log_own, axis=2).sum(1) + common_prior, log_own)


def _scale_draws(log_likelihood: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the common scale, then each type's, given their log-likelihoods `(n_types, n_scales)`."""
    posterior = _scale_posterior(log_likelihood)
    common = rng.choice(len(SCALES), N_SCALE_DRAWS, p=softmax(posterior.log_common))
    own_cdf = softmax(posterior.log_own, axis=2).cumsum(2)[common]
    uniform = rng.random((*own_cdf.shape[:2], 1))
    return SCALES[(own_cdf[..., :-1] < uniform).sum(2)]
