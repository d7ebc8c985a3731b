"""Differences in composition between groups, with the donor as the unit of replication."""

from typing import NamedTuple

import numpy as np

from ._effects import Effects
from ._gls import Fit, Replicates
from ._labelling import Labelling, confounded_variance, shared_variance
from ._moderation import blended, moderated
from ._rarefied import Rarefied, rarefied, thinned_mean
from ._weighting import weighted_fit
from ._yardstick import Yardstick, median_yardstick, named_yardstick

MAX_LOG_EXPOSURE = 8.0  # keeps a wild fit of the other terms from overflowing


class RatioEffects(NamedTuple):
    """Changes in the types' log-ratios to a yardstick, `(n_contrasts, n_types)`."""

    effects: Effects
    yardstick_weights: np.ndarray
    yardstick_change: Effects  # in the log of its share, (n_contrasts,)


class TypicalShares(NamedTuple):
    """Each group's shares, `(n_groups, n_types)`, as mean harmonic numbers of thinned counts."""

    levels: Effects
    depth: np.ndarray  # the thinned number of other cells, for each type
    is_of_rest: np.ndarray  # marks a type that holds most cells, for which it is the rest that is counted

    def estimates(self, level: float) -> np.ndarray:
        """Return the shares, and the lower and the upper ends of their intervals."""
        odds = thinned_mean(np.array([self.levels.effect, *self.levels.bounds(level)])) / self.depth
        shares = odds / (1 + odds)
        return np.where(self.is_of_rest, 1 - shares[[0, 2, 1]], shares)


class _Ratios(NamedTuple):
    """Counts and what they are divided by, `(n_types, n_samples)`."""

    counts: np.ndarray
    logs: np.ndarray  # a first estimate of the log-ratios
    exposures: np.ndarray
    base_noise: np.ndarray  # from counting the cells of the denominators
    errors: np.ndarray | None  # draws of the log-ratios' errors, (n_samples, n_draws, n_types)
    doubt: np.ndarray

    def take(self, rows: np.ndarray) -> "_Ratios":
        errors = None if self.errors is None else self.errors[..., rows]
        return _Ratios(
            self.counts[rows], self.logs[rows], self.exposures[rows], self.base_noise[rows], errors, self.doubt[rows]
        )


def _shares(counts: np.ndarray, n_cells: np.ndarray, weights: np.ndarray) -> Rarefied:
    return rarefied(counts, np.broadcast_to(n_cells, counts.shape), weights)


def _log_errors(draws: np.ndarray, counts: np.ndarray, shares: Rarefied) -> np.ndarray:
    """Return how far draws lie from the `counts`, `(n_types, n_samples)`, on nearly the scale of `shares.logs`."""
    offsets = (np.exp(-np.euler_gamma) * shares.exposures.T / shares.depth)[:, None].astype(np.float32)
    centres = counts.T[:, None].astype(np.float32)
    return np.log((draws.clip(0) + offsets) / (centres + offsets)) / shares.slope.astype(np.float32)


def _ratios(counts: np.ndarray, shares: Rarefied, yardstick: Yardstick, labelling: Labelling | None) -> _Ratios:
    bases = yardstick.bases @ shares.logs
    errors = None
    if labelling is not None:
        errors = _log_errors(labelling.draws, counts, shares)
        errors -= errors @ yardstick.bases.T.astype(np.float32)
    exposures = counts.sum(0) * np.exp(bases.clip(-MAX_LOG_EXPOSURE, MAX_LOG_EXPOSURE))
    return _Ratios(counts, shares.logs - bases, exposures, yardstick.bases**2 @ shares.noise, errors, yardstick.doubt)


def _around(counts: np.ndarray, expected_logs: np.ndarray, weights: np.ndarray) -> Rarefied:
    """Take the logs of the shares around what is expected of each, so that a rare type's are not flattened."""
    expected_logs = expected_logs.clip(-MAX_LOG_EXPOSURE, MAX_LOG_EXPOSURE)
    shares = rarefied(counts, counts.sum(0) * np.exp(expected_logs), weights)
    return shares._replace(logs=shares.logs + expected_logs)


