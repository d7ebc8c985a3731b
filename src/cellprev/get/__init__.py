"""Stored results as tables."""

from ._diagnostics import confusion, diagnostics, merges, separation, tradeoffs
from ._handover import arviz, composition, probabilities, samples, settings
from ._prevalence import draws, prevalence, ratio
from ._results import Draws
from ._validation import validation

__all__ = [
    "Draws",
    "arviz",
    "composition",
    "confusion",
    "diagnostics",
    "draws",
    "merges",
    "prevalence",
    "probabilities",
    "ratio",
    "samples",
    "separation",
    "settings",
    "tradeoffs",
    "validation",
]
