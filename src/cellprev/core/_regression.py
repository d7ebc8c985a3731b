"""Differences in composition between groups, with the donor as the unit of replication."""

from typing import NamedTuple

import numpy as np

from ._contrast import tested
from ._effects import Effects
from ._gls import Replicates
from ._labelling import Labelling
from ._rarefied import Rarefied
from ._ratios import log_shares, log_shares_around, to_rest, to_yardstick
from ._weighting import weighted_fit
from ._yardstick import Yardstick, median_yardstick, named_yardstick


class RatioEffects(NamedTuple):
    """Changes in the types' log-ratios to a yardstick, `(n_contrasts, n_types)`."""

    effects: Effects
    yardstick_weights: np.ndarray
    yardstick_change: Effects  # in the log of its share, (n_contrasts,)


def log_odds_effects(
    counts: np.ndarray, replicates: Replicates, contrasts: np.ndarray, labelling: Labelling | None = None
) -> Effects:
    """Return the changes in the log-odds of each type's share. The arguments are those of `log_ratio_effects`."""
    found = []
    for number, contrast in enumerate(contrasts):
        odds, is_of_rest = to_rest(counts.T, replicates.plain_weights(contrast), labelling)
        effects = tested(odds, replicates, contrast, labelling.unlikeness[number] if labelling else 0)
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
        effects = effects.take(np.s_[:, is_tested]).among(is_tested)
        return RatioEffects(effects, np.zeros(effects.df.shape), Effects(*np.zeros((3, len(contrasts)))))

    found, yardsticks, changes = [], [], []
    for number, contrast in enumerate(contrasts):
        plain = replicates.plain_weights(contrast)
        shares = log_shares(counts.T, counts.sum(1), plain)
        if reference is None:
            fit = weighted_fit(shares.logs, shares.noise, replicates)
            yardstick = median_yardstick((fit.weights(contrast) * shares.logs).sum(1), fit.model_variance(contrast))
        else:
            yardstick = named_yardstick(reference, n_types)
        common = yardstick.weights @ shares.logs
        expected = replicates.fitted(common) + replicates.fitted(shares.logs - common, without=plain)
        shares = log_shares_around(counts.T, expected, plain)
        ratios = to_yardstick(counts.T, shares, yardstick, labelling).take(is_tested)
        effects = tested(ratios, replicates, contrast, labelling.unlikeness[number] if labelling else 0)
        found.append(effects.among(is_tested))
        yardsticks.append(yardstick.weights)
        changes.append(_yardstick_change(shares, yardstick, replicates, contrast))
    return RatioEffects(Effects.stack(found), np.array(yardsticks), Effects.stack(changes))


def _yardstick_change(shares: Rarefied, yardstick: Yardstick, replicates: Replicates, contrast: np.ndarray) -> Effects:
    logs = yardstick.weights[None] @ shares.logs
    fit = weighted_fit(logs, yardstick.weights[None] ** 2 @ shares.noise, replicates)
    scatter, _ = fit.scatter(contrast)
    return Effects((fit.weights(contrast) * logs).sum(1), np.sqrt(scatter.variance), scatter.df).take(0)
