"""Checked cells: cells of a biopsy whose true types are known, and that were not chosen by those types."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._input import Coded, Outputs, Study, obs
from .._messages import examples, warn
from .._reference import STORED_NUMBERS, Reference, fit_reference
from .._result import NOT_IN_REFERENCE
from .._spelling import option
from .scanning import Scanned

MAX_CHECKED_TYPES = 500  # a sample's posterior is then 2 GiB of matrices
MAX_CHECKED_ENTRIES = 50_000_000  # checked samples times the square of the types; their evidence is then 1.5 GiB


class SelfTaught(NamedTuple):
    """A reference that was fitted to the query's own checked cells."""

    reference: Reference
    rows: np.ndarray  # of those cells, in the order of its held-out probabilities


def refuse_large_checks(study: Study, n_types: int) -> None:
    """Refuse checks of more types or samples than fit in memory. `n_types` is zero if the checks define the types."""
    n_samples = len(np.unique(study.samples.codes[study.checked.codes >= 0]))
    if not n_samples:
        return
    n_types = n_types or len(study.checked.names)
    if n_types > MAX_CHECKED_TYPES:
        raise ValueError(
            f"{option('checked_key')} takes up to {MAX_CHECKED_TYPES} types, not {n_types:,}. Use coarser types."
        )
    if n_samples > (most := MAX_CHECKED_ENTRIES // n_types**2):
        raise ValueError(
            f"With {n_types:,} types, up to {most:,} samples can have cells in {option('checked_key')}, not "
            f"{n_samples:,}. Use coarser types, or run the batches apart."
        )


def refuse_conflicts(study: Study, labelled: np.ndarray) -> None:
    """Refuse a cell that is labelled as one type and checked as another, and warn if no check is of any use."""
    is_checked = study.checked.codes >= 0
    both = np.flatnonzero(labelled & is_checked)
    as_label = obs.positions(study.checked.names, study.labels.names)[study.checked.codes[both]]
    if len(conflicts := both[as_label != study.labels.codes[both]]):
        raise ValueError(
            f"{len(conflicts):,} cells have one type in {option('label_key')} and another in {option('checked_key')}, "
            f"such as {examples(study.adata.obs_names[conflicts], 3)}. Labels count as known, so remove one of the two."
        )
    if not is_checked.any():
        warn(f"No cell has a type in {option('checked_key')}, so it has no effect.")
    elif len(both) == is_checked.sum():
        warn(
            f"Every cell in {option('checked_key')} also has a label in {option('label_key')}, so the checks correct "
            "no other cell. Remove those labels."
        )


def checked_types(study: Study, rows: np.ndarray, types: np.ndarray) -> np.ndarray:
    """Return the place among `types` of each of these cells' checked types, or -1."""
    checked = study.checked.take(rows)
    places = obs.positions(checked.names, types)
    if (places < 0).any():
        known = [name for name in types if name != NOT_IN_REFERENCE]
        raise ValueError(
            f"{option('checked_key')} holds {examples(checked.names[places < 0])}, but the types are "
            f"{examples(known, 50)}. Write {NOT_IN_REFERENCE!r} for a cell of another type."
        )
    return np.append(places, -1)[checked.codes]


def fit_to_checks(study: Study, classifier: Any, rng: np.random.Generator) -> SelfTaught:
    """Learn a classifier from the checked cells alone.

    Cells are held out and not donors, so that a checked cell's probabilities are like those of its sample's others.
    """
    rows = np.flatnonzero(study.checked.codes >= 0)
    if len(study.checked.names) < 2:
        raise ValueError(
            f"Without a {option('reference')} or labels, {option('checked_key')} must hold two or more types. "
            f"It holds: {examples(study.checked.names) or 'none'}."
        )
    # No more than the reference keeps the held-out probabilities of.
    rows = np.sort(rng.permutation(rows)[: STORED_NUMBERS // len(study.checked.names)])
    usable = np.zeros(study.adata.n_obs, bool)
    usable[rows] = True
    one_donor = Coded(np.zeros(study.adata.n_obs, int), np.array(["all"]))
    reference = fit_reference(replace(study, labels=study.checked, donors=one_donor), usable, classifier, rng)
    return SelfTaught(replace(reference, donors=study.donors.take(rows).names, selectively_labelled=False), rows)


def with_held_out_outputs(scanned: Scanned, reference: Reference, rows: np.ndarray) -> Scanned:
    """Give the cells that the classifier learned from the probabilities of one that never saw them."""
    if scanned.scan is None:
        return scanned
    probabilities = scanned.scan.cells.probabilities
    probabilities[np.searchsorted(scanned.rows, rows)] = reference.held_out_probabilities
    return scanned._replace(outputs=Outputs(reference.outputs, probabilities.argmax(1), probabilities))
