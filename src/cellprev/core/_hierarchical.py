"""The default method: from a batch's probabilities, and any checked cells, to each sample's composition."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from .._checks import Seed, non_negative
from ._calibration import matching_shift, reweighted, tempered
from ._checked import BatchEvidence, SharedEvidence, correct, evidence_of, informed_by_batch
from ._counting import draw_types, outlier_composition
from ._labels import checked_labels
from ._normals import NormalMixture
from ._shift import UNSEEN_TYPE_SD, DonorVariation, linearised_at_mean, shift_posterior

LEAST_NOVELTY = 1e-3  # checked cells can show that cells are of a new type, although nothing else did
UNSHRINKING_STEPS = 5  # undo most of the pull where types can be told apart, and add little noise where they cannot


class Cells(NamedTuple):
    """One sample, as the model sees it."""

    probabilities: np.ndarray  # calibrated, of the known types
    checked: np.ndarray  # each cell's checked type, or -1
    is_outlier: np.ndarray  # marks the cells that look like no type, whose probabilities may mean nothing
    novelty: np.ndarray | None = None  # if given, each cell's chance of being of one further type
    inflation: float = 1.0  # a factor on the donor's bias, where the reference fits badly
    extra_bias: float = 0.0  # the standard deviation of a further bias in each logit

    @property
    def all_probabilities(self) -> np.ndarray:
        if self.novelty is None:
            return self.probabilities
        chance = self.novelty.clip(LEAST_NOVELTY, 1 - LEAST_NOVELTY)[:, None]
        return np.c_[(1 - chance) * self.probabilities, chance]

    def take(self, rows: np.ndarray) -> Cells:
        return self._replace(
            probabilities=self.probabilities[rows],
            checked=self.checked[rows],
            is_outlier=self.is_outlier[rows],
            novelty=None if self.novelty is None else self.novelty[rows],
        )


class Composition(NamedTuple):
    """The posterior of one sample, in numbers of the cells that were not checked."""

    expected: np.ndarray
    """The expected number of each type at the mean shift, `(n_types,)`."""
    draws: np.ndarray
    """Draws of those numbers, `(n_draws, n_types)`."""
    sharpness: float
    """Each cell's corrected logits are this times the log of its probabilities, plus `shift`."""
    shift: np.ndarray
    """Shape `(n_types,)`."""


def corrected(probabilities: np.ndarray, sharpness: float, shift: np.ndarray) -> np.ndarray:
    """Return the probabilities under a sample's sharpness and shift."""
    return reweighted(probabilities if sharpness == 1 else tempered(probabilities, sharpness), shift)


def unshrunk(probabilities: np.ndarray, counts: np.ndarray, prevalence: np.ndarray) -> np.ndarray:
    """Undo the pull of estimated `counts` toward the reference's `prevalence`, by a few steps of EM.

    That pull helps one sample. But it is the same in all of a group, so a mean over samples is better without it.
    """
    for _ in range(UNSHRINKING_STEPS):
        odds = (counts / prevalence).astype(probabilities.dtype)
        counts = odds * (1 / (probabilities @ odds + 1e-30) @ probabilities)
    return counts


def n_shared_errors(n_types: int) -> int:
    """Count the errors that samples share: the power's, and each type's from the reference and from the study."""
    return 1 + 2 * n_types


def _unchecked_posterior(cells: Cells, variation: DonorVariation, study_sd: float) -> NormalMixture:
    """Return the posterior of the shift before any label is seen."""
    probabilities = cells.probabilities
    if cells.novelty is not None and (cells.novelty <= 0.5).any():
        probabilities = probabilities[cells.novelty <= 0.5]
    variation = replace(variation, scales=cells.inflation * variation.scales)
    posterior = shift_posterior(linearised_at_mean(probabilities, variation), variation)
    posterior = posterior.with_own_error(cells.extra_bias).with_shared_error(study_sd)
    if cells.novelty is None:
        return posterior
    # A shift of the known types alone must leave the chance of the new one as it is.
    level = np.log(probabilities @ np.exp(posterior.mean) + 1e-300).mean()
    return posterior._replace(means=posterior.means - level).with_coordinate(UNSEEN_TYPE_SD)


def shared_evidence(cells: Cells, variation: DonorVariation, study_sd: float) -> SharedEvidence:
    """Return what a sample's checked cells say about the errors that it shares with its batch."""
    prior = _unchecked_posterior(cells, variation, study_sd)
    return evidence_of(correct(prior, cells.all_probabilities, cells.checked), len(variation.scales))


