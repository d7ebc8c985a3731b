"""The test of one contrast, in every type."""

import numpy as np

from ._effects import Effects
from ._gls import Replicates, Scatter
from ._moderation import blended, moderated
from ._rarefied import Rarefied, rarefied
from ._ratios import Ratios, bounded
from ._weighting import weighted_fit

MAX_LIFT = 4.0  # beyond this factor, an estimate says little more than that the type is rare


def tested(ratios: Ratios, replicates: Replicates, contrast: np.ndarray, unlikeness: float) -> Effects:
    """Test one contrast, on a scale that owes nothing to it, and then stretch effect and error to logs."""
    plain = replicates.plain_weights(contrast)
    other_terms = bounded(replicates.fitted(ratios.logs, without=plain))
    scale = rarefied(ratios.counts, ratios.exposures * np.exp(other_terms), plain)
    sample_noise = ratios.noise(scale)
    fit = weighted_fit(scale.logs, sample_noise, replicates)
    weights = fit.weights(contrast)
    sides = np.stack([weights.clip(0), (-weights).clip(0)])
    sides /= sides.sum(2, keepdims=True)

    noise = (weights**2 * sample_noise).sum(1)
    own, pooled = fit.scatter(contrast)
    scatter = blended(own, pooled, len(weights))
    # If one side lacks a type that the other has in plenty, half of the scatter is hidden in its zeros.
    shown = 1 - np.ptp((sides * scale.response).sum(2), axis=0) ** 2 / 2
    hidden = (scatter.variance - noise).clip(0) * (1 / shown - 1)
    scatter = Scatter(scatter.variance + hidden, np.minimum(scatter.df, shown * pooled.df))

    stretch, log_noise = _stretch(scale, sides, ratios.clarity)
    # Where the sides differ much, the few cells of the lower one count for more than the common scale shows.
    common_noise = (weights**2 * scale.noise / ratios.clarity).sum(1)
    few_cells = (log_noise * (weights.clip(0).sum(1) / stretch) ** 2 - common_noise).clip(0)
    # A rare type's level lies between its geometric and its arithmetic mean, and so rises with its spread.
    spread_bias = scale.curvature * (weights * (fit.variances - sample_noise)).sum(1)
    shared, confounded = ratios.errors.variances(weights, unlikeness) if ratios.errors else (0, None)
    variance, df = moderated(scatter, noise, ratios.doubt + few_cells + spread_bias**2 + shared, confounded)
    return Effects(stretch * (weights * scale.logs).sum(1), stretch * np.sqrt(variance), df)


def _stretch(scale: Rarefied, sides: np.ndarray, clarity: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the factor from a difference in `scale.logs` between two sides to that in the logs of their rates.

    Return the variance of the latter from counting cells too.
    """
    levels = (sides * scale.logs).sum(2)
    levels[0] += 1e-6 * (np.abs(levels[0] - levels[1]) < 1e-7)  # equal sides get the tangent
    difference = levels[0] - levels[1]
    seen_rates = np.array([scale.rate(level) for level in levels])
    # An estimate cannot fall below zero, so the noise of labelling lifts a rare type's, like a clipped normal's mean.
    labelling_variance = seen_rates.mean(0) * (sides * (1 / clarity - 1) / scale.exposures).sum(2)
    rates = np.maximum(seen_rates - labelling_variance / (2 * np.pi * seen_rates), seen_rates / MAX_LIFT)
    one_cell = (sides**2 / scale.exposures).sum(2)  # the rate of one among all of a side's samples
    finite_rates = np.hypot(rates, one_cell.max(0) / 2)
    finite = np.log(finite_rates[0] / finite_rates[1]) / difference
    # Donors who lack a type do not follow a change in it, so the rates differ by less than the change itself.
    following = (sides * scale.response).sum((0, 2)) / -np.expm1(-seen_rates * scale.depth).sum(0)
    of_followers = np.log(rates[0] / rates[1]) / difference / following.clip(1e-6)
    log_noise = one_cell / (finite_rates + one_cell) / (sides * clarity).sum(2)
    return np.maximum(finite, of_followers.clip(0.5, 1)), log_noise.sum(0)
