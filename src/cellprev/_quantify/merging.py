"""Name and explain the merges that let a matrix method run."""

import numpy as np

from .._input import obs
from .._reference import Reference
from .._result import NOT_IN_REFERENCE, Merge
from ..core import SingularMatrixError, condition_number, merged, plan_merge, rare_types
from .fit import Options


def choose_merge(method: str, matrix: np.ndarray, reference: Reference, options: Options, *, square: bool) -> Merge:
    """Return the merge that `method` needs for this matrix. It is `square` if its columns are the types too."""
    if options.merge is True:
        return _automatic_merge(matrix, reference, options, square=square)
    merge = Merge.none(reference.types)
    if options.merge is not False:
        merge = _given_merge(options.merge, reference.types)
        matrix = merged(matrix, merge.groups, square=square)
    condition = float(condition_number(matrix))
    if condition > options.max_condition:
        raise SingularMatrixError(
            f"{method!r} cannot run: the confusion matrix is singular or badly conditioned (condition number "
            f"{condition:.0f}, `max_condition={options.max_condition:g}`). Pass `merge=True` or a coarser `merge`, or "
            "use a Bayesian method."
        )
    return merge


def _given_merge(grouping: obs.Grouping, types: np.ndarray) -> Merge:
    given = obs.grouped(grouping, types, "merge")
    groups, names = obs.in_order(np.where(given == "", types, given))
    return Merge(groups, names, np.where(np.bincount(groups) > 1, "merged as asked", ""))


def _automatic_merge(matrix: np.ndarray, reference: Reference, options: Options, *, square: bool) -> Merge:
    types = reference.types
    sides = np.full(len(types), "")
    if options.merge_within is not None:
        sides = obs.grouped(options.merge_within, types, "merge_within")
    sides = np.where(types == NOT_IN_REFERENCE, NOT_IN_REFERENCE, sides)
    plan = plan_merge(matrix, reference.sizes, sides, square=square, max_condition=options.max_condition)
    groups = obs.in_order(plan).codes

    condition = float(condition_number(matrix))
    trouble = "singular" if np.isinf(condition) else f"badly conditioned (condition number {condition:.0f})"
    is_rare = rare_types(reference.sizes)
    names: list[str] = []
    reasons = []
    for group in range(groups.max() + 1):
        members = groups == group
        name = " + ".join(types[members])
        if members.sum() == 1:
            reason = ""
        elif is_rare[members].all():
            reason = f"they are rare: the confusion matrix was {trouble}"
            side = sides[members][0]
            other = f"Other ({side})" if side else "Other"
            if other.casefold() not in obs.folded([*types, *names]):
                name = other
        else:
            reason = f"they cannot be told apart: the confusion matrix was {trouble}"
        names.append(name)
        reasons.append(reason)
    return Merge(groups, np.array(names), np.array(reasons))
