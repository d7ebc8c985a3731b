"""Which labelled cells train the classifier, and which measure its errors."""

from typing import NamedTuple

import numpy as np
from anndata import AnnData

from .._input import Coded, Study, obs
from .._messages import examples
from .._spelling import option
from ..core import MIN_CELLS

FULLY_LABELLED = 0.99


class Roles(NamedTuple):
    """Marks, among all cells, for those that train the classifier and those that measure its errors."""

    train: np.ndarray
    measure: np.ndarray
    selective: bool  # too few of the measuring cells are in samples that are labelled in full


def sample_cells(names: obs.Names, samples: Coded, argument: str) -> np.ndarray:
    """Mark the cells of the named samples."""
    wanted = obs.as_list(names)
    if unknown := sorted(set(wanted) - set(samples.names.tolist())):
        raise ValueError(
            f"{option(argument)} names {examples(unknown)}, but the samples are {examples(samples.names, 20)}."
        )
    return np.isin(samples.names, wanted)[samples.codes]


def check_labels(adata: AnnData, labels: Coded) -> None:
    """Refuse labels from which nothing can be learned."""
    if not len(labels.names):
        raise ValueError(
            f"No cell has a label. Name a column with labels in {option('label_key')}, "
            f"or pass a {option('reference')}. `obs` has: {examples(adata.obs.columns, 40)}."
        )
    if len(labels.names) < 2:
        raise ValueError(f"The labelled cells must be of two or more types, but are all {examples(labels.names)}.")


def fully_labelled(samples: Coded, labelled: np.ndarray) -> np.ndarray:
    """Mark the cells of samples in which hardly a label is missing. Elsewhere the hard cells may have been skipped."""
    n_labelled = np.bincount(samples.codes, labelled)
    is_full = n_labelled >= FULLY_LABELLED * np.bincount(samples.codes)
    return is_full[samples.codes]


def assign_roles(study: Study, labelled: np.ndarray, atlas_samples: obs.Names, labelled_samples: obs.Names) -> Roles:
    """Interpret the options that split the labelled samples. By default, each has both roles."""
    atlas = sample_cells(atlas_samples, study.samples, "atlas_samples")
    measure = ~atlas if labelled_samples is None else sample_cells(labelled_samples, study.samples, "labelled_samples")
    if (atlas & measure).any():
        raise ValueError("`atlas_samples` and `labelled_samples` must not overlap: errors need unseen cells.")
    train = labelled & (measure if atlas_samples is None else atlas)
    measure = labelled & measure
    if not train.any() or not measure.any():
        raise ValueError("Both the atlas and the samples that measure its errors need labelled cells.")
    complete = measure & fully_labelled(study.samples, labelled)
    enough = bool(complete.sum() >= min(MIN_CELLS, measure.sum()))
    return Roles(train, complete if enough else measure, selective=not enough)


def donor_folds(donors: Coded, cells: np.ndarray, n_folds: int) -> np.ndarray:
    """Deal the donors of the marked cells into folds, largest first. Return each cell's fold, or -1."""
    sizes = np.bincount(donors.codes[cells], minlength=len(donors.names))
    rank = np.lexsort((donors.names, -sizes)).argsort()
    return np.where(cells, rank[donors.codes] % n_folds, -1)
