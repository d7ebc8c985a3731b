"""Differences between groups, with their tests."""

from dataclasses import dataclass

import numpy as np

from .._checks import proportion
from ..core import Interval


@dataclass(frozen=True)
class ComparisonResult:
    """Each type's change in log-ratio from the baseline to each other group, as arrays `(n_groups, n_types)`."""

    types: np.ndarray
    groups: np.ndarray
    effect: np.ndarray
    standard_error: np.ndarray  # zero for a reference type, which is not tested
    df: np.ndarray
    source_checksum: int  # of the prevalences that were compared

    @property
    def is_tested(self) -> np.ndarray:
        return self.standard_error > 0

    @property
    def p_values(self) -> np.ndarray:
        """Of two-sided t-tests."""
        from scipy import stats

        tested = self.is_tested
        t_statistic = self.effect[tested] / self.standard_error[tested]
        p_values = np.full(self.effect.shape, np.nan)
        p_values[tested] = 2 * stats.t.sf(np.abs(t_statistic), self.df[tested])
        return p_values

    @property
    def q_values(self) -> np.ndarray:
        """The p-values after Benjamini and Hochberg's adjustment, over all types and groups."""
        from scipy import stats

        q_values = self.p_values
        q_values[self.is_tested] = stats.false_discovery_control(q_values[self.is_tested])
        return q_values

    def interval(self, level: float) -> Interval:
        """Return the effects' confidence intervals, which are not adjusted for the number of tests."""
        from scipy import stats

        proportion("level", level)
        margin = self.standard_error * stats.t.ppf((1 + level) / 2, self.df)
        return Interval(self.effect - margin, self.effect + margin)
