"""Differences between groups, with their tests."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core import Effects, TypicalShares


class Contrasts(NamedTuple):
    """What is set against what. Each array has an entry for each contrast."""

    groups: np.ndarray
    baselines: np.ndarray
    phrases: np.ndarray  # what follows "higher" or "lower"
    sides: np.ndarray  # the places of the two among the `Groups`, (n_contrasts, 2)
    notes: np.ndarray  # what a reader must know, or ""


class Groups(NamedTuple):
    """The groups of the tested term."""

    names: np.ndarray
    n_donors: np.ndarray
    shares: TypicalShares


@dataclass(frozen=True)
class ComparisonResult:
    """Each type's changes, as arrays `(n_contrasts, n_types)`."""

    types: np.ndarray
    contrasts: Contrasts
    groups: Groups
    effects: Effects  # in its log-ratio to the yardstick
    share_effects: Effects  # in the log-odds of its share
    overall_p_values: np.ndarray  # of any difference between the groups, (n_types,)
    source_checksum: int  # of the prevalences that were compared

    def as_one_ratio(self) -> ComparisonResult:
        """Keep the first of two types, whose effects are those of its ratio to the second."""
        first = np.s_[..., :1]
        levels, depth, is_of_rest = self.groups.shares
        return replace(
            self,
            types=np.array([" to ".join(self.types)]),
            groups=self.groups._replace(shares=TypicalShares(levels.take(first), depth[first], is_of_rest[first])),
            effects=self.effects.take(first),
            share_effects=self.share_effects.take(first),
            overall_p_values=self.overall_p_values[first],
        )
