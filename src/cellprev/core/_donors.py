"""Learn from held-out donors how compositions and a classifier's errors vary between donors.

What is learned is what best predicts their labels from their cells, since that is the model's job.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, logsumexp, softmax

from .._checks import non_negative
from .._parallel import thread_map
from ._labels import checked_labels, likelihood_at_modes
from ._normals import Quadratic, outer, symmetric_root
from ._shift import TAIL_DF, DonorVariation, Linearised, linearised_at_mean, shift_posterior

# The priors. Labelled donors soon outweigh them, and with one donor they are all there is.
PRIOR_DONORS = 3  # the priors of the spread and of the bias's shape count as this many donors
PRIOR_SPREAD = 0.7  # a type's share differs twofold between donors
SOFT_POWER = 0.4
HARD_POWER = 1.0  # a hard label hides how typical a cell is, so all is left to correct
PRIOR_POWER_SCALE = 0.3  # wide enough for any power from none to EM's
FULL_POWER_CHANCE = 0.1  # that each type looks the same in every donor, so that the power is exactly one
PRIOR_SCALE = 0.3  # a donor's bias changes a type's odds by a third
PRIOR_SCALE_SD = 0.7  # of its logarithm
DONOR_SCALE_SD = 0.3  # of the logarithm of one donor's scale around the common one

# The grids on which the posterior is summed, and bounds on the work.
POWERS = np.array([0, 0.2, 0.4, 0.6, 0.8, 0.9, 1])
SCALES = np.geomspace(0.02, 10, 14)
N_ROUNDS = 2  # more would fit the shape to single donors
MIN_CELLS = 20
MAX_TYPES = 50  # of each sample


class HeldOut(NamedTuple):
    """One labelled sample, classified without its donor."""

    donor: int
    """Number of the donor."""
    labels: np.ndarray
    """Each cell's true type, as a column number."""
    probabilities: np.ndarray
    """Calibrated probabilities, `(n_cells, n_types)`."""
    prevalence: np.ndarray
    """The composition at which they are calibrated, `(n_types,)`."""


class _Expanded(NamedTuple):
    """One held-out sample's likelihoods, near where its posterior lies."""

    weight: float
    types: np.ndarray
    cells: list[Linearised]
    labels: Quadratic

    def predict(self, variation: DonorVariation) -> tuple[np.ndarray, Quadratic]:
        """Return the log-weight of each component given the cells, and the labels' likelihood under it."""
        posterior = shift_posterior(self.cells, _of_types(variation, self.types), scale_is_known=False)
        return posterior.log_weights, self.labels.moved_to(posterior.means).blurred(posterior.covariances)


def _prior_variation(prevalence: np.ndarray, sizes: np.ndarray, prior_power: float) -> DonorVariation:
    """Return the variation to expect where no two donors can be compared."""
    power, power_sd = _power_posterior(np.zeros(len(POWERS)), prior_power)
    variances = prevalence**-0.5  # a rare type has less say in where its borders lie
    return DonorVariation(
        prevalence=prevalence,
        sizes=sizes,
        spread=_moderated_spread(PRIOR_SPREAD**2, 1, sizes),
        power=power,
        power_sd=power_sd,
        scales=SCALES,
        scale_weights=_scale_posterior(np.zeros((0, len(SCALES))), np.zeros(0))[1],
        shape=np.diag(variances / (prevalence @ variances)),
        n_donors=1,
    )


