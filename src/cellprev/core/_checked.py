"""Correct a sample's probabilities by its checked cells, and tell its batch what they showed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from ._calibration import matching_shift, reweighted, tempered
from ._donors import PRIOR_DONORS
from ._labels import likelihood_at_modes, refined
from ._normals import NormalMixture, Quadratic, apply, symmetric_root

# A classifier can be too sure of a new donor, or too timid. That hardly moves the expected counts, but it does
# change what one surprising label says about the other cells.
SHARPNESSES = np.array([0.35, 0.5, 0.7, 1, 1.4])
SHARPNESS_SD = 0.4  # of its logarithm


class Sharpened(NamedTuple):
    """The posterior of a sample's logits at one sharpness: `sharpness * log(probabilities) + shift`."""

    sharpness: float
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
        for component in np.unique(components):
            rows = components == component
            expansion = Quadratic(*(values[component] for values in self.expansion))
            normal = self.shift.take(component)
            draws[rows] = refined(draws[rows], normal, expansion, self.probabilities, self.labels, rng)
        return draws


class SharedEvidence(NamedTuple):
    """What one sample's checked cells say about its batch."""

    gradient: np.ndarray  # of the log-likelihood of the shared errors, at zero
    information: np.ndarray
    scale_chances: np.ndarray  # the posterior of the scale of its own bias


class Corrected(NamedTuple):
    """What one sample's checked cells say."""

    parts: list[Sharpened]
    shared: SharedEvidence


def correct(prior: NormalMixture, probabilities: np.ndarray, labels: np.ndarray, n_scales: int) -> Corrected:
    """Update the shift by the `labels` of those cells where they are not -1."""
    is_checked = labels >= 0
    expected = reweighted(probabilities, prior.mean).sum(0, dtype=float)
    parts = []
    of_shared = []
    for sharpness in SHARPNESSES:
        sharpened = tempered(probabilities, sharpness)
        shift = prior.scaled(sharpness)
        shift = shift._replace(
            log_weights=shift.log_weights - (np.log(sharpness) / SHARPNESS_SD) ** 2 / 2,
            means=shift.means - shift.mean + matching_shift(sharpened, expected, shift.mean),
        )
        checked = sharpened[is_checked], labels[is_checked]
        likelihood = likelihood_at_modes(shift, *checked)
        parts.append(Sharpened(sharpness, shift.updated(likelihood), likelihood, *checked))
        of_shared.append(likelihood.moved_to(shift.means).blurred(shift.own_covariances))

    weights = NormalMixture.join([part.shift for part in parts]).weights
    loadings = np.concatenate([prior.loadings * sharpness for sharpness in SHARPNESSES])
    gradients = apply(loadings.mT, np.concatenate([part.gradient for part in of_shared]))
    information = loadings.mT @ np.concatenate([part.information for part in of_shared]) @ loadings
    shared = SharedEvidence(
        gradient=weights @ gradients,
        information=np.tensordot(weights, information, 1),
        scale_chances=weights.reshape(-1, n_scales).sum(0),
    )
    return Corrected(parts, shared)


def informed_by_batch(
    prior: NormalMixture, others: Sequence[SharedEvidence], scale_weights: np.ndarray
) -> NormalMixture:
    """Let the batch's other samples say what errors they share, and how large a sample's own bias tends to be."""
    gradient = np.sum([sample.gradient for sample in others], 0)
    covariance = np.linalg.inv(sum((sample.information for sample in others), np.eye(len(gradient))))
    informed = prior.given_shared(covariance @ gradient, symmetric_root(covariance))

    # The batch's chances of each scale have a Dirichlet prior around the reference's, and are found by EM.
    likelihoods = np.array([sample.scale_chances for sample in others]) / scale_weights
    chances = scale_weights
    for _ in range(20):
        counts = chances * (likelihoods / (likelihoods @ chances)[:, None]).sum(0)
        chances = (PRIOR_DONORS * scale_weights + counts) / (PRIOR_DONORS + len(others))
    log_ratios = np.resize(np.log(chances / scale_weights), len(prior.log_weights))
    return informed._replace(log_weights=prior.log_weights + log_ratios)
