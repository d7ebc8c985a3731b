"""Each group's typical shares."""

from typing import NamedTuple

import numpy as np

from ._effects import Effects
from ._gls import Replicates
from ._labelling import Labelling
from ._moderation import moderated
from ._rarefied import rarefied, thinned_mean
from ._ratios import to_rest
from ._weighting import weighted_fit


class TypicalShares(NamedTuple):
    """Each group's shares, `(n_groups, n_types)`, as mean harmonic numbers of thinned counts."""

    levels: Effects
    depth: np.ndarray  # the thinned number of other cells, for each type
    is_of_rest: np.ndarray  # marks a type for which it is the rest that is counted, as in `to_rest`

    def estimates(self, level: float) -> np.ndarray:
        """Return the shares, and the lower and the upper ends of their intervals."""
        odds = thinned_mean(np.array([self.levels.effect, *self.levels.bounds(level)])) / self.depth
        shares = odds / (1 + odds)
        return np.where(self.is_of_rest, 1 - shares[[0, 2, 1]], shares)


def typical_shares(
    counts: np.ndarray, replicates: Replicates, rows: np.ndarray, labelling: Labelling | None = None
) -> TypicalShares:
    """Return each type's share at these `rows` of the design matrix."""
    equal = np.ones(len(counts))
    odds, is_of_rest = to_rest(counts.T, equal, labelling)
    scale = rarefied(odds.counts, odds.exposures, equal)
    sample_noise = odds.noise(scale)
    fit = weighted_fit(scale.logs, sample_noise, replicates)
    levels = []
    for row in rows:
        weights = fit.weights(row)
        noise = (weights**2 * sample_noise).sum(1)
        shared, confounded = odds.errors.variances(weights) if odds.errors else (np.zeros(len(noise)), None)
        variance, df = moderated(fit.scatter(row)[0], noise, shared, confounded)
        level = scale.level + scale.slope * (weights * scale.logs).sum(1)
        levels.append(Effects(level, scale.slope * np.sqrt(variance), df))
    return TypicalShares(Effects.stack(levels), scale.depth, is_of_rest)