def learn_variation(
    samples: Sequence[HeldOut], *, sizes: ArrayLike, prevalence: ArrayLike | None = None, hard: bool = False
) -> DonorVariation:
    """Learn what :func:`hierarchical` needs to know about donors. Without two of 20 cells or more, it is the prior.

    Parameters
    ----------
    samples
        Labelled samples, each with the probabilities of a classifier that never saw its donor.
    sizes
        Number of labelled cells of each type.
    prevalence
        The composition at which the probabilities of new samples are calibrated. By default, that of `sizes`.
    hard
        The probabilities stand for hard labels: they are each type's share of the cells with that label.

    Examples
    --------
    >>> import numpy as np
    >>> from cellprev import core
    >>> outputs = np.array([[0.8, 0.2], [0.2, 0.8]])  # of a classifier that is right four times in five
    >>> def donor(number, n_first, n_second):
    ...     counts = (np.array([[n_first], [n_second]]) * outputs).astype(int).ravel()
    ...     probabilities = outputs[np.repeat([0, 1, 0, 1], counts)]
    ...     return core.HeldOut(number, np.repeat([0, 0, 1, 1], counts), probabilities, np.array([0.5, 0.5]))
    >>> donors = [donor(number, n, 2000 - n) for number, n in enumerate([500, 800, 1200, 1500])]
    >>> core.learn_variation(donors, sizes=[4000, 4000], hard=True).power > 0.8  # types look the same in every donor
    True
    """
    sizes = np.maximum(non_negative("sizes", sizes), 0.5)
    prevalence = sizes if prevalence is None else non_negative("prevalence", prevalence) + 1e-9
    if sizes.ndim != 1 or prevalence.shape != sizes.shape:
        raise ValueError(f"`sizes` and `prevalence` must be (n_types,), got {sizes.shape} and {prevalence.shape}.")
    for sample in samples:
        if (checked_labels(sample.labels, sample.probabilities, len(sizes)) < 0).any():
            raise ValueError("Every cell of a held-out sample needs a label.")
    prior_power = HARD_POWER if hard else SOFT_POWER
    prior = _prior_variation(prevalence / prevalence.sum(), sizes, prior_power)
    samples = [sample for sample in samples if (sample.prevalence[sample.labels] > 0).sum() >= MIN_CELLS]
    _, donors, n_samples = np.unique([sample.donor for sample in samples], return_inverse=True, return_counts=True)
    n_donors = len(n_samples)
    if n_donors < 2:
        return prior

    weights = 1 / n_samples[donors]  # each donor counts once
    counts = np.array([np.bincount(sample.labels, minlength=len(sizes)) for sample in samples])
    changes = np.log((counts + 0.5) / (counts.sum(1, keepdims=True) * prior.prevalence + 0.5))
    spread = _moderated_spread(weights @ changes**2 / n_donors, n_donors, sizes)
    variation = replace(prior, spread=spread, n_donors=n_donors)
    for _ in range(N_ROUNDS):
        expanded = list(thread_map(partial(_expand, variation), list(zip(samples, weights, strict=True)), "Learning"))
        variation = _with_power_and_scales(variation, expanded, prior_power)
        variation = _with_shape(variation, expanded, prior.shape)
    return _with_power_and_scales(variation, expanded, prior_power)


def _moderated_spread(mean_squares: np.ndarray | float, n_donors: int, sizes: np.ndarray) -> np.ndarray:
    """Return the scale of a new donor's log fold changes, given their mean squares in the labelled donors."""
    # Each type is drawn toward the mean of all types, and that toward the prior.
    logs = np.log([np.mean(mean_squares) + 1e-3, PRIOR_SPREAD**2])
    common = np.exp(np.average(logs, weights=[n_donors, PRIOR_DONORS]))
    moderated = (n_donors * mean_squares + PRIOR_DONORS * common) / (n_donors + PRIOR_DONORS)
    # The prevalences that they are measured from come from a few donors, and those of rare types from a few cells.
    return np.sqrt(moderated * (1 + 1 / n_donors) + PRIOR_DONORS / sizes)


def _of_types(variation: DonorVariation, types: np.ndarray) -> DonorVariation:
    return replace(
        variation,
        prevalence=variation.prevalence[types],
        sizes=variation.sizes[types],
        spread=variation.spread[types],
        shape=variation.shape[np.ix_(types, types)],
    )


