"""A fitted classifier, and running it over cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._input import BLOCK_CELLS, Coded, Expression, Genes
from .._learn.blend import Blend
from .._learn.forest import Forest
from .._learn.normalise import detections
from .._learn.projection import Projection, Projector
from .._parallel import thread_map
from ..core import Appearance, Landmarks, reweighted

MIN_SHARED, MAX_LOST = 0.05, 0.8  # of the genes in use, and of the features' variance


@dataclass(frozen=True)
class Borrowed:
    """A fitted scikit-learn classifier. It lives in memory only."""

    estimator: Any

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        if hasattr(self.estimator, "predict_proba"):
            return self.estimator.predict_proba(features)
        return self.estimator.predict(features)[:, None] == self.estimator.classes_


class Cells(NamedTuple):
    """What a classifier makes of each of some cells."""

    probabilities: np.ndarray
    residuals: np.ndarray
    empty: np.ndarray  # has no counts
    marks: np.ndarray  # a number that is the same whenever the same cell is seen


class Scan(NamedTuple):
    """The classified cells of several samples."""

    cells: Cells
    foreign: np.ndarray  # per sample: how much it expresses genes that its types do not explain
    lost: float  # the share of the features' variance that went with missing genes

    def appearance(self, sample: int, rows: np.ndarray) -> Appearance:
        """Return how some cells of one sample differ from their predicted types."""
        rows = rows[~self.cells.empty[rows]]
        return Appearance(self.cells.residuals[rows], self.cells.probabilities[rows].argmax(1), self.foreign[sample])


@dataclass(frozen=True, repr=False)
class Classifier:
    """A fitted classifier, from :func:`~cellprev.tl.fit_classifier`."""

    types: np.ndarray
    """Names of the cell types."""
    sizes: np.ndarray
    """Number of labelled cells of each."""
    log_weights: np.ndarray  # for the types that have cells: they undo the thinning of common types for training
    model: Blend | Forest | Borrowed
    landmarks: Landmarks
    marks: np.ndarray  # of the training cells
    use_rep: str | None
    genes: Genes | None
    projection: Projection | None

    def __repr__(self) -> str:
        return f"Classifier of {len(self.types)} types, from {int(self.sizes.sum()):,} cells"

    def scan(self, source: Expression | np.ndarray, rows: np.ndarray, samples: np.ndarray) -> Scan:
        """Classify the ascending `rows`. `samples` holds the sample's code for every row of `source`."""
        n_samples = samples.max() + 1
        if isinstance(source, np.ndarray):
            if source.shape[1] != (width := len(self.landmarks.whitener)):
                raise ValueError(f"The embedding has {source.shape[1]} columns, but the reference's has {width}.")
            parts = np.split(rows, np.arange(BLOCK_CELLS, len(rows), BLOCK_CELLS))
            found = thread_map(
                lambda part: self._classify(source[part], np.zeros(len(part), bool)), parts, "Classifying"
            )
            return Scan(_joined(found, len(rows)), np.zeros(n_samples), 0.0)

        genes, projector = self.adapt(source)
        detected = np.zeros((n_samples, len(genes)), np.int32)

        def blocks() -> Iterator[Cells]:
            for cells, seen, counts in source.map(partial(self._block, projector, samples), rows, "Classifying"):
                detected[seen] += counts
                yield cells

        cells, foreign = _joined(blocks(), len(rows)), np.zeros(n_samples)
        n_genes, shared, predicted = len(self.genes or ()), genes >= 0, cells.probabilities.argmax(1)
        present = np.bincount(genes[shared], minlength=n_genes) > 0
        scanned = Coded(samples, np.arange(n_samples)).take(rows)
        for sample, index in zip(scanned.names, scanned.groups(), strict=True):
            by_gene = np.bincount(genes[shared], detected[sample, shared], n_genes)
            foreign[sample] = self.landmarks.foreign(by_gene, predicted[index], present)
        return Scan(cells, foreign, projector.lost)

    def adapt(self, source: Expression) -> tuple[np.ndarray, Projector]:
        """Return the gene of each column of `source`, and the projection for those columns."""
        assert self.genes is not None
        assert self.projection is not None
        genes, needed = self.genes.match(source.var), self.projection.selected
        found, projector = int(np.isin(needed, genes).sum()), self.projection.onto(genes)
        if found < MIN_SHARED * len(needed) or projector.lost > MAX_LOST:
            raise self.genes.mismatch(source.var, found, len(needed))
        return genes, projector

    def _block(
        self, projector: Projector, samples: np.ndarray, block: sparse.csr_array, rows: np.ndarray
    ) -> tuple[Cells, np.ndarray, np.ndarray]:
        features, (seen, groups) = projector(block), np.unique(samples[rows], return_inverse=True)
        cells = self._classify(features, (features == -projector.offset).all(1))
        return cells, seen, detections(block, groups, len(seen))

    def _classify(self, features: np.ndarray, empty: np.ndarray) -> Cells:
        probabilities = np.zeros((len(features), len(self.types)), np.float32)
        votes = self.model.predict_proba(features).astype(np.float32)
        probabilities[:, self.sizes > 0] = reweighted(votes, self.log_weights)
        probabilities[empty] = self.sizes / self.sizes.sum()
        residuals = self.landmarks.residuals(features, probabilities.argmax(1))
        return Cells(probabilities, residuals, empty, cell_marks(features, exact=self.projection is None))


def cell_marks(features: np.ndarray, *, exact: bool) -> np.ndarray:
    """Pack each cell's first features into a number. Unless `exact`, it survives a change of normalisation."""
    columns = np.arange(2 if exact else 4) % features.shape[1]
    return np.ascontiguousarray(features[:, columns], np.float32 if exact else np.float16).view(np.int64)[:, 0]


def _joined(blocks: Iterator[Cells], n_cells: int) -> Cells:
    """Concatenate blocks as they arrive, so that the result is never in memory twice."""
    joined, start = None, 0
    for block in blocks:
        joined = joined or Cells(*(np.empty((n_cells, *part.shape[1:]), part.dtype) for part in block))
        for whole, part in zip(joined, block, strict=True):
            whole[start : start + len(part)] = part
        start += len(block.empty)
    assert joined is not None
    return joined
