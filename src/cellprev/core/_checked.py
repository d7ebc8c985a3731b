"""Correct a sample's probabilities by its checked cells, and tell its batch what they showed."""

from collections.abc import Hashable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from ._calibration import matching_shift, reweighted, tempered
from ._donors import PRIOR_DONORS
from ._labels import likelihood_at_modes, refined
from ._normals import NormalMixture, Quadratic, symmetric_root

# A classifier can be too sure of a new donor, or too timid. That hardly moves the expected counts, but it does
# change what one surprising label says about the other cells.
SHARPNESSES = np.array([0.35, 0.5, 0.7, 1, 1.4])
SHARPNESS_SD = 0.4  # of its logarithm


class Sharpened(NamedTuple):
    """The posterior of a sample's logits at one sharpness: `sharpness * log(probabilities) + shift`."""

    sharpness: float
    prior: NormalMixture
    shift: NormalMixture
    expansion: Quadratic  # of the labels' likelihood, for each component
    probabilities: np.ndarray  # of the checked cells, at this sharpness
    labels: np.ndarray

    @property
    def log_weight(self) -> float:
        return float(logsumexp(self.shift.log_weights))

    def draw(self, shared_noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a shift for each row of standard normal `shared_noise`."""
        draws, components = self.shift.draw(shared_noise, rng)
        return refined(draws, components, self.shift, self.expansion, self.probabilities, self.labels, rng)


class SharedEvidence(NamedTuple):
    """What the checked cells of one or more samples say about their batch."""

    gradient: np.ndarray  # of the log-likelihood of the shared errors, at zero
    information: np.ndarray
    scale_chances: np.ndarray  # the posterior of the scale of a sample's own bias, a row for each


class BatchEvidence:
    """The evidence of a batch's checked samples, added up once so that any one can be left out."""

    def __init__(self, by_sample: Mapping[Any, SharedEvidence]) -> None:
        self.by_sample = by_sample
        self.places = {name: place for place, name in enumerate(by_sample)}
        self.total = None
        if by_sample:
            gradients, informations, chances = zip(*by_sample.values(), strict=True)
            self.total = SharedEvidence(
                reduce(np.add, gradients), reduce(np.add, informations), np.concatenate(chances)
            )

    def without(self, name: Hashable) -> SharedEvidence | None:
        """Return the evidence of all samples but this one, if there is any."""
        if self.total is None or name not in self.by_sample:
            return self.total
        if len(self.by_sample) == 1:
            return None
        own = self.by_sample[name]
        return SharedEvidence(
            gradient=self.total.gradient - own.gradient,
            information=self.total.information - own.information,
            scale_chances=np.delete(self.total.scale_chances, self.places[name], 0),
        )


def correct(prior: NormalMixture, probabilities: np.ndarray, labels: np.ndarray) -> list[Sharpened]:
    """Update the shift by the `labels` of those cells where they are not -1."""
    is_checked = labels >= 0
    expected = reweighted(probabilities, prior.mean).sum(0, dtype=float)
    parts = []
    for sharpness in SHARPNESSES:
        sharpened = tempered(probabilities, sharpness)
        shift = prior.scaled(sharpness)
        shift = shift._replace(
            log_weights=shift.log_weights - (np.log(sharpness) / SHARPNESS_SD) ** 2 / 2,
            means=shift.means - shift.mean + matching_shift(sharpened, expected, shift.mean),
        )
        checked = sharpened[is_checked], labels[is_checked]
        likelihood = likelihood_at_modes(shift, *checked)
        parts.append(Sharpened(sharpness, shift, shift.updated(likelihood), likelihood, *checked))
    return parts


def evidence_of(parts: list[Sharpened], n_scales: int) -> SharedEvidence:
    """Return what one corrected sample says about its batch."""
    weights = softmax([part.shift.log_weights for part in parts])
    n_errors = parts[0].prior.loadings.shape[-1]
    gradient = np.zeros(n_errors)
    information = np.zeros((n_errors, n_errors))
    for part, chances in zip(parts, weights, strict=True):
        prior = part.prior
        likelihood = part.expansion.moved_to(prior.means).blurred(prior.own_covariances)
        weighted = chances[:, None, None] * prior.loadings
        gradient += np.tensordot(likelihood.gradient, weighted, 2)
        information += np.tensordot(weighted, likelihood.information @ prior.loadings, ([0, 1], [0, 1]))
    return SharedEvidence(gradient, information, weights.reshape(-1, n_scales).sum(0, keepdims=True))


def informed_by_batch(prior: NormalMixture, others: SharedEvidence, scale_weights: np.ndarray) -> NormalMixture:
    """Let the batch's other samples say what errors they share, and how large a sample's own bias tends to be."""
    covariance = np.linalg.inv(np.eye(len(others.gradient)) + others.information)
    informed = prior.given_shared(covariance @ others.gradient, symmetric_root(covariance))

    # The batch's chances of each scale have a Dirichlet prior around the reference's, and are found by EM.
    likelihoods = others.scale_chances / scale_weights
    chances = scale_weights
    for _ in range(20):
        counts = chances * (1 / (likelihoods @ chances) @ likelihoods)
        chances = (PRIOR_DONORS * scale_weights + counts) / (PRIOR_DONORS + len(likelihoods))
    log_ratios = np.resize(np.log(chances / scale_weights), len(prior.log_weights))
    return informed._replace(log_weights=prior.log_weights + log_ratios)
