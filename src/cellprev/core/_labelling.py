"""What estimated labels bring to a test that the scatter between donors does not show."""

from typing import NamedTuple

import numpy as np

from ._estimators import rates


class Labelling(NamedTuple):
    """What is uncertain about the samples' labels."""

    draws: np.ndarray  # joint draws of the counts, (n_samples, n_draws, n_types)
    clarity: np.ndarray  # what one counted cell is worth, as a share of a labelled one, (n_types, n_samples)
    kinds: np.ndarray  # samples with the same code may all err alike; -1 marks those that are labelled
    unlikeness: np.ndarray  # for each contrast, how far its sides' cells look different, from 0 to 1


def clarity(confusion: np.ndarray, prevalence: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Return the share of the labels' information on each sum of types that the outputs keep, the others being unknown.

    It is low for a rare type whose cells are outnumbered by others' errors. `sums` is `(n_types, n_sums)`.
    """
    joint = prevalence[:, None] * rates(confusion)
    parts = np.vstack([sums.T @ joint, joint[~sums.any(1)]])
    roots = parts / np.sqrt(np.outer(parts.sum(1), joint.sum(0)) + 1e-300)
    is_unmeasured = ~parts.any(1)
    information = roots @ roots.T + np.diag(is_unmeasured + 1e-6)
    return np.minimum(1 / np.linalg.inv(information).diagonal()[: sums.shape[1]], 1)


def _members(kinds: np.ndarray) -> np.ndarray:
    return kinds[:, None] == np.arange(kinds.max() + 1)


def imbalance(weights: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Return what an estimate's variance gains if each kind's samples share an error of variance one.

    It is zero for a kind that is spread evenly over a contrast's sides, and near one for a kind that is one side.
    """
    members = _members(kinds)
    return ((weights @ members) ** 2 - weights**2 @ members).clip(0)


class LabellingErrors(NamedTuple):
    """The errors that labelling brings to a regression's values."""

    draws: np.ndarray  # (n_samples, n_draws, n_types)
    kinds: np.ndarray

    def variances(self, weights: np.ndarray, unlikeness: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Return what is added to the variance of an estimate with these `weights`, `(n_types, n_samples)`.

        The first part is from the errors that the model knows to be shared. The second is what more there is if the
        samples of one kind, or on one side of the contrast, share the whole of theirs.
        """
        joint = np.einsum("ts,sdt->dt", weights, self.draws).var(axis=0)
        independent = (weights**2 * self.draws.var(axis=1).T).sum(1)
        shared = (joint - independent).clip(0)

        sizes = np.sqrt((self.draws**2).mean(axis=1)).T
        says = np.abs(weights) + 1e-12
        members = _members(self.kinds)
        typical_sizes = (says * sizes) @ members / (says @ members + 1e-300)
        by_kind = (imbalance(weights, self.kinds) * typical_sizes**2).sum(1)
        by_side = sum((side * sizes).sum(1) ** 2 for side in (weights.clip(0), weights.clip(max=0)))
        return shared, (np.maximum(by_kind, unlikeness * by_side) - shared).clip(0)
