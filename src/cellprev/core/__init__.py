"""Arrays in, arrays out: estimators, models, sampling and diagnostics."""

from ._bayes import posterior, posterior_mode
from ._bins import bins, clusters
from ._calibration import Calibration, recalibrate, temperature_scaling
from ._draws import Interval, Posterior, interval
from ._estimators import Estimate, SingularMatrixError, bootstrap, estimate, project_to_simplex
from ._probabilities import em, gibbs
from ._separation import Separation, separation

__all__ = [
    "Calibration",
    "Estimate",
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
    "interval",
    "posterior",
    "posterior_mode",
    "project_to_simplex",
    "recalibrate",
    "separation",
    "temperature_scaling",
]
