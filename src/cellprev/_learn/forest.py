"""A fitted scikit-learn forest as plain arrays."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, end to end. Leaves have no feature (-1), and hold votes in compressed rows."""

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    vote_starts: np.ndarray
    vote_types: np.ndarray
    votes: np.ndarray

    @classmethod
    def from_sklearn(cls, forest: Any) -> "Forest":
        """Copy a fitted `RandomForestClassifier` or `ExtraTreesClassifier`."""
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        children = [np.c_[t.children_left, t.children_right] + root for t, root in zip(trees, roots, strict=True)]
        votes = sparse.vstack([sparse.csr_array(tree.value[:, 0] * (tree.feature < 0)[:, None]) for tree in trees])
        return cls(
            roots=roots.astype(np.int32),
            feature=np.concatenate([tree.feature for tree in trees]).clip(-1).astype(np.int32),
            threshold=np.concatenate([tree.threshold for tree in trees]),
            children=np.concatenate(children, dtype=np.int32),
            vote_starts=votes.indptr.astype(np.int32),
            vote_types=votes.indices.astype(np.int32),
            votes=(votes.data / len(trees)).astype(np.float32),
        )

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        """Return each type's share of the votes, `(n_cells, n_types)`."""
        shares = np.zeros((len(x), self.vote_types.max() + 1), np.float32)
        _vote(np.ascontiguousarray(x, np.float32), shares, *vars(self).values())
        return shares


@numba.njit(cache=True, nogil=True, boundscheck=True)  # the arrays may come from a file
def _vote(
    x: np.ndarray,
    shares: np.ndarray,
    roots: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    children: np.ndarray,
    vote_starts: np.ndarray,
    vote_types: np.ndarray,
    votes: np.ndarray,
) -> None:
    for root in roots:
        for cell in range(len(x)):
            node = root
            while feature[node] >= 0:
                node = children[node, int(x[cell, feature[node]] > threshold[node])]
            for vote in range(vote_starts[node], vote_starts[node + 1]):
                shares[cell, vote_types[vote]] += votes[vote]
