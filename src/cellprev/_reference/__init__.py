"""Everything that is learned from the labelled cells, and the file that it is saved in."""

from .calibration import calibrated, label_table, match_names, outputs_are_types
from .cross_fitting import supplied_outputs
from .file import read_reference
from .fit import STORED_NUMBERS, fit_reference
from .misfit import Misfit, MisfitBaseline
from .reference import Reference
from .roles import check_labels, donor_folds, fully_labelled, held_out_folds, sample_cells, sole_sources

__all__ = [
    "STORED_NUMBERS",
    "Misfit",
    "MisfitBaseline",
    "Reference",
    "calibrated",
    "check_labels",
    "donor_folds",
    "fit_reference",
    "fully_labelled",
    "held_out_folds",
    "label_table",
    "match_names",
    "outputs_are_types",
    "read_reference",
    "sample_cells",
    "sole_sources",
    "supplied_outputs",
]
