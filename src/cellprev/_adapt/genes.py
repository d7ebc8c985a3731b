"""Read a query's cells on the genes that it shares with the reference."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._classify import TARGET_SUM, logged, normalised, read_normalised
from .._input import Expression
from .adapted import AdaptedCells, AdaptedClassifier
from .profiles import Profiles


class SharedGenes(NamedTuple):
    """A query's expression, and the reference's profiles on the genes that both have."""

    source: Expression
    places: np.ndarray  # of each of the query's columns among those genes, or -1
    profiles: Profiles
    target_sum: float

    @classmethod
    def match(cls, source: Expression, column_genes: np.ndarray, profiles: Profiles) -> SharedGenes:
        """`column_genes` holds the reference's gene for each of the query's columns, or -1."""
        genes = np.unique(column_genes[column_genes >= 0])
        places = np.where(column_genes >= 0, np.searchsorted(genes, column_genes), -1)
        return cls(source, places, profiles.on_genes(genes), profiles.target_sum(genes))

    @property
    def columns(self) -> np.ndarray:
        """One of the query's columns for each shared gene."""
        shared = np.flatnonzero(self.places >= 0)
        return shared[np.unique(self.places[shared], return_index=True)[1]]

    def read(self, rows: np.ndarray) -> sparse.csr_array:
        """Return the ascending `rows`, on the genes and the scale of the profiles."""
        blocks = self.source.map(partial(_scaled, self.places, self.places >= 0, self.target_sum), rows, "Surveying")
        return sparse.vstack(list(blocks), format="csr")

    def read_whole(self, rows: np.ndarray) -> sparse.csr_array:
        """Return any `rows` on that scale, but with all of the query's own columns."""
        ascending, order = np.unique(rows, return_inverse=True)
        x = read_normalised(self.source, ascending, np.arange(len(self.places)), TARGET_SUM)[order]
        return sparse.diags_array(self.target_sum / (x @ (self.places >= 0)), dtype=np.float32) @ x

    def classify(self, classifier: AdaptedClassifier, rows: np.ndarray) -> Iterator[AdaptedCells]:
        """Yield what the classifier makes of successive blocks of the ascending `rows`."""
        place_in_classifier = np.full(self.places.max() + 2, -1)
        place_in_classifier[classifier.genes] = np.arange(len(classifier.genes))
        scale = partial(_scaled, place_in_classifier[self.places], self.places >= 0, self.target_sum)
        return self.source.map(partial(_classified, scale, classifier), rows, "Adapting")


def _scaled(
    places: np.ndarray, counted: np.ndarray, target_sum: float, block: sparse.csr_array, _rows: np.ndarray
) -> sparse.csr_array:
    return normalised(block, places, counted, places.max() + 1, target_sum)


def _classified(
    scale: partial[sparse.csr_array], classifier: AdaptedClassifier, block: sparse.csr_array, rows: np.ndarray
) -> AdaptedCells:
    return classifier(logged(scale(block, rows)))
