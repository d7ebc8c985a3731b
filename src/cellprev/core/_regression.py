"""Differences in composition between groups, with the donor as the unit of replication."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

CORRELATIONS = np.array([0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.85, 0.93, 0.98])  # between samples of one donor
MAX_PRIOR_DF = 10.0
NEAR_MEDIAN_SDS = 2.5  # types whose change is this close to the median's stand for it
PSEUDOCOUNT = 2.0  # cells added before the logarithm, which would otherwise be ruled by samples with hardly any cells


class Effects(NamedTuple):
    """Changes in log-ratio, each `(n_contrasts, n_types)`."""

    effect: np.ndarray
    error: np.ndarray
    df: np.ndarray


class _Fit(NamedTuple):
    maps: np.ndarray  # from the samples' values to the coefficients, (n_types, n_terms, n_samples)
    unscaled: np.ndarray  # the coefficients' variances for a residual variance of one, (n_types, n_terms)
    variance: np.ndarray
    deviance: np.ndarray


def _gls(y: np.ndarray, design: np.ndarray, donors: np.ndarray, noise: np.ndarray, correlation: float) -> _Fit:
    """Fit each row of `y` with a random intercept per donor. `noise` is each sample's relative variance."""
    weights = 1 / ((1 - correlation) * noise)

    def by_donor(values: np.ndarray) -> np.ndarray:
        sums = np.zeros((*values.shape[:-1], donors.max() + 1))
        np.add.at(sums.T, donors, values.T)
        return sums

    damping = 1 + correlation * by_donor(weights)

    def solve(values: np.ndarray) -> np.ndarray:  # multiplies by the inverse covariance
        intercepts = correlation * by_donor(weights[:, None] * values) / damping[:, None]
        return weights[:, None] * (values - intercepts[..., donors])

    weighted = solve(design.T[None])
    information = weighted @ design
    maps = np.linalg.solve(information, weighted)
    coefficients = np.einsum("tps,ts->tp", maps, y)
    residuals = y[:, None] - coefficients[:, None] @ design.T
    df = len(design) - design.shape[1]
    variance = (residuals * solve(residuals)).sum((1, 2)) / df + 1e-12
    log_det_covariance = np.log(damping).sum(axis=1) - np.log(weights).sum(axis=1)
    deviance = df * np.log(variance) + np.linalg.slogdet(information).logabsdet + log_det_covariance
    unscaled = np.linalg.inv(information).diagonal(axis1=1, axis2=2)
    return _Fit(maps, unscaled, variance, deviance)


def _mixed_model(y: np.ndarray, design: np.ndarray, donors: np.ndarray, posterior_var: np.ndarray) -> _Fit:
    """Weigh the samples by their posterior variance, and choose the donors' correlation by REML."""
    total_var = _gls(y, design, donors, np.ones(y.shape), 0).variance[:, None]
    biological_var = np.maximum(total_var - posterior_var.mean(axis=1, keepdims=True), total_var / 4)
    noise = biological_var + posterior_var
    # Uncertain samples count less. Sure ones do not count more: estimates are shrunk, and scatter less than labels do.
    noise = np.maximum(noise, np.median(noise, axis=1, keepdims=True))
    relative_noise = noise / noise.mean(axis=1, keepdims=True)
    has_repeats = len(donors) > donors.max() + 1
    correlations = CORRELATIONS if has_repeats else CORRELATIONS[:1]
    fits = [_gls(y, design, donors, relative_noise, correlation) for correlation in correlations]
    best = np.argmin([fit.deviance for fit in fits], axis=0)
    return _Fit._make(np.stack(field)[best, np.arange(len(y))] for field in zip(*fits, strict=True))


def _moderated(variance: np.ndarray, df: float) -> tuple[np.ndarray, float]:
    """Shrink the types' variances toward each other, by Smyth's empirical Bayes."""
    if len(variance) < 4:
        return variance, df
    logs = np.log(variance) - special.digamma(df / 2) + np.log(df / 2)
    excess = max(logs.var(ddof=1) - special.polygamma(1, df / 2), special.polygamma(1, MAX_PRIOR_DF / 2) + 1e-9)
    prior_df = 2 * optimize.brentq(lambda half: special.polygamma(1, half) - excess, 1e-3, MAX_PRIOR_DF)
    prior = np.exp(logs.mean() + special.digamma(prior_df / 2) - np.log(prior_df / 2))
    return (df * variance + prior_df * prior) / (df + prior_df), df + prior_df


