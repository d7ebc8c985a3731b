"""What a sample's unlabelled cells say about the shift of their logits. `docs/model.md` gives the model."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ._calibration import overlap_at, reweighted
from ._normals import NormalMixture, add_diagonal, outer

TAIL_DF = 4  # of an ordinary donor's log fold changes, since one type can bloom or vanish
SELECTED_CHANCE = 0.5  # before its cells are seen, a sample is as likely to be selected by type as not
SELECTED_SD = 1.5  # of the log fold changes that selection brings: a factor of twenty is not rare
SELECTED_EVENNESS = 0.25  # selection favours rare types, and undoes this share of the differences in log prevalence
VISIBLE = 0.1  # the share of a donor's bias that is in how cells look. The rest is in how they are labelled
UNSEEN_TYPE_SD = 3.0  # of the error in the logit of a type with next to no labelled cells
TOTAL_VARIANCE = 100.0  # of the log of the expected number of cells, which is thus left free
TOLERANCE = 0.01  # in the logits
MAX_STEPS = 30


@dataclass(frozen=True)
class DonorVariation:
    """What labelled donors say about the next one, from :func:`learn_variation`."""

    prevalence: np.ndarray
    """The composition at which the probabilities are calibrated, `(n_types,)`."""
    sizes: np.ndarray
    """Number of labelled cells of each type, `(n_types,)`."""
    spread: np.ndarray
    """Scale of an ordinary donor's log fold change from `prevalence`, `(n_types,)`."""
    power: float
    """How much of that change reaches the logits."""
    power_sd: float
    """Standard deviation of the error in `power`."""
    scales: np.ndarray
    """Values that the scale of a donor's bias can take, `(n_scales,)`."""
    scale_weights: np.ndarray
    """Their probabilities."""
    shape: np.ndarray
    """Covariance of the bias at a scale of one, `(n_types, n_types)`."""
    n_donors: int
    """Number of donors that all this was learned from."""

    @cached_property
    def typical_scale(self) -> float:
        """The geometric mean of the scale."""
        return float(np.exp(self.scale_weights @ np.log(self.scales)))


class Kind(NamedTuple):
    """The normal prior of the log fold changes that selection brings to one kind of sample."""

    log_chance: float
    mean: np.ndarray
    variance: float


class Point(NamedTuple):
    """Where the model is linearised."""

    shift: np.ndarray
    change: np.ndarray  # the log fold change of each type
    natural_change: np.ndarray  # the part of it that is not from selection


class SharedError(NamedTuple):
    """The error in the logits that every sample has from the reference."""

    root: np.ndarray
    covariance: np.ndarray


class Linearised(NamedTuple):
    """The likelihood near a point: `offset + slopes @ shift - roots * change` is normal around zero."""

    kind: Kind
    reference_error: SharedError
    point: Point
    offset: np.ndarray
    slopes: np.ndarray
    roots: np.ndarray
    noise: np.ndarray  # its covariance


def kinds(prevalence: np.ndarray) -> tuple[Kind, Kind]:
    """Return the priors of an ordinary sample, and of one whose cells were selected by type."""
    logs = np.log(prevalence)
    ordinary = Kind(np.log1p(-SELECTED_CHANCE), np.zeros(len(logs)), 0.0)
    selected = Kind(np.log(SELECTED_CHANCE), -SELECTED_EVENNESS * (logs - logs.mean()), SELECTED_SD**2)
    return ordinary, selected


def reference_error_root(probabilities: np.ndarray, variation: DonorVariation) -> np.ndarray:
    """Return a square root of the covariance of the error in the logits that every sample has from the reference.

    It has only so many cells of each type, which tell most where types overlap, and only so many donors.
    """
    counts = _counts(probabilities)
    certain = np.square(probabilities).sum(0, dtype=float)
    information_per_cell = (counts - certain + 1) / (counts + 1)
    from_cells = 1 / (information_per_cell * variation.sizes + UNSEEN_TYPE_SD**-2)
    from_donors = variation.typical_scale**2 * variation.shape / variation.n_donors
    return np.linalg.cholesky(np.diag(from_cells) + from_donors)