def _odds(counts: np.ndarray, weights: np.ndarray, labelling: Labelling | None) -> tuple[_Ratios, np.ndarray]:
    """Set each type against all the rest, or the rest against the type where that is larger, which is marked."""
    n_cells = counts.sum(0)
    is_of_rest = (counts / n_cells).mean(1) > 0.5
    fewer = np.where(is_of_rest[:, None], n_cells - counts, counts)
    above, below = _shares(fewer, n_cells, weights), _shares(n_cells - fewer, n_cells, weights)
    errors = None
    if labelling is not None:
        totals = labelling.draws.sum(2, keepdims=True)
        draws = np.where(is_of_rest, totals - labelling.draws, labelling.draws)
        errors = _log_errors(draws, fewer, above) - _log_errors(totals - draws, n_cells - fewer, below)
    exposures = n_cells * below.rate(np.zeros(len(counts)))[:, None] * np.exp(below.logs)
    return _Ratios(fewer, above.logs - below.logs, exposures, below.noise, errors, np.zeros(len(counts))), is_of_rest


def _fit(ratios: _Ratios, scale: Rarefied, replicates: Replicates) -> Fit:
    return weighted_fit(scale.logs, scale.noise + ratios.base_noise, replicates)


def _test(
    ratios: _Ratios, replicates: Replicates, contrast: np.ndarray, kinds: np.ndarray | None, unlikeness: float
) -> Effects:
    """Test one contrast, on a scale that owes nothing to it, and then stretch effect and error to logs."""
    plain = replicates.plain_weights(contrast)
    other_terms = replicates.fitted(ratios.logs, without=plain).clip(-MAX_LOG_EXPOSURE, MAX_LOG_EXPOSURE)
    scale = rarefied(ratios.counts, ratios.exposures * np.exp(other_terms), plain)
    fit = _fit(ratios, scale, replicates)
    weights = fit.weights(contrast)
    sides = np.stack([weights.clip(0), (-weights).clip(0)])
    sides /= sides.sum(2, keepdims=True)

    sample_noise = scale.noise + ratios.base_noise
    noise = (weights**2 * sample_noise).sum(1)
    # A rare type's level lies between its geometric and its arithmetic mean, and so rises with its spread.
    added = ratios.doubt + (scale.curvature * (weights * (fit.variances - sample_noise)).sum(1)) ** 2
    confounded = np.zeros(len(added))
    if ratios.errors is not None and kinds is not None:
        shared = shared_variance(weights, ratios.errors)
        added += shared
        confounded = (confounded_variance(weights, ratios.errors, kinds, unlikeness) - shared).clip(0)

    scatter = blended(*fit.scatter(contrast), len(weights))
    # If one side lacks a type that the other has in plenty, half of the scatter is hidden in its zeros.
    shown = 1 - np.ptp((sides * scale.response).sum(2), axis=0) ** 2 / 2
    beyond_noise = (scatter.variance - noise).clip(0)
    scatter = scatter._replace(variance=scatter.variance + beyond_noise * (1 / shown - 1), df=scatter.df * shown)
    stretch, log_noise = _stretch(scale, sides)
    # Where the sides differ much, the few cells of the lower one count for more than the common scale shows.
    added += (log_noise * (weights.clip(0).sum(1) / stretch) ** 2 - (weights**2 * scale.noise).sum(1)).clip(0)
    variance, df = moderated(scatter, noise, added, confounded)
    return Effects(stretch * (weights * scale.logs).sum(1), stretch * np.sqrt(variance), df)


