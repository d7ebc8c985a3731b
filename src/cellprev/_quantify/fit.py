"""What every method is given beside the query, and what it returns."""

import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._input import obs
from .._result import NOT_IN_REFERENCE, SCOPES, Merge

MAX_CONDITION = 30.0
MAX_DRAWS = 1000
MIN_DRAWS = 250
STORED_NUMBERS = 4_000_000  # of draws, for one method and scope
CROWDED_NUMBERS = 100_000_000  # beyond which even fewer than `MIN_DRAWS` are kept
MAX_NUMBERS = 250_000_000
MAX_ESTIMATES = 2_000_000  # samples times types
# Of one draw less than a multiple of this, the 90% and 95% intervals end at draws that hold exactly that much.
DRAWS_STEP = 40

MergeOption = bool | obs.Grouping


class Options(NamedTuple):
    """The options of `tl.prevalence` that only some methods read, with their defaults."""

    merge: MergeOption = True
    merge_within: obs.Grouping | None = None
    max_condition: float = MAX_CONDITION
    calibrate: bool = False
    alpha: Any = 1.0
    beta: float = 1.0
    prior: str = "dirichlet"
    sigma: float = 1.0

    def changed(self) -> list[str]:
        """Return the names of those that differ from their defaults."""

        def is_default(value: Any, default: Any) -> bool:
            return value is default or bool(np.isscalar(value) and value == default)

        return [name for name, value in self._asdict().items() if not is_default(value, self._field_defaults[name])]

    def by_type(self, types: np.ndarray) -> Options:
        """Give `alpha` a number for each type, unless it is one for all. Those that it leaves out get 1."""
        if hasattr(self.alpha, "items"):
            alpha = np.ones(len(types))
            alpha[obs.located(self.alpha, types, "alpha")] = list(self.alpha.values())
            return self._replace(alpha=alpha)
        if types[-1] == NOT_IN_REFERENCE and np.shape(self.alpha) == (len(types) - 1,):
            return self._replace(alpha=np.append(self.alpha, 1.0))
        return self


class Settings(NamedTuple):
    """How the methods are to run."""

    n_draws: int
    seed: int
    options: Options = Options()
    adapt: bool = True

    def rng(self, *names: str) -> np.random.Generator:
        """Return a generator of its own for a purpose and a sample, so that neither depends on the others."""
        return np.random.default_rng([self.seed, *(zlib.crc32(name.encode()) for name in names)])


def draws_to_keep(n_draws: int | None, n_samples: int, n_types: int) -> int:
    """Interpret the `n_draws` option, and refuse a result too large to hold. By default, large cohorts keep fewer."""
    n_estimates = n_samples * max(n_types, 1)
    if n_estimates > MAX_ESTIMATES:
        raise ValueError(
            f"{n_samples:,} samples of {n_types:,} types make {n_estimates:,} estimates, and the limit is "
            f"{MAX_ESTIMATES:,}. Run the samples in parts, or use coarser types."
        )
    if n_draws is None:
        most = DRAWS_STEP * max(CROWDED_NUMBERS // n_estimates // DRAWS_STEP, 2) - 1
        return min(int(np.clip(STORED_NUMBERS // n_estimates, MIN_DRAWS, MAX_DRAWS)), most)
    most = min(100_000, MAX_NUMBERS // n_estimates)
    if not 20 <= n_draws <= most:
        raise ValueError(f"`n_draws` must lie between 20 and {most:,} for this cohort, got {n_draws!r}.")
    return int(n_draws)


class Fit(NamedTuple):
    """One method's results for the unlabelled cells of each biopsy."""

    merge: Merge
    estimates: dict[str, np.ndarray]  # by scope, (n_biopsies, n_groups)
    draws: dict[str, np.ndarray]  # by scope, (n_biopsies, n_draws, n_groups)
    diagnostics: dict[str, np.ndarray]  # by name, (n_biopsies,)
    cell_probabilities: Callable[[int], np.ndarray] | None = None  # of a biopsy by number, if the method has its own
    unshrunk: np.ndarray | None = None  # the estimates without their pull toward the reference, if they have one


def for_both_scopes(values: np.ndarray) -> dict[str, np.ndarray]:
    """Use the same estimates or draws for the population and, as a copy, for the sequenced cells."""
    return dict(zip(SCOPES, (values, values.copy()), strict=True))
