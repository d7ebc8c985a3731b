"""Signs that the user's own embedding or probabilities were not made alike for the reference and the query."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtr

from .._input import Study
from .._messages import examples, warn
from .._spelling import option
from .flags import FLAGGED_DISPLACEMENT, LOST_BIAS, Flags
from .query import Query
from .scanning import Scanned

CENTRED_CHANCE = 1e-6  # of a mean so near zero, in cells that were embedded together with the reference's
MIN_CENTRED_CELLS = 20
MISPLACED_SCATTER = 2.0  # a typical cell's squared distance from its type, as a multiple of a labelled cell's
APART_REASON = "its embedding may have been fitted apart from the reference's"
SURER_RATIO = 1.5  # of the query's doubt to the labelled cells', type by type. Unseen donors differ by a tenth or so
SURER_SDS = 4
SURER_REASON = "the classifier is far surer of the labelled cells, so its errors here are probably understated"


def _with_doubt(flags: Flags, reason: str) -> Flags:
    return flags._replace(
        reasons=[*flags.reasons, reason],
        inflation=max(flags.inflation, FLAGGED_DISPLACEMENT**0.5),
        extra_bias=float(np.hypot(flags.extra_bias, LOST_BIAS)),
    )


def _is_centred(embedding: np.ndarray, n_reference: int) -> bool:
    """Tell whether the cells' mean is nearer zero than even a random part of a joint embedding would have it."""
    n_cells, n_columns = embedding.shape
    if n_cells < MIN_CENTRED_CELLS:
        return False
    sampling_var = embedding.var(0, dtype=float) / n_cells * n_reference / (n_reference + n_cells)
    statistic = (embedding.mean(0, dtype=float) ** 2 / (sampling_var + 1e-30)).sum()
    return bool(chdtr(n_columns, statistic) < CENTRED_CHANCE)


def check_embedding(
    study: Study, query: Query, scanned: Scanned, samples: list[np.ndarray], flags: list[Flags], *, separate: bool
) -> None:
    """Flag, in place, the samples whose embedding is their own. Refuse them if it also puts their cells elsewhere.

    Principal components are centred on the cells that they were fitted to. Other embeddings show only by misplacing
    a whole batch, which the flags of its samples then share. Where the reference is not `separate`, a batch whose types
    have merely moved is more likely an odd one.
    """
    scan, reference = scanned.scan, query.reference
    assert scan is not None
    assert reference.classifier is not None
    assert reference.misfit_baseline is not None
    if reference.classifier.was_trained_on(scan.cells.hashes):
        return
    embedding = np.asarray(study.cells)
    codes = np.array([study.samples.codes[scanned.rows[places[0]]] for places in samples])
    batches = scanned.adaptation.batch_numbers()[[places[0] for places in samples]]
    wholes = [np.flatnonzero(batches == batch) for batch in np.unique(batches)]
    if len(wholes) > 1:
        wholes.insert(0, np.arange(len(samples)))
    sample_rows = study.samples.groups()
    is_flagged = np.zeros(len(samples), bool)
    for number, members in enumerate([*wholes, *np.arange(len(samples))[:, None]]):
        rows = np.concatenate([sample_rows[code] for code in codes[members]])
        is_centred = _is_centred(embedding[rows], int(reference.sizes.sum()))
        if not is_centred and (number >= len(wholes) or len(members) == 1):
            continue
        residuals = [scan.residuals(codes[member], samples[member]) for member in members]
        displacement = reference.misfit_baseline.pooled_displacement(residuals)
        scatter = np.median(np.concatenate([(sample.values**2).mean(1) for sample in residuals]))
        has_moved = displacement > reference.misfit_baseline.displacement_limit
        is_misplaced = scatter > MISPLACED_SCATTER or (has_moved and (separate or is_centred))
        if is_centred and is_misplaced:
            names = study.samples.names[codes[members]]
            raise ValueError(
                f"{option('use_rep', study.keys.use_rep)} was fitted to {examples(names)} "
                "apart from the reference, so its axes mean other things. Fit one embedding to the cells of both, or "
                f"leave out {option('use_rep')} to use their expression."
            )
        is_flagged[members] |= is_centred or is_misplaced
    for member in np.flatnonzero(is_flagged):
        flags[member] = _with_doubt(flags[member], APART_REASON)


def check_sureness(query: Query) -> Query:
    """Flag the biopsies if the probabilities of their cells leave much more doubt than the labelled cells' do."""
    held_out = query.reference.held_out_probabilities
    n_types = held_out.shape[1]
    likeliest = held_out.argmax(1)
    usual = np.bincount(likeliest, 1 - held_out.max(1), n_types) / np.bincount(likeliest, minlength=n_types).clip(1)
    is_known = np.bincount(likeliest, minlength=n_types) > 0
    observed = expected = n_cells = 0.0
    for biopsy in query.biopsies:
        probabilities = query.uncalibrated(biopsy)
        probabilities = probabilities[is_known[probabilities.argmax(1)]]
        observed += (1 - probabilities.max(1)).sum(dtype=float)
        expected += usual[probabilities.argmax(1)].sum()
        n_cells += len(probabilities)
    # A sum of doubts varies no more than a count of errors does.
    noise = np.sqrt((expected + 1) * (1 + n_cells / len(held_out)))
    if observed < max(SURER_RATIO * expected, expected + SURER_SDS * noise):
        return query
    warn(
        f"The probabilities are far surer on the labelled cells than on the rest, which have "
        f"{observed / n_cells:.1%} of doubt against {expected / n_cells:.1%}. The classifier probably saw the labelled "
        "cells in training, so its errors are understated. Label cells that it never saw, or leave out "
        f"{option('probability_key')}."
    )
    biopsies = [biopsy._replace(flags=_with_doubt(biopsy.flags, SURER_REASON)) for biopsy in query.biopsies]
    return replace(query, biopsies=biopsies)