def composition(
    cells: Cells,
    variation: DonorVariation,
    study_sd: float,
    shared_noise: np.ndarray,
    others: SharedEvidence | None,
    rng: np.random.Generator,
) -> Composition:
    """Estimate how many of one sample's unchecked cells are of each type.

    Parameters
    ----------
    shared_noise
        Standard normal draws of the shared errors, with one column more if the cells have a `novelty`. Passing the
        same ones for each sample makes their draws joint.
    others
        From the checked cells of the batch's other samples.
    """
    posterior = _unchecked_posterior(cells, variation, study_sd)
    if others is not None:
        posterior = informed_by_batch(posterior, others, variation.scale_weights)
    probabilities = cells.all_probabilities
    is_checked = cells.checked >= 0
    if not is_checked.any():
        shifts, _ = posterior.draw(shared_noise, rng)
        draws = _count(cells, probabilities, shifts, variation.sizes, rng)
        return Composition(reweighted(probabilities, posterior.mean).sum(0, dtype=float), draws, 1.0, posterior.mean)

    parts = correct(posterior, probabilities, cells.checked)
    chosen = rng.choice(len(parts), len(shared_noise), p=softmax([part.log_weight for part in parts]))
    probabilities = probabilities[~is_checked]
    expected = np.zeros(probabilities.shape[1])
    draws = np.zeros((len(shared_noise), len(expected)))
    for number in np.unique(chosen):
        rows = chosen == number
        sharpened = tempered(probabilities, parts[number].sharpness)
        shifts = parts[number].draw(shared_noise[rows], rng)
        draws[rows] = _count(cells, sharpened, shifts, variation.sizes, rng)
        expected += rows.mean() * reweighted(sharpened, shifts.mean(0)).sum(0, dtype=float)
    sharpness = float(np.mean([parts[number].sharpness for number in chosen]))
    shift = matching_shift(tempered(probabilities, sharpness), expected, shifts.mean(0))
    return Composition(expected, draws, sharpness, shift)


def _count(
    cells: Cells, probabilities: np.ndarray, shifts: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the types of the unchecked cells, which have these `probabilities`, at each shift."""
    is_outlier = cells.is_outlier[cells.checked < 0]
    if not is_outlier.any():
        return draw_types(probabilities, shifts, rng)
    inliers = draw_types(probabilities[~is_outlier], shifts, rng)
    outliers = draw_types(probabilities[is_outlier], shifts, rng)
    # The outliers' probabilities are as likely to mean nothing as something, until some are checked.
    n_checked = cells.is_outlier.sum() - is_outlier.sum()
    is_doubted = rng.random(len(shifts)) < 1 / (2 + n_checked)
    sizes = np.pad(sizes, (0, shifts.shape[1] - len(sizes)), constant_values=1)  # nothing is known of a new type
    outliers[is_doubted] = rng.multinomial(is_outlier.sum(), outlier_composition(inliers[is_doubted], sizes, rng))
    return inliers + outliers


def hierarchical(
    probabilities: Sequence[ArrayLike],
    variation: DonorVariation,
    *,
    checked: Sequence[ArrayLike] | None = None,
    study_sd: float = 0.0,
    n_draws: int = 1000,
    rng: Seed = 0,
) -> list[Composition]:
    """Estimate the samples of one batch with the default method's model. Draws with the same number belong together.

    Parameters
    ----------
    probabilities
        For each sample, its cells' calibrated probabilities, `(n_cells, n_types)`.
    variation
        From :func:`learn_variation`.
    checked
        For each sample, each cell's true type as a column number, or -1 where it was not checked. Cells may be chosen
        for checking by their probabilities, but not by their true types.
    study_sd
        Standard deviation of a further bias in each logit that the samples share, if they are of another study.

    Examples
    --------
    >>> import numpy as np
    >>> from cellprev import core
    >>> variation = core.learn_variation([], sizes=[5000, 5000])  # the prior
    >>> probabilities = np.full((1000, 2), 0.5)  # a classifier that cannot tell
    >>> checked = np.repeat([0, 1, -1], [160, 40, 800])
    >>> (sample,) = core.hierarchical([probabilities], variation, checked=[checked])
    >>> (sample.expected / 800).round(1)
    array([0.8, 0.2])
    """
    generator = np.random.default_rng(rng)
    n_types = len(variation.sizes)
    if checked is not None and len(checked) != len(probabilities):
        raise ValueError(f"`checked` needs labels for each of the {len(probabilities)} samples, got {len(checked)}.")
    batch = []
    for number, values in enumerate(probabilities):
        values = np.atleast_1d(non_negative("probabilities", values))
        labels = checked_labels(np.full(len(values), -1) if checked is None else checked[number], values, n_types)
        if not len(values) or not np.allclose(values.sum(1), 1, atol=0.01):
            raise ValueError("Each sample needs cells, and each cell's `probabilities` must add up to one.")
        batch.append(Cells(values, labels, is_outlier=np.zeros(len(values), bool)))
    told = {
        number: shared_evidence(cells, variation, study_sd)
        for number, cells in enumerate(batch)
        if (cells.checked >= 0).any()
    }
    evidence = BatchEvidence(told)
    noise = generator.standard_normal((n_draws, n_shared_errors(n_types)))
    return [
        composition(cells, variation, study_sd, noise, evidence.without(number), generator)
        for number, cells in enumerate(batch)
    ]
