"""Typed results, and the only code that knows their layout in `uns`."""

from .comparison import ComparisonResult
from .draws import Draws
from .layout import Stored, load, load_probabilities, store, store_probabilities
from .prevalence import SCOPES, ConfusionResult, Merge, MethodResult, PrevalenceResult, concatenate
from .validation import ValidationResult

__all__ = [
    "SCOPES",
    "ComparisonResult",
    "ConfusionResult",
    "Draws",
    "Merge",
    "MethodResult",
    "PrevalenceResult",
    "Stored",
    "ValidationResult",
    "concatenate",
    "load",
    "load_probabilities",
    "store",
    "store_probabilities",
]