def _median_bases(effects: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return, in each type's row, the weights of the other types that stand for the median type.

    One type alone would be a noisy reference, so it is joined by those whose change cannot be told from its own.
    Noisy types weigh less, but none weighs more than a typical one.
    """
    weights = 1 / np.maximum(variances, np.median(variances))
    order = np.argsort(effects)
    median = order[np.searchsorted(weights[order].cumsum(), weights.sum() / 2)]
    near_median = np.abs(effects - effects[median]) <= NEAR_MEDIAN_SDS * np.sqrt(variances)
    bases = weights * near_median * (1 - np.eye(len(effects)))
    bases[median, median] = not bases[median].any()
    return bases / bases.sum(1, keepdims=True)


def _residual_df(design: np.ndarray, donors: np.ndarray) -> int:
    """Count the degrees of freedom in donors, since repeated samples are not further donors."""
    _, first_samples = np.unique(donors, return_index=True)
    within_donors = design - design[first_samples][donors]
    n_between_terms = np.linalg.matrix_rank(design) - np.linalg.matrix_rank(within_donors)
    n_donors = donors.max() + 1
    df = min(n_donors - n_between_terms, len(design) - design.shape[1])
    if df < 1:
        raise ValueError("There are too few donors for these groups and covariates: none is left to measure scatter.")
    return df


def log_ratio_effects(
    estimates: np.ndarray,
    draws: np.ndarray,
    n_cells: np.ndarray,
    design: np.ndarray,
    donors: np.ndarray,
    *,
    n_contrasts: int,
    reference: int | None,
) -> Effects:
    """Regress each type's log-ratio on a design whose first columns are the contrasts.

    The scatter between donors already includes each sample's own error. The error that all samples share leaves no
    scatter, so it is measured on the joint draws and added.

    Parameters
    ----------
    estimates, draws
        Prevalences, `(n_samples, n_types)` and `(n_samples, n_draws, n_types)`.
    donors
        Each sample's donor, as a code.
    reference
        The type to take ratios to, or None for the median type.
    """
    # One offset for all samples: were it each sample's own, an absent type would differ wherever their sizes do.
    offset = PSEUDOCOUNT * np.mean(1 / n_cells)
    logs = np.log(estimates + offset).T
    log_draws = np.log(draws + offset).astype(float)
    # A sample's variance is larger where the type happens to be scarce, and weighing by that would bias the effect.
    # So it is smoothed to a factor per type times a factor per sample.
    log_variances = np.log(log_draws.var(axis=1).T + 1e-9)
    sample_factor = np.exp(log_variances.mean(axis=0) - log_variances.mean())
    type_factor = np.exp(log_variances).mean(axis=1, keepdims=True)
    posterior_var = sample_factor * type_factor
    df = _residual_df(design, donors)

    n_types = len(logs)
    log_fit = _mixed_model(logs, design, donors, posterior_var)
    per_contrast = []
    for contrast in range(n_contrasts):
        if reference is None:
            changes = (log_fit.maps[:, contrast] * logs).sum(axis=1)
            bases = _median_bases(changes, log_fit.variance * log_fit.unscaled[:, contrast])
        else:
            bases = np.eye(n_types)[[reference] * n_types]
        ratios = logs - bases @ logs
        ratio_draws = log_draws - log_draws @ bases.T
        fit = _mixed_model(ratios, design, donors, posterior_var + bases**2 @ posterior_var)
        maps = fit.maps[:, contrast]
        tested = bases.diagonal() == 0
        variance = fit.variance.copy()
        variance[tested], total_df = _moderated(variance[tested], df)

        joint_var = np.einsum("ts,sdt->dt", maps, ratio_draws).var(axis=0)
        independent_var = (maps**2 * ratio_draws.var(axis=1).T).sum(axis=1)
        shared_var = (joint_var - independent_var).clip(0)
        error = np.sqrt(variance * fit.unscaled[:, contrast] + shared_var)
        effect = (maps * ratios).sum(axis=1)
        per_contrast.append(Effects(effect, np.where(tested, error, 0), np.full(n_types, total_df)))
    return Effects._make(np.array(field) for field in zip(*per_contrast, strict=True))
