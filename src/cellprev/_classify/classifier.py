"""A fitted classifier, and running it over cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from .._input import BLOCK_CELLS, Coded, Expression, Genes
from .._messages import logger
from .._parallel import thread_map
from ..core import reweighted
from .centroids import RESIDUAL_STEP, Centroids, Residuals
from .normalise import Tally
from .padding import broad_genes, padded_groups, sizeable
from .projection import Projection, Projector

MIN_SHARED_GENES = 0.05  # of those that the features use
MAX_LOST_VARIANCE = 0.8  # of the features
# Where the reference can be adapted, a panel will do. Fewer matches than these are chance, between two kinds of name.
MIN_PANEL_GENES = 20
MIN_PANEL_SHARE = 0.1  # of the shorter list of genes


class Model(Protocol):
    """A fitted map from features to probabilities."""

    @property
    def name(self) -> str:
        """What a result's settings call it."""

    def predict_proba(self, features: np.ndarray, /) -> np.ndarray:
        """Return probabilities, `(n_cells, n_types)`, of the types that it was trained on."""


@dataclass(frozen=True)
class SklearnModel:
    """A fitted scikit-learn classifier. It lives in memory only."""

    estimator: Any
    columns: np.ndarray  # the place of each type among its `classes_`, or -1

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    def predict_proba(self, features: np.ndarray) -> np.ndarray:
        if hasattr(self.estimator, "predict_proba"):
            by_class = self.estimator.predict_proba(features)
        else:
            by_class = self.estimator.predict(features)[:, None] == np.asarray(self.estimator.classes_)
        return np.where(self.columns >= 0, by_class[:, self.columns], 0) + 1e-12


class Predictions(NamedTuple):
    """What a classifier makes of each of some cells."""

    probabilities: np.ndarray
    predicted: np.ndarray
    residuals: np.ndarray  # from the centroids of those types
    is_empty: np.ndarray  # has no counts
    hashes: np.ndarray  # from `cell_hashes`


class _Block(NamedTuple):
    cells: Predictions
    samples: np.ndarray  # those that have cells in the block
    detected: np.ndarray  # how many cells of each express each column's gene


class GeneSet(NamedTuple):
    """The genes that some samples measured."""

    column_genes: np.ndarray  # the reference's gene for each column of expression, or -1
    lost_variance: float  # the share of the features' variance that went with missing genes


class Scan(NamedTuple):
    """The classified cells of several samples."""

    cells: Predictions
    foreign_scores: np.ndarray  # per sample: how much it expresses genes that its types do not explain
    gene_sets: list[GeneSet]
    sample_sets: np.ndarray  # each sample's place among those

    def gene_set(self, sample: int) -> GeneSet:
        return self.gene_sets[self.sample_sets[sample]]

    def residuals(self, sample: int, rows: np.ndarray) -> Residuals:
        """Return how some cells of one sample differ from their predicted types. Empty cells are left out."""
        rows = rows[~self.cells.is_empty[rows]]
        values = self.cells.residuals[rows] * np.float32(RESIDUAL_STEP)
        return Residuals(values, self.cells.predicted[rows], self.foreign_scores[sample])


