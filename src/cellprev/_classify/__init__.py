"""From expression to features and per-cell probabilities. The built-in classifiers are arrays, so they can be saved."""

from .blend import Blend
from .centroids import Centroids, Residuals
from .classifier import Classifier, Scan, SklearnModel
from .forest import Forest
from .network import Network
from .normalise import read_normalised
from .projection import PROJECTION_CELLS, TARGET_SUM, Projection, fit_projection
from .recipes import BUILT_IN, recipe_for
from .training import TrainingSet, subsample

__all__ = [
    "BUILT_IN",
    "PROJECTION_CELLS",
    "TARGET_SUM",
    "Blend",
    "Centroids",
    "Classifier",
    "Forest",
    "Network",
    "Projection",
    "Residuals",
    "Scan",
    "SklearnModel",
    "TrainingSet",
    "fit_projection",
    "read_normalised",
    "recipe_for",
    "subsample",
]
