"""From a query and a reference to each method's estimates."""

from .checks import fit_to_checks, refuse_conflicts
from .cohort import quantify
from .comparing import compare_counts
from .counting import count_labels, count_outputs
from .cross_validation import REGIMES, cross_validate
from .fit import MAX_CONDITION, MAX_DRAWS, MergeOption, Options, Settings, draws_to_keep
from .methods import METHODS, check_size, method_names, warn_of_unread_options

__all__ = [
    "MAX_CONDITION",
    "MAX_DRAWS",
    "METHODS",
    "REGIMES",
    "MergeOption",
    "Options",
    "Settings",
    "check_size",
    "compare_counts",
    "count_labels",
    "count_outputs",
    "cross_validate",
    "draws_to_keep",
    "fit_to_checks",
    "method_names",
    "quantify",
    "refuse_conflicts",
    "warn_of_unread_options",
]
