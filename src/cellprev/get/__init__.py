"""Stored results as tables."""

from .._result import Draws
from ._adaptation import adaptation, not_in_reference
from ._comparison import comparison, group_shares, yardstick_name
from ._diagnostics import confusion, diagnostics, flags, merges, separation, tradeoffs
from ._groups import Lineages, lineage_table
from ._handover import arviz, composition, probabilities, samples, settings
from ._prevalence import compared_counts, draws, prevalence, ratio, truth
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
    "group_shares",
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

# What the other packages build on. The manual does not list these, so they may change.
__all__ += ["Lineages", "compared_counts", "lineage_table", "yardstick_name"]
