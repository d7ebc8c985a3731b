"""Name and explain the merges that let a matrix method run."""

from typing import NamedTuple

import numpy as np

from .._input import obs
from ..core import SingularMatrixError, condition_number, merged, plan_merge, rare_types

MAX_CONDITION = 30.0

MergeOption = bool | obs.Grouping


class Merge(NamedTuple):
    """The group of each type, and each group's name and the reason for it. A type on its own has no reason."""

    groups: np.ndarray
    names: np.ndarray
    reasons: np.ndarray

    @classmethod
    def none(cls, types: np.ndarray) -> "Merge":
        return cls(np.arange(len(types)), types, np.full(len(types), ""))


class Merger(NamedTuple):
    """The user's wishes about merging."""

    merge: MergeOption
    within: obs.Grouping | None
    max_condition: float

    def plan(self, method: str, matrix: np.ndarray, types: np.ndarray, sizes: np.ndarray, *, square: bool) -> Merge:
        """Return the merge that `method` needs for this matrix."""
        condition = float(condition_number(matrix))
        trouble = "singular" if np.isinf(condition) else f"badly conditioned (condition number {condition:.0f})"
        if self.merge is True:
            sides = np.full(len(types), "") if self.within is None else obs.grouped(self.within, types, "merge_within")
            groups = plan_merge(matrix, sizes, sides, square=square, max_condition=self.max_condition)
            return _explained(groups, types, rare_types(sizes), sides, f"the confusion matrix was {trouble}")
        plan = Merge.none(types)
        if self.merge is not False:
            given = obs.grouped(self.merge, types, "merge")
            groups, names = obs.in_order(np.where(given == "", types, given))
            plan = Merge(groups, names, np.where(np.bincount(groups) > 1, "merged as asked", ""))
            condition = float(condition_number(merged(matrix, groups, square=square)))
        if condition > self.max_condition:
            raise SingularMatrixError(
                f"{method!r} cannot run: the confusion matrix is singular or badly conditioned (condition number "
                f"{condition:.0f}, `max_condition={self.max_condition:g}`). Pass `merge=True` or a coarser `merge`, or "
                "use a Bayesian method."
            )
        return plan


def _explained(groups: np.ndarray, types: np.ndarray, rare: np.ndarray, sides: np.ndarray, cause: str) -> Merge:
    groups = obs.in_order(groups)[0]
    names: list[str] = []
    reasons = []
    for members in groups == np.arange(groups.max() + 1)[:, None]:
        side, name, reason = sides[members][0], " + ".join(types[members]), f"they cannot be told apart: {cause}"
        if members.sum() > 1 and rare[members].all():
            other, reason = f"Other ({side})" if side else "Other", f"they are rare: {cause}"
            name = name if other.casefold() in obs.folded([*types, *names]) else other
        names.append(name)
        reasons.append(reason if members.sum() > 1 else "")
    return Merge(groups, np.array(names), np.array(reasons))
