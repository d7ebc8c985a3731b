"""A fitted scikit-learn forest as plain arrays."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._compiling import compiled

LEVELS_AT_ONCE = 4


class _Tree(NamedTuple):
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    votes: sparse.csr_array

    @classmethod
    def from_sklearn(cls, tree: Any) -> _Tree:
        children = np.maximum(np.c_[tree.children_left, tree.children_right], np.arange(tree.node_count)[:, None])
        shares = tree.value[:, 0]
        places = np.flatnonzero((shares > 0) & (tree.feature < 0)[:, None])
        votes = sparse.csr_array((shares.ravel()[places], np.divmod(places, shares.shape[1])), shape=shares.shape)
        return cls(tree.feature.clip(0), tree.threshold.copy(), children, votes)


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, end to end. A leaf is its own child, and holds votes in a compressed row."""

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    vote_starts: np.ndarray
    vote_types: np.ndarray
    votes: np.ndarray

    def __post_init__(self) -> None:
        # Compiled code trusts these, and the arrays may come from a file.
        n_nodes = len(self.feature)
        sizes_agree = (
            len(self.threshold) == n_nodes
            and self.children.shape == (n_nodes, 2)
            and len(self.vote_starts) == n_nodes + 1
            and self.votes.shape == self.vote_types.shape
        )
        if not sizes_agree or not self._indices_are_valid():
            raise ValueError("The forest's arrays do not fit together.")

    def _indices_are_valid(self) -> bool:
        n_nodes = len(self.feature)
        ranges = [(self.roots, n_nodes), (self.children, n_nodes), (self.vote_starts, len(self.votes) + 1)]
        in_range = all(values.min() >= 0 and values.max() < end for values, end in ranges)
        has_no_cycle = (self.children >= np.arange(n_nodes)[:, None]).all()
        return bool(in_range and has_no_cycle and self.feature.min() >= 0 and self.vote_types.min() >= 0)

    @property
    def name(self) -> str:
        return "paper"  # the one classifier that is a forest alone

    @classmethod
    def from_sklearn(cls, estimators: Iterable[Any]) -> Forest:
        """Copy fitted trees. Each holds every type's votes at every node, so they are best made one at a time."""
        trees = [_Tree.from_sklearn(estimator.tree_) for estimator in estimators]
        roots = np.cumsum([0] + [len(tree.feature) for tree in trees[:-1]])
        children = [root + tree.children for tree, root in zip(trees, roots, strict=True)]
        votes = sparse.vstack([tree.votes for tree in trees])
        return cls(
            roots=roots.astype(np.int32),
            feature=np.concatenate([tree.feature for tree in trees], dtype=np.int32),
            threshold=np.concatenate([tree.threshold for tree in trees]),
            children=np.concatenate(children, dtype=np.int32),
            vote_starts=votes.indptr.astype(np.int32),
            vote_types=votes.indices.astype(np.int32),
            votes=(votes.data / len(trees)).astype(np.float32),
        )

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        """Return each type's share of the votes, `(n_cells, n_types)`."""
        if x.shape[1] <= self.feature.max():
            raise ValueError("The forest needs more features than it was given.")
        shares = np.zeros((len(x), self.vote_types.max() + 1), np.float32)
        _vote(
            np.ascontiguousarray(x, np.float32),
            shares,
            self.roots,
            self.feature,
            self.threshold,
            self.children,
            self.vote_starts,
            self.vote_types,
            self.votes,
        )
        return shares


@compiled()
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
    # All cells descend together, without branching, so that the processor overlaps their reads.
    # Unsigned indices spare a test for negative ones.
    n_cells, n_features = x.shape
    values = x.ravel()
    branches = children.ravel()
    moving = np.empty(n_cells, np.uint32)
    nodes = np.empty(n_cells, np.uint32)
    leaves = np.empty(n_cells, np.uint32)
    for root in roots:
        for cell in range(n_cells):
            moving[cell] = cell
            nodes[cell] = root
        n_moving = n_cells
        while n_moving:
            for _ in range(LEVELS_AT_ONCE):
                for place in range(n_moving):
                    node = np.uint64(nodes[place])
                    goes_right = values[np.uint64(moving[place] * n_features + feature[node])] > threshold[node]
                    nodes[place] = branches[node + node + np.uint64(goes_right)]
            end = np.uint64(0)
            for place in range(n_moving):
                reached = nodes[place]
                leaves[moving[place]] = reached
                nodes[end] = reached
                moving[end] = moving[place]
                end += np.uint64((children[reached, 0] != reached) & (children[reached, 1] != reached))
            n_moving = np.int64(end)
        for cell in range(n_cells):
            for vote in range(vote_starts[leaves[cell]], vote_starts[leaves[cell] + 1]):
                shares[cell, np.uint32(vote_types[np.uint32(vote)])] += votes[np.uint32(vote)]
