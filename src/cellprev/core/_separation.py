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
    """Describe a confusion matrix of counts or rates, `(n_types, n_outputs)`."""
    matrix = rates(non_negative("confusion", confusion))
    pairwise = np.stack([np.abs(matrix - row).sum(1) / 2 for row in matrix])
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
    groups, rare = np.arange(len(confusion)), rare_types(sizes)

    def trouble(candidate: np.ndarray) -> int:
        values = singular_values(merged(confusion, candidate, square=square))
        return int((values * max_condition <= values[0]).sum())

    while weak := trouble(groups):
        ids, member = np.unique(groups), membership(groups)
        matrix = rates(merged(confusion, groups, square=square))
        blame = np.linalg.norm(np.linalg.svd(matrix)[0][:, -weak:], axis=1).round(9)
        small, size = member.T @ ~rare == 0, member.T @ sizes
        allowed = (sides[ids] == sides[ids, None]) & ~np.eye(len(ids), dtype=bool)
        suspects = np.flatnonzero(allowed.any(1) & (blame > 0.05 * blame.max()))
        if not len(suspects):
            raise SingularMatrixError("The confusion matrix stays badly conditioned after every merge that is allowed.")
        culprit = max(suspects, key=lambda i: (small[i] and blame[i] > blame.max() / 2, blame[i], -size[i]))
        partners = np.flatnonzero(allowed[culprit])
        if small[culprit] and small[partners].any():  # into "Other", or with the rarest type to found it
            partner = min(partners[small[partners]], key=lambda i: (member[:, i].sum() == 1, size[i]))
        else:
            partner = min(partners, key=lambda i: (np.abs(matrix[i] - matrix[culprit]).sum().round(9), size[i]))
        groups[groups == ids[culprit]] = ids[partner]

    for label in np.argsort(-sizes, kind="stable"):
        others = np.flatnonzero((groups == groups[label]) & (np.arange(len(groups)) != label))
        if len(others):
            apart = groups.copy()
            apart[others], apart[label] = others[0], label
            groups = groups if trouble(apart) else apart
    return groups
