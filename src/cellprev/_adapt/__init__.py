"""Fit a reference's types to a query from another study, and find the cells that are of none of them."""

from .adapted import fit_adapted
from .genes import SharedGenes
from .overlap import split_overlapping
from .populations import novel_populations
from .profiles import Profiles, fit_profiles
from .survey import Survey, survey_batch, surveyed_cells
from .teaching import learn_correction, learn_vocabulary

__all__ = [
    "Profiles",
    "SharedGenes",
    "Survey",
    "fit_adapted",
    "fit_profiles",
    "learn_correction",
    "learn_vocabulary",
    "novel_populations",
    "split_overlapping",
    "survey_batch",
    "surveyed_cells",
]
