"""One method's draws."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core import interval

SORTED_AT_ONCE = 4_000_000


class Draws(NamedTuple):
    """One method's estimates and draws. A draw with the same number belongs together across types."""

    method: str
    """Name of the method."""
    samples: np.ndarray
    """Names of the samples."""
    types: np.ndarray
    """Names of the cell types."""
    estimates: np.ndarray
    """Shape `(n_samples, n_types)`."""
    values: np.ndarray
    """Shape `(n_samples, n_draws, n_types)`. A bootstrap draw whose matrix was singular is NaN."""
    n_cells: np.ndarray
    """Number of cells in each sample."""

    def take(self, rows: np.ndarray) -> Draws:
        """Keep some samples."""
        return self._replace(
            samples=self.samples[rows],
            estimates=self.estimates[rows],
            values=self.values[rows],
            n_cells=self.n_cells[rows],
        )

    def table(self, level: float, kind: str) -> pd.DataFrame:
        """Return the long table. An interval is stretched to hold the estimate, where a skewed one would not."""
        parts = np.array_split(self.values, self.values.size // SORTED_AT_ONCE + 1)
        lower, upper = np.concatenate([interval(part, level=level, kind=kind) for part in parts], axis=1)
        return pd.DataFrame(
            {
                "sample": np.repeat(self.samples, len(self.types)),
                "cell_type": np.tile(self.types, len(self.samples)),
                "method": self.method,
                "estimate": self.estimates.ravel(),
                "lower": np.minimum(lower, self.estimates).ravel(),
                "upper": np.maximum(upper, self.estimates).ravel(),
            }
        )
