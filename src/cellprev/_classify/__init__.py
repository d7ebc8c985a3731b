"""From expression to features and per-cell probabilities. The built-in classifiers are arrays, so they can be saved."""

from .blend import Blend
from .centroids import Centroids, Residuals, TypeResiduals
from .classifier import MAX_LOST_VARIANCE, Classifier, Scan, SklearnModel
from .forest import Forest
from .network import Network
from .normalise import logged, normalised, read_normalised, unsigned
from .projection import PROJECTION_CELLS, TARGET_SUM, Projection, fit_projection, sparse_product
from .recipes import BUILT_IN, recipe_for
from .sums import detections, group_sums
from .training import TrainingSet, order_by_content, subsample

__all__ = [
    "BUILT_IN",
    "MAX_LOST_VARIANCE",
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
    "TypeResiduals",
    "detections",
    "fit_projection",
    "group_sums",
    "logged",
    "normalised",
    "order_by_content",
    "read_normalised",
    "recipe_for",
    "sparse_product",
    "subsample",
    "unsigned",
]
