"""Train a classifier on labelled cells."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._input import Coded, Expression, Genes
from .._learn.blend import Blend, fit_blend
from .._learn.forest import Forest
from .._learn.normalise import detections
from .._learn.projection import PROJECTION_CELLS, TARGET_SUM, fit_projection
from ..core import fit_landmarks
from ..pp._scaled import scaled
from ._classifier import Borrowed, Classifier, cell_marks

TRAINING_CELLS = 30_000  # beyond this, common types are thinned
PAPER_TREES = 20


class Recipe(NamedTuple):
    """How to get from expression to probabilities."""

    target: float
    views: str
    estimator: Any


def recipe(classifier: Any) -> Recipe:
    """Interpret the `classifier` option."""
    if isinstance(classifier, str):
        presets = {"blend": Recipe(TARGET_SUM, "both", "blend"), "paper": Recipe(1e6, "all", "paper")}
        if classifier in presets:
            return presets[classifier]
    elif hasattr(classifier, "fit") and hasattr(classifier, "predict") and not isinstance(classifier, type):
        return Recipe(TARGET_SUM, "variable", classifier)
    raise ValueError(f"`classifier` must be 'blend', 'paper' or a scikit-learn classifier, got {classifier!r}.")


def thinned(labels: np.ndarray, budget: float, rng: np.random.Generator) -> np.ndarray:
    """Return about `budget` ascending rows. Each type keeps its share, but rare ones keep more."""
    if len(labels) <= budget:
        return np.arange(len(labels))
    sizes = np.bincount(labels)
    quota = np.ceil(np.maximum(sizes * budget / len(labels), budget / 4 / len(sizes)))
    order = np.lexsort((rng.random(len(labels)), labels))
    rank = np.arange(len(labels)) - (sizes.cumsum() - sizes)[labels[order]]
    return np.sort(order[rank < quota[labels[order]]])


class Training(NamedTuple):
    """Labelled cells in memory, in an order that depends on their values and not on where they stood."""

    rows: np.ndarray
    x: sparse.csr_array | np.ndarray
    labels: Coded  # of every row of the source
    recipe: Recipe
    genes: Genes | None
    use_rep: str | None

    @classmethod
    def read(
        cls, source: Expression | np.ndarray, labels: Coded, how: Recipe, use_rep: str | None, rng: np.random.Generator
    ) -> "Training":
        rows = np.flatnonzero(labels.codes >= 0)
        rows = rows[thinned(labels.codes[rows], TRAINING_CELLS, rng)]
        if isinstance(source, np.ndarray):
            rows = rows[np.lexsort(source[rows, :3].T)]
            return cls(rows, source[rows], labels, how, None, use_rep)
        genes = Genes.from_var(source.var)
        x = scaled(source, rows, genes.slots, how.target)
        n_genes = np.diff(x.indptr)
        if not n_genes.any():
            raise ValueError(f"The labelled cells have no counts in `{source.name}`.")
        starts = x.indptr[:-1][n_genes > 0]
        order = np.flatnonzero(n_genes)[
            np.lexsort((np.add.reduceat(np.sqrt(x.data), starts, dtype=float), n_genes[n_genes > 0]))
        ]
        return cls(rows[order], x[order], labels, how, genes, None)

    def fit(self, allowed: np.ndarray, rng: np.random.Generator) -> Classifier:
        """Train on the cells that `allowed` marks among all rows of the source."""
        n_types, index = len(self.labels.names), np.flatnonzero(allowed[self.rows])
        if len(index) < 2:
            raise ValueError("Too few labelled cells to train a classifier and to measure its errors on others.")
        labels = self.labels.codes[self.rows[index]]
        seen, compact = np.unique(labels, return_inverse=True)
        sizes = np.bincount(self.labels.codes[allowed & (self.labels.codes >= 0)], minlength=n_types)
        sizes[np.bincount(labels, minlength=n_types) == 0] = 0
        if isinstance(self.x, np.ndarray):
            features, projection, detected = self.x[index], None, None
        else:
            some = thinned(compact, np.inf if self.recipe.views == "all" else PROJECTION_CELLS, rng)
            seed = int(rng.integers(2**31))
            projection = fit_projection(self.x[index[some]], compact[some], self.recipe.target, self.recipe.views, seed)
            project = projection.onto(np.arange(self.x.shape[1]))
            parts = np.array_split(np.arange(len(index)), len(index) // 4096 + 1)
            blocks, detected = [], np.zeros((n_types, self.x.shape[1]))
            for part in parts:
                block = self.x[index[part]]
                blocks.append(project(block))
                detected += detections(block, labels[part], n_types)
            features = np.concatenate(blocks)
        return Classifier(
            types=self.labels.names,
            sizes=sizes,
            log_weights=np.log(sizes[seen] / np.bincount(compact)),
            model=_fit_model(self.recipe.estimator, features, compact, rng),
            landmarks=fit_landmarks(features, labels, n_types, detected),
            marks=np.unique(cell_marks(features, exact=projection is None)),
            use_rep=self.use_rep,
            genes=self.genes,
            projection=projection,
        )


def _fit_model(estimator: Any, x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Blend | Forest | Borrowed:
    from sklearn.base import clone
    from sklearn.ensemble import RandomForestClassifier

    if estimator == "blend":
        return fit_blend(x, y, rng)
    seed = int(rng.integers(2**31))
    if estimator == "paper" or y.max() == 0:  # many classifiers refuse a single type
        return Forest.from_sklearn(RandomForestClassifier(PAPER_TREES, random_state=seed).fit(x, y))
    model = clone(estimator)
    unseeded = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    return Borrowed(model.set_params(**dict.fromkeys(unseeded, seed)).fit(x, y))
