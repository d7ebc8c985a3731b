"""Tell logarithms from plain values, and undo them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._checks import choice
from .._compiling import compiled

# A plain value is expm1(value * factor). A factor of 0 stands for no logarithm.
LOG_FACTORS = {"log": 1.0, "counts": 0.0, "log2": float(np.log(2)), "log10": float(np.log(10))}
LARGEST_LOG = 24.0  # log2 of a million is 20, so a cell with a larger value has not been logged
EXACT = 1e-3  # the misfit that rounding can explain
EDGE_WIDTH = 0.15
EDGE_RATIO = 3
STEEPEST_EXPONENT = 1.2  # of the fall of a cell's expression with its genes' rank. Real cells have 0.2 to 0.9
PEAK_RATIO = 2.0  # between the 9th and the 1st decile of the cells' largest values


class Scale(NamedTuple):
    """What a matrix's values are taken to be."""

    log_factor: float
    reason: str
    is_guess: bool = False
    is_known: bool = True  # otherwise no cell that could be logged has been seen yet

    @property
    def name(self) -> str:
        if not self.log_factor or not self.is_known:
            return "not logged"
        return "natural logs" if self.log_factor == 1 else f"logs to base {np.exp(self.log_factor):.3g}"

    def undo(self, block: sparse.csr_array) -> None:
        """Give a block plain values, leaving the array of the old ones as it is."""
        if not self.log_factor:
            return
        logged = _may_be_logged(block.indptr, block.data)
        if not logged.any():
            return
        factor = self.log_factor
        if not self.is_known:
            factor = find_scale(block, None, factor, record_applies=False).log_factor
        if factor:
            where = True if logged.all() else np.repeat(logged, np.diff(block.indptr))
            plain = block.data.copy()
            np.multiply(plain, np.float32(factor), out=plain, where=where)
            np.exp(plain, out=plain, where=where)  # several times as fast as `expm1` on most processors
            block.data = np.subtract(plain, 1, out=plain, where=where)


@compiled()
def _may_be_logged(starts: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Find the cells whose values are small and not whole. Deciding by cell lets one matrix mix counts and logs."""
    found = np.zeros(len(starts) - 1, np.bool_)
    for cell in range(len(found)):
        own = values[starts[cell] : starts[cell + 1]]
        n_fractional = n_large = np.int32(0)
        for entry in range(len(own)):
            n_fractional += own[entry] != np.rint(own[entry])
            n_large += own[entry] > LARGEST_LOG
        found[cell] = n_fractional > 0 and n_large == 0
    return found


def recorded_factor(uns: Mapping[str, Any]) -> float | None:
    """Return the factor of the logarithm that scanpy has noted, if any."""
    note = uns.get("log1p")
    if not isinstance(note, Mapping):
        return None
    return 1.0 if note.get("base") is None else float(np.log(np.asarray(note["base"], float)))


def find_scale(probe: sparse.csr_array, values: str | None, recorded: float | None, *, record_applies: bool) -> Scale:
    """Decide from some of a matrix's cells, by the user's word, by proof, by scanpy's note or by a guess, in turn.

    scanpy's note does not say which matrix was logged. Unless it `record_applies` to this one, it gives only the base.
    """
    if values is not None:
        choice("values", values, LOG_FACTORS)
        return Scale(LOG_FACTORS[values], "as asked")
    all_cells = [np.sort(cell[cell > 0]).astype(float) for cell in np.split(probe.data, probe.indptr[1:-1])]
    is_doubtful = _may_be_logged(probe.indptr, probe.data)
    cells = [cell for cell, doubtful in zip(all_cells, is_doubtful, strict=True) if doubtful and len(cell) > 2]
    log_factor = recorded or 1.0
    if not cells:
        return Scale(log_factor, "since they are whole or large", is_known=False)

    misfits = {factor: _misfit(cells[:100], factor) for factor in (log_factor, *LOG_FACTORS.values())}
    best = min(misfits, key=misfits.__getitem__)
    if misfits[best] < EXACT:
        return Scale(best, "since the cells then have equal totals or whole counts")
    if recorded is not None and record_applies:
        return Scale(recorded, "as `uns['log1p']` says")
    fractional = [cell for cell in all_cells if (cell != cell.round()).any()]
    if _stop_at_whole_numbers(cells) or _too_steep_for_logs(cells, fractional):
        return Scale(0.0, "since they look like counts that a correction has left fractional", is_guess=True)
    return Scale(log_factor, "since they are small and not whole", is_guess=True)


def _misfit(cells: list[np.ndarray], factor: float) -> float:
    """Return how far the plain cells are from having equal totals, or values that are multiples of their smallest."""
    plain = [np.expm1(cell * factor) if factor else cell for cell in cells]
    totals = np.array([cell.sum() for cell in plain])
    spread = np.median(np.abs(totals / np.median(totals) - 1)) if len(cells) >= 5 else np.inf
    multiples = np.concatenate([np.unique(cell)[1:8] / cell[0] for cell in plain])
    off_whole = np.abs(multiples - multiples.round()) + (multiples < 1.5)
    return float(min(spread, np.median(off_whole) if len(multiples) > 2 else np.inf))


def _stop_at_whole_numbers(cells: list[np.ndarray]) -> bool:
    """A correction only takes counts away, so values crowd at or below 1 and 2, and are scarce just above."""
    values = np.concatenate(cells)

    def is_edge(value: float) -> bool:
        near = values[np.abs(values - value) < EDGE_WIDTH]
        return bool((near <= value).sum() > EDGE_RATIO * ((near > value).sum() + 1))

    # Logs to base 2 have these edges too, from counts of 1 and 3, but another from counts of 2.
    return is_edge(1) and is_edge(2) and not is_edge(np.log2(3))


def _too_steep_for_logs(cells: list[np.ndarray], fractional: list[np.ndarray]) -> bool:
    """Exponentiated counts would give one gene most of each cell, and a very different amount from cell to cell."""
    exponents = [np.log(np.expm1(cell[-1]) / np.expm1(np.median(cell))) / np.log(len(cell)) for cell in cells]
    low, high = np.quantile([cell[-1] for cell in fractional], [0.1, 0.9])
    return bool(np.median(exponents) > STEEPEST_EXPONENT and high > PEAK_RATIO * low)