def selected_power(variation: DonorVariation) -> float:
    """Return how much of a change by selection reaches the logits: all, but for the share that could be bias."""
    return SELECTED_SD**2 / (SELECTED_SD**2 + variation.typical_scale**2)


def small_type_sd(variation: DonorVariation) -> np.ndarray:
    """Return the further bias of each type, which a classifier that learned it from a cell or two mostly misses."""
    return UNSEEN_TYPE_SD / variation.sizes


class _Update:
    """The normal posterior of one kind of sample, under a linearised likelihood."""

    def __init__(self, linear: Linearised, variation: DonorVariation) -> None:
        kind, reference_error, _, offset, slopes, roots, noise = linear
        self.linear = linear
        self.variation = variation
        self.natural, self.log_correction = _natural_variances(linear, variation.spread)

        # The prior's covariances, and those of the shift and the change with the residual.
        self.selected_power = selected_power(variation)
        shift_with_change = variation.power * self.natural + self.selected_power * kind.variance
        errors = reference_error.covariance + VISIBLE * variation.typical_scale**2 * variation.shape
        self.shift = add_diagonal(errors, variation.power**2 * self.natural + self.selected_power**2 * kind.variance)
        self.shift_with_residual = add_diagonal(self.shift @ slopes.T, -shift_with_change * roots)
        through_slopes = shift_with_change[:, None] * slopes.T - TOTAL_VARIANCE * roots
        self.change_with_residual = add_diagonal(through_slopes, -(self.natural + kind.variance) * roots)
        self.residual = slopes @ self.shift_with_residual - roots[:, None] * self.change_with_residual + noise

        self.surprise = roots * kind.mean - offset - self.selected_power * (slopes @ kind.mean)
        self.pull = np.linalg.solve(self.residual, self.surprise)

    def mean(self) -> Point:
        linear = self.linear
        return Point(
            shift=self.selected_power * linear.kind.mean + self.shift_with_residual @ self.pull,
            change=linear.kind.mean + self.change_with_residual @ self.pull,
            natural_change=self.natural * (self.variation.power * self.pull @ linear.slopes - linear.roots * self.pull),
        )

    def mixture(self, scale_is_known: bool) -> NormalMixture:
        """Add the bias that the cells do not show, with a component for each of its scales."""
        linear, variation = self.linear, self.variation
        log_volume = np.linalg.slogdet(self.residual)[1] - np.linalg.slogdet(linear.noise)[1]
        log_evidence = self.log_correction - (self.pull @ self.surprise + log_volume) / 2
        gain = np.linalg.solve(self.residual, self.shift_with_residual.T).T
        # The cells have no say in the power, or they would explain any change away by a negative one.
        power_error = variation.power_sd * (linear.point.change - linear.point.change.mean())
        remaining = np.eye(len(gain)) - gain @ linear.slopes  # of an error in the logits, once the cells are seen
        loadings = remaining @ np.column_stack([power_error, linear.reference_error.root])
        covariance = self.shift - gain @ self.shift_with_residual.T + outer(loadings[:, 0])
        covariance += np.diag(small_type_sd(variation) ** 2)
        variances = variation.scales[:, None, None] ** 2
        covariances = (1 - VISIBLE) * variances * variation.shape
        covariances += covariance
        if not scale_is_known:
            covariances += (
                VISIBLE * (variances - variation.typical_scale**2) * (remaining @ variation.shape @ remaining.T)
            )
        n_scales = len(variation.scales)
        return NormalMixture(
            log_weights=linear.kind.log_chance + log_evidence + np.log(variation.scale_weights),
            means=np.broadcast_to(self.mean().shift, (n_scales, len(gain))),
            covariances=covariances,
            loadings=np.broadcast_to(loadings, (n_scales, *loadings.shape)),
        )


