"""Estimates with t-tests."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special


class Effects(NamedTuple):
    """Estimates whose errors are t distributed."""

    effect: np.ndarray
    error: np.ndarray  # zero where nothing was tested
    df: np.ndarray

    @classmethod
    def stack(cls, rows: Iterable[Effects]) -> Effects:
        return cls(*map(np.array, zip(*rows, strict=True)))

    def take(self, index: int | slice | tuple | np.ndarray) -> Effects:
        return Effects(*(values[index] for values in self))

    def among(self, is_tested: np.ndarray, untested: float = 0.0) -> Effects:
        """Spread the last axis over the marked places. The others are not tested, and get this effect."""
        spread = np.zeros((3, *self.effect.shape[:-1], len(is_tested)))
        spread[0], spread[2] = untested, 1
        spread[..., is_tested] = self
        return Effects(*spread)

    @property
    def p_values(self) -> np.ndarray:
        """Of two-sided t-tests, or NaN."""
        t_statistics = np.abs(self.effect) / np.where(self.error > 0, self.error, np.nan)
        return 2 * special.stdtr(self.df, -t_statistics)

    def bounds(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the ends of the confidence intervals."""
        margin = self.error * special.stdtrit(self.df, (1 + level) / 2)
        return self.effect - margin, self.effect + margin


def q_values(p_values: np.ndarray) -> np.ndarray:
    """Adjust for the number of tests, as Benjamini and Hochberg do. NaN stays NaN."""
    from scipy import stats

    adjusted = p_values.copy()
    is_tested = ~np.isnan(p_values)
    adjusted[is_tested] = stats.false_discovery_control(p_values[is_tested])
    return adjusted
