"""The part of the classifier's error that leaves no scatter between donors, and so must be added to a test."""

from typing import NamedTuple

import numpy as np


class Labelling(NamedTuple):
    """What is uncertain about the samples' labels."""

    draws: np.ndarray  # joint draws of the counts, (n_samples, n_draws, n_types)
    kinds: np.ndarray  # samples with the same code may all err alike; -1 marks those that are labelled
    unlikeness: np.ndarray  # for each contrast, how far its sides' cells look different, from 0 to 1


def imbalance(weights: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """Return what an estimate's variance gains if each kind's samples share an error of variance one.

    It is zero for a kind that is spread evenly over a contrast's sides, and near one for a kind that is one side.
    """
    members = kinds[:, None] == np.arange(kinds.max() + 1)
    return ((weights @ members) ** 2 - weights**2 @ members).clip(0)


def shared_variance(weights: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Return what the errors that the model knows to be shared add, given draws `(n_samples, n_draws, n_types)`."""
    joint = np.einsum("ts,sdt->dt", weights, errors).var(axis=0)
    independent = (weights**2 * errors.var(axis=1).T).sum(1)
    return (joint - independent).clip(0)


def confounded_variance(weights: np.ndarray, errors: np.ndarray, kinds: np.ndarray, unlikeness: float) -> np.ndarray:
    """Return what is added if samples of one kind, or on one side of a contrast, share the whole of their errors."""
    sds = np.sqrt((errors**2).mean(axis=1)).T
    members = kinds[:, None] == np.arange(kinds.max() + 1)
    says = np.abs(weights) + 1e-12
    typical_sds = (says * sds) @ members / (says @ members + 1e-300)
    by_kind = (imbalance(weights, kinds) * typical_sds**2).sum(1)
    by_side = sum((side * sds).sum(1) ** 2 for side in (weights.clip(0), weights.clip(max=0)))
    return np.maximum(by_kind, unlikeness * by_side)
