"""The table of built-in classifiers: the features that each reads, and how its model is fitted."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._spelling import option
from .blend import fit_blend
from .classifier import Model, SklearnModel
from .forest import Forest
from .projection import TARGET_SUM, GeneSets

PAPER_TREES = 20


class Recipe(NamedTuple):
    """How to get from expression to probabilities."""

    target_sum: float
    gene_sets: GeneSets
    fit_model: Callable[[np.ndarray, np.ndarray, np.random.Generator], Model]  # to features, and labels from 0 up


def _fit_random_forest(features: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Model:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(PAPER_TREES, random_state=int(rng.integers(2**31)))
    return Forest.from_sklearn(forest.fit(features, labels))


def _fit_sklearn(estimator: Any, features: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Model:
    from sklearn.base import clone

    if labels.max() == 0:  # many classifiers refuse a single type
        return _fit_random_forest(features, labels, rng)
    model = clone(estimator)
    unseeded = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    model.set_params(**dict.fromkeys(unseeded, int(rng.integers(2**31))))
    return SklearnModel(model.fit(features, labels))


BUILT_IN = {
    "blend": Recipe(TARGET_SUM, "variable and markers", fit_blend),
    "paper": Recipe(1e6, "all", _fit_random_forest),
}


def recipe_for(classifier: Any) -> Recipe:
    """Interpret the `classifier` option."""
    if isinstance(classifier, str) and classifier in BUILT_IN:
        return BUILT_IN[classifier]
    if hasattr(classifier, "fit") and hasattr(classifier, "predict") and not isinstance(classifier, type):
        return Recipe(TARGET_SUM, "variable", partial(_fit_sklearn, classifier))
    names = ", ".join(map(repr, BUILT_IN))
    raise ValueError(f"{option('classifier')} must be {names} or a scikit-learn classifier, got {classifier!r}.")
