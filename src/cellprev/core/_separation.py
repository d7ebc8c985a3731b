"""Which types a confusion matrix cannot tell apart, and how to merge them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._checks import non_negative
from ._estimators import SingularMatrixError, condition_number, rates, singular_values

RARE_SHARE = 0.02


class Separation(NamedTuple):
    """How well a black box tells the types apart."""

    singular_values: np.ndarray
    """Of the rates, one per type, largest first. An error in the outputs grows by up to one over the smallest."""
    condition: float
    """The largest singular value over the smallest."""
    pairwise: np.ndarray
    """Total variation between two types' outputs, `(n_types, n_types)`: 0 if alike, 1 if never confused."""


def separation(confusion: ArrayLike) -> Separation:
    """Describe a confusion matrix of counts or rates, `(n_types, n_outputs)`.

    Examples
    --------
    >>> import cellprev as cpv
    >>> found = cpv.core.separation([[90, 5, 5], [5, 50, 45], [5, 45, 50]])
    >>> round(found.condition)
    20
    >>> found.pairwise[1]
    array([0.85, 0.  , 0.05])
    """
    matrix = rates(non_negative("confusion", confusion))
    pairwise = np.stack([np.abs(matrix - row).sum(axis=1) / 2 for row in matrix])
    return Separation(singular_values(matrix), float(condition_number(matrix)), pairwise)


def membership(groups: np.ndarray) -> np.ndarray:
    """Return the matrix, `(n_types, n_groups)`, that sums types into their groups, in the order of the groups' ids."""
    return (groups[:, None] == np.unique(groups)).astype(float)


def merged(confusion: np.ndarray, groups: np.ndarray, *, square: bool) -> np.ndarray:
    """Sum the rows by group, and the columns too if they are the same types."""
    rows = membership(groups).T @ confusion
    return rows @ membership(groups) if square else rows


def rare_types(sizes: np.ndarray) -> np.ndarray:
    """Mark the types with under 2% of the cells, and under half of an equal share."""
    return sizes < sizes.sum() * min(RARE_SHARE, 0.5 / len(sizes))


def plan_merge(
    confusion: np.ndarray, sizes: np.ndarray, sides: np.ndarray, *, square: bool, max_condition: float
) -> np.ndarray:
    """Merge types until the matrix is well conditioned, then undo each merge that is no longer needed.

    Parameters
    ----------
    sizes
        The number of reference cells of each type.
    sides
        Only types with equal values here are merged.

    Returns
    -------
    Each type's group, named by one of its members.
    """
    groups = np.arange(len(confusion))
    is_rare = rare_types(sizes)

    def n_weak_directions(candidate: np.ndarray) -> int:
        values = singular_values(merged(confusion, candidate, square=square))
        return int((values * max_condition <= values[0]).sum())

    while n_weak := n_weak_directions(groups):
        ids = np.unique(groups)
        members = membership(groups)
        source, destination = _next_merge(
            rates(merged(confusion, groups, square=square)),
            n_weak,
            sizes=members.T @ sizes,
            sides=sides[ids],
            n_members=members.sum(axis=0),
            all_rare=members.T @ ~is_rare == 0,
        )
        groups[groups == ids[source]] = ids[destination]

    for label in np.argsort(-sizes, kind="stable"):
        companions = np.setdiff1d(np.flatnonzero(groups == groups[label]), label)
        if not len(companions):
            continue
        split = groups.copy()
        split[companions] = companions[0]
        split[label] = label
        if not n_weak_directions(split):
            groups = split
    return groups


def _next_merge(
    matrix: np.ndarray,
    n_weak: int,
    *,
    sizes: np.ndarray,
    sides: np.ndarray,
    n_members: np.ndarray,
    all_rare: np.ndarray,
) -> tuple[np.intp, np.intp]:
    """Return the group that loads most on the weakest singular vectors of `matrix`, and the group for it to join."""
    weak_vectors = np.linalg.svd(matrix).U[:, -n_weak:]
    loading = np.linalg.norm(weak_vectors, axis=1).round(9)  # rounded, so that ties go to the next criterion
    allowed = (sides == sides[:, None]) & ~np.eye(len(matrix), dtype=bool)
    candidates = np.flatnonzero(allowed.any(axis=1) & (loading > 0.05 * loading.max()))
    if not len(candidates):
        raise SingularMatrixError("The confusion matrix stays badly conditioned after every merge that is allowed.")
    goes_first = all_rare & (loading > loading.max() / 2)
    source = max(candidates, key=lambda group: (goes_first[group], loading[group], -sizes[group]))

    partners = np.flatnonzero(allowed[source])
    rare_partners = partners[all_rare[partners]]
    if all_rare[source] and len(rare_partners):  # into "Other", or with the rarest type to found it
        return source, min(rare_partners, key=lambda group: (n_members[group] == 1, sizes[group]))
    distance = np.abs(matrix - matrix[source]).sum(axis=1).round(9)
    return source, min(partners, key=lambda group: (distance[group], sizes[group]))