def _expand(variation: DonorVariation, weighted: tuple[HeldOut, float]) -> _Expanded:
    """Keep the sample's commonest types, among those that its classifier saw, and expand its likelihoods."""
    sample, weight = weighted
    abundance = sample.probabilities.sum(0) + np.bincount(sample.labels, minlength=len(sample.prevalence))
    seen = np.flatnonzero(sample.prevalence)
    types = np.sort(seen[np.argsort(-abundance[seen], kind="stable")[:MAX_TYPES]])
    is_kept = np.isin(sample.labels, types)
    probabilities = sample.probabilities[is_kept][:, types] + np.float32(1e-9)
    probabilities /= probabilities.sum(1, keepdims=True)
    without_donor = replace(
        _of_types(variation, types),
        prevalence=sample.prevalence[types],
        sizes=sample.prevalence[types] * variation.sizes.sum(),
        n_donors=variation.n_donors - 1,
    )
    cells = linearised_at_mean(probabilities, without_donor)

    # The labels are expanded once for all components, under a prior as wide as the whole mixture.
    whole = shift_posterior(cells, without_donor).as_one_normal()
    labels = likelihood_at_modes(whole, probabilities, np.searchsorted(types, sample.labels[is_kept]))
    return _Expanded(weight, types, cells, labels)


def _with_power_and_scales(variation: DonorVariation, samples: list[_Expanded], prior_power: float) -> DonorVariation:
    def evidence(sample: _Expanded, power: float) -> np.ndarray:
        """Return the log-probability of the labels given the cells, at each scale."""
        log_weights, labels = sample.predict(replace(variation, power=power, power_sd=0))
        by_kind = np.reshape([log_weights + labels.value, log_weights], (2, -1, len(SCALES)))
        with_labels, without = np.logaddexp.reduce(by_kind, axis=1)
        return with_labels - without

    weights = np.array([sample.weight for sample in samples])
    at_powers = [np.stack([evidence(sample, power) for sample in samples]) for power in POWERS]
    log_likelihood, scale_weights = zip(*(_scale_posterior(found, weights) for found in at_powers), strict=True)
    power, power_sd = _power_posterior(np.array(log_likelihood), prior_power)
    nearest = np.abs(POWERS - power).argmin()
    return replace(variation, power=power, power_sd=power_sd, scale_weights=scale_weights[nearest])


def _log_student(values: np.ndarray) -> np.ndarray:
    return -(TAIL_DF + 1) / 2 * np.log1p(values**2 / TAIL_DF)


def _power_posterior(log_likelihood: np.ndarray, prior_power: float) -> tuple[float, float]:
    """Return the mean and the standard deviation of the power, given its log-likelihood at `POWERS`."""
    powers = np.linspace(0, 1, 101)
    prior = (1 - FULL_POWER_CHANCE) * softmax(_log_student((powers - prior_power) / PRIOR_POWER_SCALE))
    prior[-1] += FULL_POWER_CHANCE
    weights = softmax(np.interp(powers, POWERS, log_likelihood) + np.log(prior))
    mean = weights @ powers
    return float(mean), float(np.sqrt(weights @ (powers - mean) ** 2))


def _scale_posterior(log_likelihood: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the log-evidence and a new donor's chance of each scale, given each sample's likelihood of each."""
    logs = np.log(SCALES)
    log_own = log_softmax(_log_student((logs - logs[:, None]) / DONOR_SCALE_SD), axis=1)  # given the common scale
    of_common = logsumexp(log_own + log_likelihood[:, None], axis=2)
    log_prior = -(((logs - np.log(PRIOR_SCALE)) / PRIOR_SCALE_SD) ** 2) / 2
    log_posterior = weights @ of_common + log_prior
    return float(logsumexp(log_posterior)), softmax(log_posterior) @ np.exp(log_own) + 1e-12


def _with_shape(variation: DonorVariation, samples: list[_Expanded], prior_shape: np.ndarray) -> DonorVariation:
    """Take an EM step, which widens the bias where the labels were a surprise and narrows it where they were not."""
    shape = variation.shape
    surprise = np.zeros(shape.shape)
    for sample in samples:
        log_weights, labels = sample.predict(variation)
        variances = np.tile(variation.scales**2, len(sample.cells))
        weights = sample.weight * softmax(log_weights + labels.value) * variances
        surprise[np.ix_(sample.types, sample.types)] += np.tensordot(
            weights, outer(labels.gradient) - labels.information, 1
        )
    root = symmetric_root(variation.n_donors * shape + shape @ surprise @ shape)
    return replace(variation, shape=(root @ root + PRIOR_DONORS * prior_shape) / (variation.n_donors + PRIOR_DONORS))
