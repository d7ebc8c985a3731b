"""Run the methods on a query, add the labelled cells, and lay the result out for `uns`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._checks import choice
from .._input import Study, obs
from ..core import membership, population_draws, project_to_simplex, rates, recalibrate
from ._biopsies import Query, read_query
from ._merging import Merge
from ._methods import METHODS, Fit, Settings
from ._reference import Reference

MOST_DRAWS, FEWEST_DRAWS, STORED_NUMBERS = 1000, 250, 4_000_000


def method_names(method: str | Sequence[str]) -> list[str]:
    """Interpret the `method` option."""
    names = list(dict.fromkeys([method] if isinstance(method, str) else method))
    for name in names or [None]:  # type: ignore[list-item]
        choice("method", name, METHODS)
    return names


def draws_to_keep(n_draws: int | None, n_samples: int, n_types: int) -> int:
    """Interpret the `n_draws` option. By default, large cohorts keep fewer."""
    if n_draws is None:
        return int(np.clip(STORED_NUMBERS // (n_samples * n_types), FEWEST_DRAWS, MOST_DRAWS))
    if not 20 <= n_draws <= 100_000:
        raise ValueError(f"`n_draws` must lie between 20 and 100,000, got {n_draws!r}.")
    return int(n_draws)


def _with_known(fit: Fit, known: np.ndarray, unknown: np.ndarray, settings: Settings) -> dict[str, Any]:
    """Extend a fit of the unlabelled cells to all cells of all samples."""
    known, todo = known @ membership(fit.merge.groups), unknown > 0
    total, rng = known.sum(1) + unknown, settings.rng("known")
    estimates, draws = {}, {}
    for scope in "population", "cells":
        estimates[scope] = known / total[:, None]
        estimates[scope][todo] += fit.estimates[scope] * (unknown / total)[todo, None]
        n_draws = fit.draws[scope].shape[1]
        draws[scope] = np.zeros((len(known), n_draws, known.shape[1]), np.float32)
        draws[scope][todo] = fit.draws[scope]
        for sample in np.flatnonzero(known.any(1)):
            share, own = unknown[sample] / total[sample], rates(known[sample])
            if scope == "population":
                own = population_draws(np.tile(known[sample], (n_draws, 1)), rng)
                share = share and rng.beta(unknown[sample], known[sample].sum(), (n_draws, 1))
            draws[scope][sample] = share * draws[scope][sample] + (1 - share) * own
    diagnostics = {name: np.full(len(known), np.nan) for name in fit.diagnostics}
    for name, values in fit.diagnostics.items():
        diagnostics[name][todo] = values
    return {"merge": fit.merge._asdict(), "estimates": estimates, "draws": draws, "diagnostics": diagnostics}


def _cell_probabilities(query: Query, fit: Fit, out: np.ndarray) -> None:
    """Write each unlabelled cell's probabilities, moved to its sample's estimated composition."""
    reference, groups = query.reference, fit.merge.groups
    within = reference.sizes / np.bincount(groups, reference.sizes)[groups]
    for number, biopsy in enumerate(query.biopsies):
        if fit.probabilities is not None:
            out[biopsy.rows] = fit.probabilities[number]
            continue
        prevalence = project_to_simplex(fit.estimates["population"][number])[groups] * within
        out[biopsy.rows] = recalibrate(query.plain(biopsy) + 1e-12, reference=reference.prior, prevalence=prevalence)


def estimate(
    study: Study,
    reference: Reference,
    methods: list[str],
    settings: Settings,
    *,
    cells: np.ndarray,
    hidden: np.ndarray,
    separate: bool,
) -> tuple[dict[str, Any], np.ndarray]:
    """Estimate the samples of the marked `cells`, ignoring the labels of `hidden` ones.

    Returns
    -------
    The result as it is stored, and the probabilities of every cell of the study under the first method.
    """
    labelled, n_types = cells & ~hidden & (study.labels.codes >= 0), len(reference.types)
    own = study.labels.take(labelled)
    codes = obs.located(own.names, reference.types, "label_key")[own.codes]
    known = obs.tally(study.samples.codes[labelled], codes, (len(study.samples.names), n_types))
    unknown = np.bincount(study.samples.codes[cells & ~labelled], minlength=len(known))
    probabilities = np.zeros((len(cells), n_types), np.float32)
    probabilities[labelled, codes] = 1

    reasons, unknown_fraction = np.full(len(known), "", object), np.zeros(len(known))
    if unknown.any():
        query = read_query(study, reference, cells & ~labelled, known, separate=separate)
        reasons[unknown > 0] = ["; ".join(biopsy.verdict.reasons) for biopsy in query.biopsies]
        unknown_fraction[unknown > 0] = [biopsy.verdict.unknown_fraction for biopsy in query.biopsies]
    here, stored = known.any(1) | (unknown > 0), {}
    for order, name in enumerate(methods):
        if unknown.any():
            fit = METHODS[name](query, settings)
            if not order:
                _cell_probabilities(query, fit, probabilities)
        else:
            scopes, nothing = ("population", "cells"), np.zeros((0, settings.n_draws, n_types))
            fit = Fit(
                Merge.none(reference.types), dict.fromkeys(scopes, nothing[:, 0]), dict.fromkeys(scopes, nothing), {}
            )
        stored[name] = {"order": order, **_with_known(fit, known[here], unknown[here], settings)}
    n_cells = (known.sum(1) + unknown)[here]
    result = {
        "types": reference.types,
        "samples": study.samples.names[here],
        "n_cells": n_cells,
        "n_labelled": known.sum(1)[here],
        "reasons": reasons[here].astype(str),
        "unknown_fraction": (unknown_fraction * unknown)[here] / n_cells,
        "confusion": {"counts": reference.confusion.copy(), "outputs": reference.outputs},
        "reference": {"n_donors": len(reference.donors), "n_cells": int(reference.sizes.sum())},
        "methods": stored,
    }
    return result, probabilities
