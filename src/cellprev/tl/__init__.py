"""Tools: AnnData in, results stored in it."""

from ._classifier import Classifier
from ._compare import compare
from ._gather import gather
from ._prevalence import fit_reference, prevalence
from ._reference import Reference, read_reference
from ._steps import classify, confusion, fit_classifier
from ._validate import validate

__all__ = [
    "Classifier",
    "Reference",
    "classify",
    "compare",
    "confusion",
    "fit_classifier",
    "fit_reference",
    "gather",
    "prevalence",
    "read_reference",
    "validate",
]
