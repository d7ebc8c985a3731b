"""Arrays in, arrays out: estimators, models, sampling and diagnostics."""

from ._bayes import check_model_size, posterior, posterior_mode
from ._bins import bins, clusters
from ._calibration import (
    FLOOR,
    Calibration,
    cross_entropy,
    fit_inverse_temperature,
    fit_logistic,
    matching_bias,
    recalibrate,
    reweighted,
    temperature_scaling,
)
from ._checked import BatchEvidence, SharedEvidence
from ._counting import outlier_composition, population_draws, pseudocount
from ._donors import MIN_CELLS, HeldOut, learn_variation
from ._draws import R_HAT_LIMIT, Interval, Posterior, convergence, interval
from ._effects import Effects, q_values
from ._estimators import (
    ESTIMATORS,
    Estimate,
    SingularMatrixError,
    bootstrap,
    condition_number,
    estimate,
    project_to_simplex,
    rates,
    resample,
    solve_replicates,
)
from ._gls import Replicates
from ._hierarchical import (
    Cells,
    Composition,
    composition,
    corrected,
    hierarchical,
    n_shared_errors,
    shared_evidence,
    unshrunk,
)
from ._labelling import Labelling, clarity, imbalance
from ._novelty import Boundaries, draw_boundaries, with_disputed_cells, with_moved_boundaries, with_novel_cells
from ._picking import pick_cells
from ._probabilities import em, gibbs
from ._regression import RatioEffects, log_odds_effects, log_ratio_effects
from ._separation import Separation, membership, merged, plan_merge, rare_types, separation
from ._shift import DonorVariation
from ._typical import TypicalShares, typical_shares

__all__ = [
    "Calibration",
    "Composition",
    "DonorVariation",
    "Estimate",
    "HeldOut",
    "Interval",
    "Posterior",
    "Separation",
    "SingularMatrixError",
    "bins",
    "bootstrap",
    "clusters",
    "em",
    "estimate",
    "gibbs",
    "hierarchical",
    "interval",
    "learn_variation",
    "pick_cells",
    "posterior",
    "posterior_mode",
    "project_to_simplex",
    "recalibrate",
    "separation",
    "temperature_scaling",
]

# What the other packages build on. The manual does not list these, so they may change.
__all__ += [
    "ESTIMATORS",
    "FLOOR",
    "MIN_CELLS",
    "R_HAT_LIMIT",
    "BatchEvidence",
    "Boundaries",
    "Cells",
    "Effects",
    "Labelling",
    "RatioEffects",
    "Replicates",
    "SharedEvidence",
    "TypicalShares",
    "check_model_size",
    "clarity",
    "composition",
    "condition_number",
    "convergence",
    "corrected",
    "cross_entropy",
    "draw_boundaries",
    "fit_inverse_temperature",
    "fit_logistic",
    "imbalance",
    "log_odds_effects",
    "log_ratio_effects",
    "matching_bias",
    "membership",
    "merged",
    "n_shared_errors",
    "outlier_composition",
    "plan_merge",
    "population_draws",
    "pseudocount",
    "q_values",
    "rare_types",
    "rates",
    "resample",
    "reweighted",
    "shared_evidence",
    "solve_replicates",
    "typical_shares",
    "unshrunk",
    "with_disputed_cells",
    "with_moved_boundaries",
    "with_novel_cells",
]