@dataclass(frozen=True, repr=False)
class Classifier:
    """A fitted classifier, from :func:`~cellprev.tl.fit_classifier`."""

    types: np.ndarray
    """Names of the cell types."""
    sizes: np.ndarray
    """Number of labelled cells of each."""
    log_weights: np.ndarray  # for the types that have cells: they undo the subsampling of common types for training
    model: Model
    centroids: Centroids
    training_hashes: np.ndarray  # sorted
    use_rep: str | None
    genes: Genes | None
    projection: Projection | None

    def __repr__(self) -> str:
        return f"Classifier of {len(self.types)} types, from {int(self.sizes.sum()):,} cells"

    def scan(
        self, source: Expression | np.ndarray, rows: np.ndarray, samples: np.ndarray, *, allow_panel: bool = False
    ) -> Scan:
        """Classify the ascending `rows`. `samples` holds the sample's code for every row of `source`."""
        if isinstance(source, np.ndarray):
            zeros = np.zeros(samples.max() + 1, int)
            return Scan(self._scan_embedding(source, rows), zeros, [GeneSet(np.zeros(0, int), 0.0)], zeros)
        return self._scan_expression(source, rows, samples, allow_panel)

    def was_trained_on(self, hashes: np.ndarray) -> bool:
        """Tell from the hashes of a sample's cells whether some of them are training cells."""
        hashes = np.unique(hashes)
        nearest = np.searchsorted(self.training_hashes, hashes) % len(self.training_hashes)
        n_shared = (self.training_hashes[nearest] == hashes).sum()
        return bool(n_shared > 2 + len(hashes) / 500)  # a few hashes agree by chance

    def _scan_embedding(self, embedding: np.ndarray, rows: np.ndarray) -> Predictions:
        n_features = len(self.centroids.whitener)
        if embedding.shape[1] != n_features:
            raise ValueError(f"The embedding has {embedding.shape[1]} columns, but the reference's has {n_features}.")

        def predict(block: np.ndarray) -> Predictions:
            return self._predict(embedding[block], is_empty=np.zeros(len(block), bool))

        blocks = np.split(rows, np.arange(BLOCK_CELLS, len(rows), BLOCK_CELLS))
        return _concatenate(thread_map(predict, blocks, "Classifying"), len(rows))

    def _scan_expression(self, source: Expression, rows: np.ndarray, samples: np.ndarray, allow_panel: bool) -> Scan:
        assert self.genes is not None
        column_genes = self.genes.match(source.var, source.orthologues)
        n_samples = samples.max() + 1
        projector = self._projector(source, column_genes, allow_panel)
        cells, detected = self._scan_genes(source, projector, rows, samples)
        gene_sets = [GeneSet(column_genes, projector.lost_variance)]
        sample_sets = np.zeros(n_samples, int)

        n_cells = np.bincount(samples[rows], ~cells.is_empty, n_samples)
        for group in self._padded_groups(detected, n_cells, column_genes):
            measured = np.where(detected[group].any(0), column_genes, -1)
            projector = self._projector(source, measured, allow_panel)
            places = np.flatnonzero(np.isin(samples[rows], group))
            for whole, part in zip(cells, self._scan_genes(source, projector, rows[places], samples)[0], strict=True):
                whole[places] = part
            sample_sets[group] = len(gene_sets)
            gene_sets.append(GeneSet(measured, projector.lost_variance))
        if sample_sets.any():
            logger.warning(
                "In %d of the samples, genes that every type expresses are all zero. Their zero genes are taken as "
                "not measured.",
                np.count_nonzero(sample_sets),
            )

        scan = Scan(cells, np.zeros(n_samples), gene_sets, sample_sets)
        scanned = Coded(samples, np.arange(n_samples)).take(rows)

        def foreign_score(job: tuple[int, np.ndarray]) -> float:
            sample, index = job
            genes = scan.gene_set(sample).column_genes
            is_shared = genes >= 0
            is_measured = np.bincount(genes[is_shared], minlength=n_genes) > 0
            by_gene = np.bincount(genes[is_shared], detected[sample, is_shared], n_genes)
            return self.centroids.foreign_score(by_gene, cells.predicted[index], is_measured)

        n_genes = len(self.genes)
        jobs = list(zip(scanned.names, scanned.groups(), strict=True))
        scan.foreign_scores[scanned.names] = list(thread_map(foreign_score, jobs, "Checking genes"))
        return scan

    def _scan_genes(
        self, source: Expression, projector: Projector, rows: np.ndarray, samples: np.ndarray
    ) -> tuple[Predictions, np.ndarray]:
        """Classify cells, and count those of each sample that express each column's gene."""
        narrowest = np.min_scalar_type(np.bincount(samples[rows]).max())
        detected = np.zeros((samples.max() + 1, len(source.var)), narrowest)

        def predictions() -> Iterator[Predictions]:
            for block in source.map(partial(self._scan_block, projector, samples), rows, "Classifying"):
                detected[block.samples] += block.detected.astype(narrowest)
                yield block.cells

        return _concatenate(predictions(), len(rows)), detected

    def _padded_groups(self, detected: np.ndarray, n_cells: np.ndarray, column_genes: np.ndarray) -> list[np.ndarray]:
        assert self.centroids.detection_rates is not None
        floor = np.append(self.centroids.detection_rates[sizeable(self.sizes)].min(0), 0)[column_genes]
        floor[np.bincount(column_genes + 1)[column_genes + 1] > 1] = 0  # one of a gene's two columns is often empty
        broad = broad_genes(floor)
        return padded_groups(detected[:, broad], np.outer(n_cells.astype(np.float32), floor[broad]))

    def _projector(self, source: Expression, column_genes: np.ndarray, allow_panel: bool) -> Projector:
        """Return the projection for the columns of `source`, unless too many genes are missing."""
        assert self.genes is not None
        assert self.projection is not None
        n_needed = len(self.projection.selected)
        n_found = int(np.isin(self.projection.selected, column_genes).sum())
        projector = self.projection.onto(column_genes)
        n_shared = len(np.unique(column_genes[column_genes >= 0]))
        is_panel = n_shared >= max(MIN_PANEL_GENES, MIN_PANEL_SHARE * min(len(column_genes), len(self.genes)))
        has_too_few = n_found < MIN_SHARED_GENES * n_needed or projector.lost_variance > MAX_LOST_VARIANCE
        if has_too_few and not (allow_panel and is_panel):
            raise self.genes.mismatch(source.var, n_found, n_needed)
        return projector

    def _scan_block(
        self, projector: Projector, samples: np.ndarray, block: sparse.csr_array, rows: np.ndarray
    ) -> _Block:
        present, groups = np.unique(samples[rows], return_inverse=True)
        tally = Tally(groups, np.zeros((len(present), block.shape[1]), np.int32))
        features = projector(block, tally)
        cells = self._predict(features, is_empty=(features == -projector.offset).all(1))
        return _Block(cells, present, tally.counts)

    def _predict(self, features: np.ndarray, is_empty: np.ndarray) -> Predictions:
        probabilities = np.zeros((len(features), len(self.types)), np.float32)
        unweighted = self.model.predict_proba(features).astype(np.float32)
        probabilities[:, self.sizes > 0] = reweighted(unweighted, self.log_weights)
        probabilities[is_empty] = self.sizes / self.sizes.sum()
        predicted = probabilities.argmax(1).astype(np.int16)
        residuals = self.centroids.residuals(features, predicted)
        return Predictions(
            probabilities, predicted, residuals, is_empty, cell_hashes(features, exact=self.projection is None)
        )


def cell_hashes(features: np.ndarray, *, exact: bool) -> np.ndarray:
    """Pack each cell's first features into 64 bits. Unless `exact`, the hash survives a change of normalisation."""
    dtype = np.dtype(np.float32 if exact else np.float16)
    columns = np.arange(8 // dtype.itemsize) % features.shape[1]
    return np.ascontiguousarray(features[:, columns], dtype).view(np.int64)[:, 0]


def _concatenate(blocks: Iterator[Predictions], n_cells: int) -> Predictions:
    """Join blocks as they arrive, so that the result is never in memory twice."""
    joined = None
    start = 0
    for block in blocks:
        if joined is None:
            joined = Predictions(*(np.empty((n_cells, *part.shape[1:]), part.dtype) for part in block))
        stop = start + len(block.probabilities)
        for whole, part in zip(joined, block, strict=True):
            whole[start:stop] = part
        start = stop
    assert joined is not None
    return joined
