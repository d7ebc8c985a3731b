"""The table of built-in classifiers: the features that each reads, and how its model is fitted."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._input import positions
from .._messages import examples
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
    fit_model: (
        Callable[[np.ndarray, np.ndarray, np.random.Generator], Model] | None
    )  # to features, and labels from 0 up
    frozen: Any = None  # in place of that, a classifier that is fitted already


def _fit_random_forest(features: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Model:
    from sklearn.ensemble import RandomForestClassifier

    forest = RandomForestClassifier(PAPER_TREES, random_state=int(rng.integers(2**31)))
    return Forest.from_sklearn(forest.fit(features, labels).estimators_)


def _fit_sklearn(estimator: Any, features: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Model:
    from sklearn.base import clone

    if labels.max() == 0:  # many classifiers refuse a single type
        return _fit_random_forest(features, labels, rng)
    model = clone(estimator)
    unseeded = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    model.set_params(**dict.fromkeys(unseeded, int(rng.integers(2**31))))
    model.fit(features, labels)
    classes = np.arange(labels.max() + 1)
    return SklearnModel(model, positions(classes, getattr(model, "classes_", classes)))


def frozen_model(estimator: Any, types: np.ndarray, present: np.ndarray) -> Model:
    """Match a fitted classifier's classes to the `present` ones of the types, by name or else as their numbers."""
    columns = positions(types, estimator.classes_)
    if (columns < 0).all() and len(estimator.classes_) == len(types):
        columns = positions(range(len(types)), estimator.classes_)
    if (columns >= 0).sum() < len(estimator.classes_):
        raise ValueError(
            f"The frozen classifier's classes are {examples(estimator.classes_, 20)}, but the types are "
            f"{examples(types, 20)}. Store its probabilities in `obsm`, and pass {option('probability_key')}."
        )
    return SklearnModel(estimator, columns[present])


BUILT_IN = {
    "blend": Recipe(TARGET_SUM, "variable and markers", fit_blend),
    "paper": Recipe(1e6, "all", _fit_random_forest),
}


def recipe_for(classifier: Any, use_rep: str | None) -> Recipe:
    """Interpret the `classifier` option."""
    if isinstance(classifier, str) and classifier in BUILT_IN:
        return BUILT_IN[classifier]
    if hasattr(classifier, "fit") and hasattr(classifier, "predict") and not isinstance(classifier, type):
        from sklearn.base import clone

        if clone(classifier, safe=False) is not classifier:
            return Recipe(TARGET_SUM, "variable", partial(_fit_sklearn, classifier))
        if use_rep is None:
            raise ValueError(f"A frozen classifier needs the features that it was fitted to, in {option('use_rep')}.")
        return Recipe(TARGET_SUM, "variable", None, frozen=classifier)
    names = ", ".join(map(repr, BUILT_IN))
    raise ValueError(f"{option('classifier')} must be {names} or a scikit-learn classifier, got {classifier!r}.")
