"""Which labelled cells train the classifier, and which measure its errors."""

from typing import NamedTuple

import numpy as np
from anndata import AnnData

from .._input import Coded, Study, obs
from .._messages import examples
from .._spelling import option
from ..core import MIN_CELLS

FULLY_LABELLED = 0.99
NEARLY_ALL = 0.9  # of a type's cells in one donor, or of a sorted donor's cells in one type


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
            f"or pass a {option('reference')}. `obs` has: {examples(obs.frame(adata.obs).columns, 40)}."
        )
    if len(labels.names) < 2:
        raise ValueError(f"The labelled cells must be of two or more types, but are all {examples(labels.names)}.")


def fully_labelled(study: Study, labelled: np.ndarray) -> np.ndarray:
    """Mark the cells of samples in which hardly a label is missing. Elsewhere the hard cells may have been skipped."""
    samples = study.samples.codes
    n_labelled = np.bincount(samples, labelled)
    is_full = n_labelled >= FULLY_LABELLED * np.bincount(samples)
    has_gaps = ~is_full & (n_labelled > 0)
    if has_gaps.any():  # which may be empty barcodes
        is_full = n_labelled >= FULLY_LABELLED * np.bincount(samples, study.is_cell)
    return is_full[samples]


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
    complete = measure & fully_labelled(study, labelled)
    enough = bool(complete.sum() >= min(MIN_CELLS, measure.sum()))
    return Roles(train, complete if enough else measure, selective=not enough)


def are_sorted(counts: np.ndarray) -> bool:
    """Tell from their counts by type whether most donors or samples are sorted populations, of several kinds."""
    is_pure = counts.max(1) > NEARLY_ALL * counts.sum(1)
    return bool(2 * is_pure.sum() > counts.any(1).sum() and len(np.unique(counts[is_pure].argmax(1))) > 1)


def donor_folds(donors: Coded, cells: np.ndarray, n_folds: int, labels: np.ndarray) -> np.ndarray:
    """Deal the donors of the marked cells into folds, largest first. Return each cell's fold, or -1.

    Where most are sorted populations, each type's donors are dealt apart, so that every fold has every type.
    """
    counts = obs.tally(donors.codes[cells], labels[cells], (len(donors.names), labels.max() + 1))
    sizes = counts.sum(1)
    rank = np.lexsort((donors.names, -sizes)).argsort()
    if are_sorted(counts):
        main_types = np.where(sizes > 0, counts.argmax(1), -1)
        for members in Coded(main_types, np.arange(counts.shape[1])).groups():
            rank[members] = donors.names[members].argsort().argsort()
    return np.where(cells, rank[donors.codes] % n_folds, -1)


def sole_sources(donors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Mark the cells of donors that cannot be held out, because most of their cells are of types that are theirs alone.

    A lone donor is one, and so is each sample of a reference that has one sorted sample for each type.
    """
    counts = obs.tally(donors, labels, (donors.max() + 1, labels.max() + 1))
    is_own = counts >= NEARLY_ALL * counts.sum(0)
    return ((counts * is_own).sum(1) > counts.sum(1) / 2)[donors]


def held_out_folds(donors: Coded, labels: np.ndarray, n_folds: int) -> np.ndarray:
    """Return each cell's fold. Donors are held out whole, but the cells of `sole_sources` are dealt out by type."""
    is_dealt = sole_sources(donors.codes, labels)
    folds = donor_folds(donors, ~is_dealt, n_folds, labels)
    dealt = np.flatnonzero(is_dealt)
    folds[dealt[np.argsort(labels[dealt], kind="stable")]] = np.arange(len(dealt)) % n_folds
    return folds
