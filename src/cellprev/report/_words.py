"""Numbers and lists as a reader would say them."""

from collections.abc import Sequence

import numpy as np


def percent(value: float, digits: int = 1) -> str:
    return f"{value:.{digits}%}" if np.isfinite(value) else "–"


def factor(log_ratio: float) -> str:
    """Spell a fold change with the digits that it needs."""
    if abs(log_ratio) < 0.05:  # as in a trend per day
        return f"{np.exp(log_ratio):.4f}"
    with np.errstate(over="ignore"):
        value = np.exp(log_ratio)
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}" if value < 0.5 else f"{value:.2f}"


def count(number: float, noun: str) -> str:
    """Return "1 donor" or "2 donors"."""
    return f"{number:,.0f} {noun}{'s' * bool(number != 1)}"


def listed(names: Sequence[str], most: int = 6) -> str:
    """Join names with commas and "and"."""
    shown = list(names) if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