def _stretch(scale: Rarefied, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the factor from a difference in `scale.logs` between two sides to that in the logs of their rates.

    Return the variance of the latter from counting cells too.
    """
    levels = (sides * scale.logs).sum(2)
    levels[0] += 1e-6 * (np.abs(levels[0] - levels[1]) < 1e-7)
    difference = levels[0] - levels[1]
    rates = np.array([scale.rate(level) for level in levels])
    one_cell = (sides**2 / scale.exposures).sum(2)  # the rate of one among all of a side's samples
    finite_rates = np.hypot(rates, one_cell.max(0) / 2)
    finite = np.log(finite_rates[0] / finite_rates[1]) / difference
    # Donors who lack a type do not follow a change in it, so the rates differ by less than the change itself.
    following = (sides * scale.response).sum((0, 2)) / -np.expm1(-rates * scale.depth).sum(0)
    of_followers = np.log(rates[0] / rates[1]) / difference / following.clip(1e-6)
    return np.maximum(finite, of_followers.clip(0.5, 1)), (one_cell / (finite_rates + one_cell)).sum(0)


def _confounding(labelling: Labelling | None, number: int) -> tuple[np.ndarray | None, float]:
    return (None, 0.0) if labelling is None else (labelling.kinds, labelling.unlikeness[number])


def log_odds_effects(
    counts: np.ndarray, replicates: Replicates, contrasts: np.ndarray, labelling: Labelling | None = None
) -> Effects:
    """Return the changes in the log-odds of each type's share. The arguments are those of `log_ratio_effects`."""
    found = []
    for number, contrast in enumerate(contrasts):
        odds, is_of_rest = _odds(counts.T, replicates.plain_weights(contrast), labelling)
        effects = _test(odds, replicates, contrast, *_confounding(labelling, number))
        found.append(effects._replace(effect=np.where(is_of_rest, -1, 1) * effects.effect))
    return Effects.stack(found)


def log_ratio_effects(
    counts: np.ndarray,
    replicates: Replicates,
    contrasts: np.ndarray,
    labelling: Labelling | None = None,
    reference: int | None = None,
) -> RatioEffects:
    """Return the changes in each type's log-ratio to a yardstick. With two types, that is the other one.

    Parameters
    ----------
    counts
        Of cells, `(n_samples, n_types)`. Estimated ones need not be whole.
    contrasts
        Of the coefficients, `(n_contrasts, n_terms)`.
    labelling
        None if the labels are exact.
    reference
        The type to take ratios to, or None for the median type.
    """
    n_types = counts.shape[1]
    is_tested = np.arange(n_types) != reference
    if n_types == 2:
        effects = log_odds_effects(counts, replicates, contrasts, labelling)
        effects = Effects(*(values[:, is_tested] for values in effects)).among(is_tested)
        return RatioEffects(effects, np.zeros(effects.df.shape), Effects(*np.zeros((3, len(contrasts)))))

    found, yardsticks, changes = [], [], []
    for number, contrast in enumerate(contrasts):
        plain = replicates.plain_weights(contrast)
        shares = _shares(counts.T, counts.sum(1), plain)
        if reference is None:
            fit = weighted_fit(shares.logs, shares.noise, replicates)
            yardstick = median_yardstick((fit.weights(contrast) * shares.logs).sum(1), fit.model_variance(contrast))
        else:
            yardstick = named_yardstick(reference, n_types)
        common = yardstick.weights @ shares.logs
        shares = _around(counts.T, replicates.fitted(common) + replicates.fitted(shares.logs - common, plain), plain)
        ratios = _ratios(counts.T, shares, yardstick, labelling).take(is_tested)
        found.append(_test(ratios, replicates, contrast, *_confounding(labelling, number)).among(is_tested))
        yardsticks.append(yardstick.weights)
        changes.append(_yardstick_change(shares, yardstick, replicates, contrast))
    return RatioEffects(Effects.stack(found), np.array(yardsticks), Effects.stack(changes))


def _yardstick_change(shares: Rarefied, yardstick: Yardstick, replicates: Replicates, contrast: np.ndarray) -> Effects:
    logs = yardstick.weights[None] @ shares.logs
    fit = weighted_fit(logs, yardstick.weights[None] ** 2 @ shares.noise, replicates)
    scatter, _ = fit.scatter(contrast)
    return Effects((fit.weights(contrast) * logs).sum(1), np.sqrt(scatter.variance), scatter.df).take(0)


def typical_shares(
    counts: np.ndarray, replicates: Replicates, rows: np.ndarray, labelling: Labelling | None = None
) -> TypicalShares:
    """Return each type's share at these `rows` of the design matrix."""
    equal = np.ones(len(counts))
    odds, is_of_rest = _odds(counts.T, equal, labelling)
    scale = rarefied(odds.counts, odds.exposures, equal)
    fit = _fit(odds, scale, replicates)
    levels = []
    for row in rows:
        weights = fit.weights(row)
        noise = (weights**2 * (scale.noise + odds.base_noise)).sum(1)
        added = np.zeros(len(noise)) if odds.errors is None else shared_variance(weights, odds.errors)
        variance, df = moderated(fit.scatter(row)[0], noise, added)
        level = scale.level + scale.slope * (weights * scale.logs).sum(1)
        levels.append(Effects(level, scale.slope * np.sqrt(variance), df))
    return TypicalShares(Effects.stack(levels), scale.depth, is_of_rest)
