"""Leave donors out, estimate their samples from the other donors, and put the estimates beside the labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._input import Study, obs
from .._messages import progress
from .._reference import check_labels, donor_folds, fit_reference, fully_labelled, sole_sources
from .._result import NOT_IN_REFERENCE, PrevalenceResult, ValidationResult
from ..core import membership, rates
from .cohort import quantify
from .fit import Settings, draws_to_keep

REGIMES = ("natural", "shifted")
SHIFT_SD = 2.0  # of the log of the weight that each type gets in a shifted sample
MIN_SHIFTED_CELLS = 50


class CrossValidation(NamedTuple):
    """The result, and what it came from."""

    result: ValidationResult
    n_folds: int
    n_donors: int
    classifier_name: str


def _shifted(study: Study, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Mark a third of each sample's cells, favouring types at random, as sorting or a lesion would."""
    rows = np.flatnonzero(cells)
    kept = np.zeros(len(cells), bool)
    for index in study.samples.take(rows).groups():
        labels = study.labels.codes[rows[index]]
        type_effects = rng.normal(0, SHIFT_SD, labels.max() + 1)
        log_weights = type_effects[labels] - np.log(np.bincount(labels)[labels]) / 2
        # The largest weights after Gumbel noise are a weighted draw without replacement.
        order = np.argsort(-log_weights - rng.gumbel(size=len(index)))
        n_kept = max(MIN_SHIFTED_CELLS, len(index) // 3)
        kept[rows[index[order[:n_kept]]]] = True
    return kept


def _beside_truth(
    study: Study, result: PrevalenceResult, cells: np.ndarray, level: float
) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
    """Yield each method's estimates beside the truth, and the draws of each row.

    A type that the reference lacked is estimated as zero, unless the result has a type for such cells.
    """
    types = study.labels.names
    samples = study.samples.take(cells)
    counts = obs.tally(samples.codes, study.labels.codes[cells], (len(samples.names), len(types)))
    places = result.places(types)
    lacking = np.flatnonzero(places < 0)
    truth = rates(counts)
    estimated_truth = truth @ (places[:, None] == np.arange(len(result.types)))
    for name, method in result.methods.items():
        draws = result.draws(name, "cells", samples.names)
        draws = draws._replace(
            types=np.concatenate([draws.types, types[lacking]]),
            estimates=np.pad(draws.estimates, [(0, 0), (0, len(lacking))]),
            values=np.pad(draws.values, [(0, 0), (0, 0), (0, len(lacking))]),
        )
        merged_truth = estimated_truth @ membership(method.merge.groups)
        table = draws.table(level, "equal-tailed").assign(
            truth=np.c_[merged_truth, truth[:, lacking]].ravel(),
            n_cells=np.repeat(counts.sum(1), len(draws.types)),
            flagged=np.repeat(result.reasons != "", len(draws.types)),
            merged=len(method.merge.names) < len(result.types),
        )
        yield table, draws.values.mT.reshape(len(table), -1)


def cross_validate(
    study: Study,
    classifier: Any,
    methods: list[str],
    settings: Settings,
    *,
    regimes: Sequence[str],
    level: float,
    n_folds: int,
    by_study: bool,
    n_reference_donors: int | None,
) -> CrossValidation:
    """Score the samples that are labelled in full or, if there are none, all labelled cells.

    With `by_study`, the study's batches are left out in place of its donors.
    """
    check_labels(study.adata, study.labels)
    labelled = study.labels.codes >= 0
    donors = study.donors.take(labelled)
    if len(donors.names) > 1 and sole_sources(donors.codes, study.labels.codes[labelled]).all():
        raise ValueError("Each donor has types of its own, as sorted populations do, so none can be left out.")
    folds = donor_folds(study.batches if by_study else study.donors, labelled, max(n_folds, 1), study.labels.codes)
    if by_study and folds.max() < 1:
        raise ValueError("Leaving studies out needs two or more labelled studies and folds.")
    if folds.max() < 1 or (n_reference_donors is not None and n_reference_donors < 1):
        raise ValueError("Leaving donors out needs two or more labelled donors and folds, and a donor to learn from.")
    complete = labelled & fully_labelled(study, labelled)
    scored = complete if complete.any() else labelled

    tables = []
    draws = []
    n_kept = draws_to_keep(None, len(regimes) * len(study.samples.names), len(study.labels.names))
    for fold in progress(np.unique(folds[scored]), "Leaving donors out"):
        rng = np.random.default_rng([settings.seed, fold])
        held_out = scored & (folds == fold)
        other_donors = np.unique(study.donors.codes[labelled & (folds != fold)])
        reference_donors = rng.permutation(other_donors)[:n_reference_donors]
        reference = fit_reference(
            study, np.isin(study.donors.codes, reference_donors) & (folds != fold), classifier, rng
        )
        for regime in regimes:
            cells = held_out if regime == "natural" else _shifted(study, held_out, rng)
            run = partial(quantify, study, reference, cells=cells, hidden=cells, separate=False)
            result = run(methods, settings).result
            if result.adaptation.is_adapted.any() or result.populations:  # counting stands for not using cellprev
                counted = run(["cc"], settings._replace(adapt=False)).result
                counted = counted.with_novel_type() if NOT_IN_REFERENCE in result.types else counted
                result = replace(result, methods=result.methods | counted.methods)
            for table, values in _beside_truth(study, result, cells, level):
                tables.append(table.assign(regime=regime))
                n_missing = max(n_kept - values.shape[1], 0)
                draws.append(np.pad(values[:, :n_kept], [(0, 0), (0, n_missing)], constant_values=np.nan))
    return CrossValidation(
        result=ValidationResult(study.labels.names, pd.concat(tables, ignore_index=True), np.concatenate(draws)),
        n_folds=int(folds.max()) + 1,
        n_donors=len(np.unique(study.donors.codes[scored])),
        classifier_name=reference.classifier_name,
    )
