"""Estimate the variances by which a regression weighs its samples. An effect's own variance is measured apart."""

import numpy as np

from ._gls import Fit, Replicates
from ._moderation import further_types
from ._separation import membership

N_ROUNDS = 3
TYPES_PRIOR_DF = 6.0  # a type's own variances are drawn toward those of all types
WITHIN_PRIOR_DF = 2.0  # and their common share within donors toward a half
FACTOR_PRIOR_DF = 0.5  # the groups' factors are drawn toward one
NARROW_PRIOR_DF = 3.0  # and more so where a small group is narrow, as a few draws of a skewed abundance often are


def weighted_fit(values: np.ndarray, noise: np.ndarray, replicates: Replicates) -> Fit:
    """Fit the regression, with weights from the known `noise` and from the scatter that it leaves unexplained.

    Each type's scatter has a part between donors and a part within them, and each stratum has a factor on both.
    """
    n_samples, n_terms = replicates.matrix.shape
    strata = membership(replicates.strata)
    n_repeats = replicates.donor_sums(np.ones(n_samples))
    total = ((values - replicates.fitted(values)) ** 2).sum(1) / (n_samples - n_terms)
    variances = np.maximum(total - np.median(noise, axis=1), total / 4) + 1e-6
    between = within = np.sqrt(variances * np.median(variances)) / 2
    factors = np.ones(strata.shape[1])

    def refit() -> Fit:
        of_samples = strata @ factors
        of_donors = np.exp(replicates.donor_sums(np.log(of_samples)) / n_repeats)
        return Fit(values, replicates, noise + np.outer(within, of_samples), np.outer(between, of_donors))

    for _ in range(N_ROUNDS):
        fit = refit()
        squares, expected = fit.squares()
        factors = _factors(factors, squares.sum(0) @ strata, expected.sum(0) @ strata, noise / fit.variances)
        between, within = _parts(between, within, squares.sum(2), expected.sum(2), noise.mean(1), n_repeats.mean())
    return refit()


def _shrunk(
    estimate: np.ndarray, df: np.ndarray, prior: np.ndarray | float, prior_df: np.ndarray | float
) -> np.ndarray:
    return (df * estimate + prior_df * prior) / (df + prior_df)


def _factors(factors: np.ndarray, squares: np.ndarray, expected: np.ndarray, noise_shares: np.ndarray) -> np.ndarray:
    """Update each stratum's factor, given sums of squares `(n_types, n_strata)`."""
    says = (1 - noise_shares.mean(1)) ** 2  # a type whose scatter is mostly from counting says little
    scales = squares.sum(1) / expected.sum(1) + 1e-9
    df = says @ expected
    ratios = (says / scales) @ squares / (df + 1e-12)
    estimates = factors * ratios
    smallness = 1 - df / (df.max() + 1e-12)
    prior_df = FACTOR_PRIOR_DF + NARROW_PRIOR_DF * smallness * (estimates < 1)
    return _shrunk(estimates, df / len(says) * (1 + further_types(len(says))), 1, prior_df)


def _parts(
    between: np.ndarray,
    within: np.ndarray,
    squares: np.ndarray,
    expected: np.ndarray,
    noise: np.ndarray,
    n_repeats: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Update each type's variances between and within donors, given the sums of squares of those two kinds."""
    between_ratio, within_ratio = (squares + 1e-9) / (expected + 1e-9)
    between_df, within_df = expected.mean(1)
    of_means = ((between + (within + noise) / n_repeats) * between_ratio - noise / n_repeats).clip(0)
    within = ((within + noise) * within_ratio - noise).clip(0)
    total = of_means + within * (1 - 1 / n_repeats) + noise / 10  # the last keeps it from vanishing by chance
    shares = np.minimum(within / total, 1)
    # The types count as one here, or a single repeated donor would set the correlation and then carry the contrast.
    common_share = _shrunk(np.median(shares), within_df, 0.5, WITHIN_PRIOR_DF)
    shares = _shrunk(shares, within_df, common_share, TYPES_PRIOR_DF)
    total = _shrunk(total, between_df, np.median(total), TYPES_PRIOR_DF)
    return total * (1 - shares), total * shares
