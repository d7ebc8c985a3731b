"""Typed results, and the only code that knows their layout in `uns`."""

from .adaptation import NOT_IN_REFERENCE, NovelPopulation, SampleAdaptation
from .belonging import describe_cells, other_cells, other_reference
from .comparison import ComparisonResult, Contrasts, Groups
from .draws import Draws
from .findings import describe_adaptation
from .layout import Stored, encode_option, load, load_probabilities, store, store_labels, store_probabilities
from .prevalence import (
    SCOPES,
    UNCORRECTED,
    UNCORRECTED_REASON,
    ConfusionResult,
    Merge,
    MethodResult,
    PrevalenceResult,
    concatenate,
)
from .validation import ValidationResult

__all__ = [
    "NOT_IN_REFERENCE",
    "SCOPES",
    "UNCORRECTED",
    "UNCORRECTED_REASON",
    "ComparisonResult",
    "ConfusionResult",
    "Contrasts",
    "Draws",
    "Groups",
    "Merge",
    "MethodResult",
    "NovelPopulation",
    "PrevalenceResult",
    "SampleAdaptation",
    "Stored",
    "ValidationResult",
    "concatenate",
    "describe_adaptation",
    "describe_cells",
    "encode_option",
    "load",
    "load_probabilities",
    "other_cells",
    "other_reference",
    "store",
    "store_labels",
    "store_probabilities",
]
