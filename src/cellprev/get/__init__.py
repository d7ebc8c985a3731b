"""Stored results as tables."""

from .._result import Draws
from ._adaptation import adaptation, not_in_reference
from ._comparison import comparison
from ._diagnostics import confusion, diagnostics, flags, merges, separation, tradeoffs
from ._handover import arviz, composition, probabilities, samples, settings
from ._prevalence import draws, prevalence, ratio, truth
from ._validation import validation

__all__ = [
    "Draws",
    "adaptation",
    "arviz",
    "comparison",
    "composition",
    "confusion",
    "diagnostics",
    "draws",
    "flags",
    "merges",
    "not_in_reference",
    "prevalence",
    "probabilities",
    "ratio",
    "samples",
    "separation",
    "settings",
    "tradeoffs",
    "truth",
    "validation",
]