def _natural_variances(linear: Linearised, spread: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the normal that has the Student prior's slope at the point, and the log of their ratio there."""
    if linear.kind.variance:  # selection explains any large change
        return spread**2, 0.0
    squares = (linear.point.natural_change / spread) ** 2
    stretch = (TAIL_DF + squares) / (TAIL_DF + 1)
    constant = gammaln((TAIL_DF + 1) / 2) - gammaln(TAIL_DF / 2) - np.log(TAIL_DF / 2) / 2
    log_student = constant - (TAIL_DF + 1) / 2 * np.log1p(squares / TAIL_DF)
    log_normal = -(squares / stretch + np.log(stretch)) / 2
    return stretch * spread**2, float((log_student - log_normal).sum())


def _linearise(
    probabilities: np.ndarray,
    unshifted_counts: np.ndarray,
    variation: DonorVariation,
    kind: Kind,
    reference_error: SharedError,
    point: Point,
) -> Linearised:
    overlap = overlap_at(probabilities, point.shift)
    counts = overlap.sum(1)
    found_roots = np.sqrt(counts + 1e-9)
    slopes = add_diagonal(overlap * (-1 / found_roots)[:, None], counts / found_roots)
    roots = np.sqrt(len(probabilities) * variation.prevalence * np.exp(point.change))
    offset = 2 * (found_roots - roots) - slopes @ point.shift + roots * point.change
    # A type with no cells could have had one. Where the shift empties a type, that cell fades with the others.
    extra_cell = np.minimum((counts + 1) / (unshifted_counts + 1), 1)
    noise = add_diagonal(overlap, extra_cell**2) * outer((counts + extra_cell) ** -0.5)
    return Linearised(kind, reference_error, point, offset, slopes, roots, noise)


def _counts(probabilities: np.ndarray) -> np.ndarray:
    return (np.ones(len(probabilities), probabilities.dtype) @ probabilities).astype(float)


def _counted_change(probabilities: np.ndarray, variation: DonorVariation) -> np.ndarray:
    return np.log((_counts(probabilities) + 0.5) / (len(probabilities) * variation.prevalence + 0.5))


def linearised_at_mean(probabilities: np.ndarray, variation: DonorVariation) -> list[Linearised]:
    """For each kind of sample, take Gauss-Newton steps from counting to the posterior's mean."""
    probabilities = np.asfortranarray(probabilities)  # sums over few types are fastest so
    root = reference_error_root(probabilities, variation)
    reference_error = SharedError(root, root @ root.T)
    counts = _counts(probabilities)
    counted_change = _counted_change(probabilities, variation)
    found = []
    for kind in kinds(variation.prevalence):
        # The start has the shift that counting suggests, and the composition that this shift gives.
        shift = (selected_power(variation) if kind.variance else variation.power) * counted_change
        change = _counted_change(reweighted(probabilities, shift), variation)
        point = np.stack([shift, change, change])
        last_step = np.zeros(point.shape)
        step_size = 1.0
        for _ in range(MAX_STEPS):
            linear = _linearise(probabilities, counts, variation, kind, reference_error, Point(*point))
            step = np.array(_Update(linear, variation).mean()) - point
            if step_size * np.abs(step).max() < TOLERANCE:
                break
            if (step * last_step).sum() < 0:  # it overshot
                step_size *= 0.7
            point = point + step_size * step.clip(-2, 2)
            last_step = step
        found.append(linear)
    return found


def shift_posterior(
    likelihoods: list[Linearised], variation: DonorVariation, *, scale_is_known: bool = True
) -> NormalMixture:
    """Return the posterior of the shift, with a component for each kind of sample and each scale of its bias.

    Its shared errors are that of the power, and then the reference's in each type. Without
    `scale_is_known`, each component's scale stands for the typical one too, to first order, so that it can be learned.
    """
    return NormalMixture.join([_Update(linear, variation).mixture(scale_is_known) for linear in likelihoods])
