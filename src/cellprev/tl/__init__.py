"""Tools: AnnData in, results stored in it."""

from ._classifier import Classifier
from ._prevalence import fit_reference, prevalence
from ._reference import Reference, read_reference
from ._steps import classify, confusion, fit_classifier
from ._validate import validate

__all__ = [
    "Classifier",
    "Reference",
    "classify",
    "confusion",
    "fit_classifier",
    "fit_reference",
    "prevalence",
    "read_reference",
    "validate",
]
