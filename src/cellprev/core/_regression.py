"""Differences in composition between groups, with the donor as the unit of replication."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

CORRELATIONS = np.array([0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.85, 0.93, 0.98])  # between samples of one donor
MOST_PRIOR_DF = 10.0
ALIKE_SDS = 2.5  # types whose change is this close to the median's stand for it
OFFSET_CELLS = 2.0  # added before the logarithm, which would otherwise be ruled by samples with hardly any cells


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
        return weights[:, None] * (
            values - (correlation * by_donor(weights[:, None] * values) / damping[:, None])[..., donors]
        )

    weighted = solve(design.T[None])
    information = weighted @ design
    maps = np.linalg.solve(information, weighted)
    residuals = y[:, None] - np.einsum("tps,ts->tp", maps, y)[:, None] @ design.T
    df = len(design) - design.shape[1]
    variance = (residuals * solve(residuals)).sum((1, 2)) / df + 1e-12
    deviance = (
        df * np.log(variance) + np.linalg.slogdet(information)[1] + np.log(damping).sum(1) - np.log(weights).sum(1)
    )
    return _Fit(maps, np.linalg.inv(information).diagonal(0, 1, 2), variance, deviance)


def _mixed_model(y: np.ndarray, design: np.ndarray, donors: np.ndarray, doubt: np.ndarray) -> _Fit:
    """Weigh the samples by their posterior variance `doubt`, and choose the donors' correlation by REML."""
    plain = _gls(y, design, donors, np.ones(y.shape), 0).variance[:, None]
    noise = np.maximum(plain - doubt.mean(1, keepdims=True), plain / 4) + doubt
    # Doubtful samples count less. Sure ones do not count more: estimates are shrunk, and scatter less than labels do.
    noise = np.maximum(noise, np.median(noise, axis=1, keepdims=True))
    repeated = len(donors) > donors.max() + 1
    fits = [
        _gls(y, design, donors, noise / noise.mean(1, keepdims=True), c)
        for c in CORRELATIONS[: None if repeated else 1]
    ]
    best = np.argmin([fit.deviance for fit in fits], 0), np.arange(len(y))
    return _Fit(*(np.stack(field)[best] for field in zip(*fits, strict=True)))


def _moderated(variance: np.ndarray, df: float) -> tuple[np.ndarray, float]:
    """Shrink the types' variances toward each other, by Smyth's empirical Bayes."""
    if len(variance) < 4:
        return variance, df
    logs = np.log(variance) - special.digamma(df / 2) + np.log(df / 2)
    excess = max(logs.var(ddof=1) - special.polygamma(1, df / 2), special.polygamma(1, MOST_PRIOR_DF / 2) + 1e-9)
    prior_df = 2 * optimize.brentq(lambda half: special.polygamma(1, half) - excess, 1e-3, MOST_PRIOR_DF)
    prior = np.exp(logs.mean() + special.digamma(prior_df / 2) - np.log(prior_df / 2))
    return (df * variance + prior_df * prior) / (df + prior_df), df + prior_df


def _median_bases(effects: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Return, in each type's row, the weights of the other types that stand for the median type.

    One type alone would be a noisy yardstick, so it is joined by those whose change cannot be told from its own.
    Noisy types weigh less, but none weighs more than a typical one.
    """
    weights, order = 1 / np.maximum(variances, np.median(variances)), np.argsort(effects)
    median = order[np.searchsorted(weights[order].cumsum(), weights.sum() / 2)]
    alike = np.abs(effects - effects[median]) <= ALIKE_SDS * np.sqrt(variances)
    bases = weights * alike * (1 - np.eye(len(effects)))
    bases[median, median] = not bases[median].any()
    return bases / bases.sum(1, keepdims=True)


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
    offset = OFFSET_CELLS * np.mean(1 / n_cells)
    logs, drawn = np.log(estimates + offset).T, np.log(draws + offset).astype(float)
    # A sample's variance is larger where the type happens to be scarce, and weighing by that would bias the effect.
    # So it is smoothed to a factor per type times a factor per sample.
    variances = np.log(drawn.var(1).T + 1e-9)
    doubt = np.exp(variances.mean(0) - variances.mean()) * np.exp(variances).mean(1, keepdims=True)
    # Repeated samples are not further donors, so the degrees of freedom count donors.
    between = np.linalg.matrix_rank(design) - np.linalg.matrix_rank(
        design - design[np.unique(donors, return_index=True)[1]][donors]
    )
    df = min(donors.max() + 1 - between, len(design) - design.shape[1])
    if df < 1:
        raise ValueError("There are too few donors for these groups and covariates: none is left to measure scatter.")

    n_types, found = len(logs), []
    first = _mixed_model(logs, design, donors, doubt)
    for contrast in range(n_contrasts):
        if reference is None:
            bases = _median_bases((first.maps[:, contrast] * logs).sum(1), first.variance * first.unscaled[:, contrast])
        else:
            bases = np.eye(n_types)[[reference] * n_types]
        ratios, drawn_ratios = logs - bases @ logs, drawn - drawn @ bases.T
        fit = _mixed_model(ratios, design, donors, doubt + bases**2 @ doubt)
        maps, tested, variance = fit.maps[:, contrast], bases.diagonal() == 0, fit.variance.copy()
        variance[tested], total_df = _moderated(variance[tested], df)
        shared = np.einsum("ts,sdt->dt", maps, drawn_ratios).var(0) - (maps**2 * drawn_ratios.var(1).T).sum(1)
        error = np.sqrt(variance * fit.unscaled[:, contrast] + shared.clip(0))
        found.append(((maps * ratios).sum(1), error * tested, np.full(n_types, total_df)))
    return Effects(*map(np.array, zip(*found, strict=True)))
