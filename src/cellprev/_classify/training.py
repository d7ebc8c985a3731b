"""The training set: labelled cells in memory, to any part of which a classifier can be fitted."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._input import Coded, Expression, Genes
from .._messages import logger
from .centroids import fit_centroids
from .classifier import Classifier, cell_hashes
from .normalise import read_normalised
from .padding import padded_in_training
from .projection import PROJECTION_CELLS, Projection, fit_projection
from .recipes import Recipe, frozen_model
from .sums import detections

TRAINING_CELLS = 30_000  # beyond this, common types are subsampled
PROJECTED_AT_ONCE = 4096


def subsample(labels: np.ndarray, budget: float, rng: np.random.Generator) -> np.ndarray:
    """Return about `budget` ascending rows. Each type keeps its share, but rare ones keep more."""
    if len(labels) <= budget:
        return np.arange(len(labels))
    sizes = np.bincount(labels)
    proportional = sizes * budget / len(labels)
    minimum = budget / 4 / len(sizes)
    quota = np.ceil(np.maximum(proportional, minimum))
    order = np.lexsort((rng.random(len(labels)), labels))  # by type, and at random within each
    type_starts = sizes.cumsum() - sizes
    rank_in_type = np.arange(len(labels)) - type_starts[labels[order]]
    return np.sort(order[rank_in_type < quota[labels[order]]])


def order_by_content(x: sparse.csr_array) -> np.ndarray:
    """Return the rows that have counts, sorted by their number of genes and then by a sum of their values."""
    n_genes = np.diff(x.indptr)
    rows = np.flatnonzero(n_genes)
    sums = np.add.reduceat(np.sqrt(x.data).astype(float), x.indptr[rows])
    return rows[np.lexsort((sums, n_genes[rows]))]


class _Features(NamedTuple):
    values: np.ndarray
    projection: Projection | None = None
    detected: np.ndarray | None = None  # how many cells of each type express each gene


class TrainingSet(NamedTuple):
    """Labelled cells in memory, in an order that depends on their values and not on where they stood."""

    rows: np.ndarray
    x: sparse.csr_array | np.ndarray
    labels: Coded  # of every row of the source
    recipe: Recipe
    genes: Genes | None
    use_rep: str | None

    @classmethod
    def read(
        cls,
        source: Expression | np.ndarray,
        labels: Coded,
        samples: np.ndarray,
        recipe: Recipe,
        use_rep: str | None,
        rng: np.random.Generator,
    ) -> TrainingSet:
        rows = np.flatnonzero(labels.codes >= 0)
        rows = rows[subsample(labels.codes[rows], TRAINING_CELLS, rng)]
        if isinstance(source, np.ndarray):
            rows = rows[np.lexsort(source[rows, :3].T)]
            return cls(rows, source[rows], labels, recipe, genes=None, use_rep=use_rep)
        genes = Genes.from_var(source.var)
        x = read_normalised(source, rows, genes.column_genes, recipe.target_sum)
        if not x.nnz:
            raise ValueError(f"The labelled cells have no counts in `{source.name}`.")
        is_padded = padded_in_training(x, labels.codes[rows], samples[rows])
        if is_padded.any():
            logger.warning(
                "%s genes were not measured in some labelled samples, and are left out.", f"{is_padded.sum():,}"
            )
            source = source.keeping(~is_padded[genes.column_genes])
            genes = Genes.from_var(source.var)
            x = read_normalised(source, rows, genes.column_genes, recipe.target_sum)
        order = order_by_content(x)
        return cls(rows[order], x[order], labels, recipe, genes=genes, use_rep=None)

    def fit(self, allowed: np.ndarray, rng: np.random.Generator) -> Classifier:
        """Train on the cells that `allowed` marks among all rows of the source."""
        index = np.flatnonzero(allowed[self.rows])
        if len(index) < 2:
            raise ValueError("Too few labelled cells to train a classifier and to measure its errors on others.")
        n_types = len(self.labels.names)
        labels = self.labels.codes[self.rows[index]]
        present_types, classes = np.unique(labels, return_inverse=True)
        sizes = np.bincount(self.labels.codes[allowed & (self.labels.codes >= 0)], minlength=n_types)
        sizes[np.bincount(labels, minlength=n_types) == 0] = 0
        features = self._features(index, labels, classes, rng)
        if self.recipe.fit_model is None:
            model = frozen_model(self.recipe.frozen, self.labels.names, present_types)
        else:
            model = self.recipe.fit_model(features.values, classes, rng)
        return Classifier(
            types=self.labels.names,
            sizes=sizes,
            log_weights=np.log(sizes[present_types] / np.bincount(classes)) * (self.recipe.frozen is None),
            model=model,
            centroids=fit_centroids(features.values, labels, n_types, features.detected),
            training_hashes=np.unique(cell_hashes(features.values, exact=features.projection is None)),
            use_rep=self.use_rep,
            genes=self.genes,
            projection=features.projection,
        )

    def _features(
        self, index: np.ndarray, labels: np.ndarray, classes: np.ndarray, rng: np.random.Generator
    ) -> _Features:
        """Fit the features to the cells in `index`. `classes` numbers their `labels` without gaps."""
        if isinstance(self.x, np.ndarray):
            return _Features(self.x[index])
        budget = np.inf if self.recipe.gene_sets == "all" else PROJECTION_CELLS
        subset = subsample(classes, budget, rng)
        seed = int(rng.integers(2**31))
        projection = fit_projection(
            self.x[index[subset]], classes[subset], self.recipe.target_sum, self.recipe.gene_sets, seed
        )
        n_types = len(self.labels.names)
        n_genes = self.x.shape[1]
        project = projection.onto(np.arange(n_genes))
        blocks = []
        detected = np.zeros((n_types, n_genes))
        for part in np.array_split(np.arange(len(index)), len(index) // PROJECTED_AT_ONCE + 1):
            block = self.x[index[part]]
            blocks.append(project(block))
            detected += detections(block, labels[part], n_types)
        return _Features(np.concatenate(blocks), projection, detected)
