"""A stored result as draws."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._checks import choice
from ..core import interval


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

    def table(self, level: float, kind: str) -> pd.DataFrame:
        """Return the long table. An interval is stretched to hold the estimate, where a skewed one would not."""
        lower, upper = interval(self.values, level=level, kind=kind)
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


def names(values: Any) -> np.ndarray:
    """Return stored text as an array, whichever type the file gave it."""
    return np.array(list(values), str)


def methods(result: dict[str, Any], wanted: str | Sequence[str] | None) -> list[str]:
    """Return the wanted methods, or all in the order in which they were asked for."""
    run = sorted(result["methods"], key=lambda name: result["methods"][name]["order"])
    chosen = run if wanted is None else [wanted] if isinstance(wanted, str) else list(wanted)
    for name in chosen:
        choice("method", name, run)
    return chosen


def rows(result: dict[str, Any], samples: np.ndarray) -> np.ndarray:
    """Return where the samples stand in the result."""
    return pd.Index(names(result["samples"])).get_indexer(samples)


def method_draws(result: dict[str, Any], method: str, scope: str, samples: np.ndarray) -> Draws:
    """Return one method's draws for the named samples."""
    choice("scope", scope, ("population", "cells"))
    stored, index = result["methods"][method], rows(result, samples)
    estimates, values = stored["estimates"][scope][index], stored["draws"][scope][index]
    return Draws(method, samples, names(stored["merge"]["names"]), estimates, values, result["n_cells"][index])
