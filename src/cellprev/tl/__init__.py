"""Tools: AnnData in, results stored in it."""

from .._classify import Classifier
from .._reference import Reference, read_reference
from ._classify import classify
from ._compare import compare
from ._confusion import confusion
from ._fit_classifier import fit_classifier
from ._fit_reference import fit_reference
from ._gather import gather
from ._pick_cells import pick_cells
from ._prevalence import prevalence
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
    "pick_cells",
    "prevalence",
    "read_reference",
    "validate",
]
