"""The table of methods. Each turns a `Query` into a `Fit` of its unlabelled cells."""

import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import core
from .._parallel import thread_map
from ..core import (
    ESTIMATORS,
    composition,
    imagined_cells,
    membership,
    merged,
    population_draws,
    rates,
    resample,
    solve_replicates,
)
from ._biopsies import Biopsy, Query
from ._merging import Merge, Merger

MOST_RESAMPLES, RESAMPLE_BATCH = 400, 25


class Settings(NamedTuple):
    """The options that the methods read."""

    n_draws: int
    seed: int
    merger: Merger
    calibrate: bool
    prior: dict[str, Any]  # as `core.posterior` takes it

    def rng(self, *names: str) -> np.random.Generator:
        """Return a generator of its own for a purpose and a sample, so that neither depends on the others."""
        return np.random.default_rng([self.seed, *(zlib.crc32(name.encode()) for name in names)])


class Fit(NamedTuple):
    """One method's results. Each scope has estimates `(n_biopsies, n_groups)` and draws, with a middle axis."""

    merge: Merge
    estimates: dict[str, np.ndarray]
    draws: dict[str, np.ndarray]
    diagnostics: dict[str, np.ndarray]
    probabilities: list[np.ndarray] | None = None  # per biopsy, if the method has its own for each cell


def _same(values: np.ndarray) -> dict[str, np.ndarray]:
    return {"population": values, "cells": values}


def _bootstrapped(draws: np.ndarray, query: Query, settings: Settings) -> dict[str, np.ndarray]:
    """Mix a few imagined cells into a bootstrap, which would otherwise be sure that an unseen type is absent."""
    rng, n_types, sizes = settings.rng("imagined"), draws.shape[2], [len(b.places) for b in query.biopsies]
    share = rng.beta(n_types * imagined_cells(n_types), np.reshape(sizes, (-1, 1, 1)), (*draws.shape[:2], 1))
    return _same((1 - share) * draws + share * population_draws(np.zeros(draws.shape), rng))


def _each(query: Query, title: str, function: Callable[[Biopsy], tuple[Any, ...]]) -> list[list[Any]]:
    """Run `function` on each biopsy, and return one list for each of its results."""
    return [list(column) for column in zip(*thread_map(function, query.biopsies, title), strict=True)]


def _hierarchical(query: Query, settings: Settings) -> Fit:
    variation, n_types = query.reference.variation, len(query.reference.types)
    shared = settings.rng("reference").standard_normal((settings.n_draws, 1 + n_types))

    def one(biopsy: Biopsy) -> tuple[np.ndarray, ...]:
        rng, verdict, n_cells = settings.rng("hierarchical", biopsy.name), biopsy.verdict, len(biopsy.places)
        # The labelled cells take part as certainties, since they tell what the sample's composition is like.
        certain = np.repeat(np.eye(n_types, dtype=np.float32), biopsy.known, axis=0)
        found = composition(
            np.concatenate([query.calibrated(biopsy), certain]),
            variation,
            shared,
            rng,
            inflation=verdict.inflation,
            extra_bias=verdict.extra_bias,
            strange=np.pad(verdict.strange, (0, len(certain))),
        )
        cells, expected = found.draws - biopsy.known, rates((found.expected - biopsy.known).clip(0))
        return expected, cells / n_cells, population_draws(cells, rng), found.probabilities[:n_cells]

    expected, cells, population, probabilities = _each(query, "Estimating", one)
    draws = {"population": np.stack(population), "cells": np.stack(cells)}
    independent = {"ess": np.full(len(cells), float(settings.n_draws))}
    return Fit(Merge.none(query.reference.types), _same(np.stack(expected)), draws, independent, probabilities)


def _from_chains(posteriors: list[core.Posterior], types: np.ndarray, n_draws: int) -> Fit:
    def joined(field: str) -> np.ndarray:
        return np.concatenate([getattr(posterior, field) for posterior in posteriors])

    chains = {"population": joined("draws"), "cells": joined("cell_draws")}
    flat = {scope: draws.reshape(len(draws), -1, len(types)) for scope, draws in chains.items()}
    kept = {
        s: d[:, np.linspace(0, d.shape[1] - 1, min(n_draws, flat["cells"].shape[1]), dtype=int)]
        for s, d in flat.items()
    }
    diagnostics = {"r_hat": joined("r_hat").max(1), "ess": joined("ess").min(1), "divergences": joined("divergences")}
    diagnostics["r_hat"] = np.nan_to_num(diagnostics["r_hat"], nan=np.inf)  # a stuck chain has none
    return Fit(Merge.none(types), {scope: draws.mean(1) for scope, draws in flat.items()}, kept, diagnostics)


def _bayes(query: Query, settings: Settings) -> Fit:
    posterior = core.posterior(query.confusion, query.counts(), **settings.prior, rng=settings.rng("bayes"))
    return _from_chains([posterior], query.reference.types, settings.n_draws)


def _scaled(query: Query, settings: Settings) -> tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]:
    """Return what `calibrate` does to probabilities, and the composition that they then assume."""
    reference = query.reference
    if not settings.calibrate:
        return np.asarray, reference.prior
    scaling = core.temperature_scaling(reference.held_out_probabilities, reference.held_out_labels)
    return scaling, scaling(reference.held_out_probabilities).mean(0, dtype=float)


def _gibbs(query: Query, settings: Settings) -> Fit:
    (scale, prior), alpha = _scaled(query, settings), settings.prior["alpha"]

    def one(biopsy: Biopsy) -> tuple[core.Posterior]:
        return (core.gibbs(scale(query.plain(biopsy)), prior, alpha=alpha, rng=settings.rng("gibbs", biopsy.name)),)

    return _from_chains(_each(query, "Sampling", one)[0], query.reference.types, settings.n_draws)


def _batches(settings: Settings) -> list[int]:
    total = min(settings.n_draws, MOST_RESAMPLES)
    return [min(RESAMPLE_BATCH, total - start) for start in range(0, total, RESAMPLE_BATCH)]


def _cell_weights(n_cells: int, settings: Settings, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield batches of resamples of some cells, as the number of times that each cell is drawn."""
    for size in _batches(settings):
        yield np.stack([np.bincount(drawn, minlength=n_cells) for drawn in rng.integers(n_cells, size=(size, n_cells))])


def _mean_probabilities(
    probabilities: np.ndarray, settings: Settings, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean, and its resamples."""
    draws = [
        weights.astype(probabilities.dtype) @ probabilities
        for weights in _cell_weights(len(probabilities), settings, rng)
    ]
    return rates(probabilities.sum(0, dtype=float)), rates(np.concatenate(draws, dtype=float))


def _pcc(query: Query, settings: Settings) -> Fit:
    scale = _scaled(query, settings)[0]
    means, draws = _each(
        query, "Resampling", lambda b: _mean_probabilities(scale(query.plain(b)), settings, settings.rng("pcc", b.name))
    )
    return Fit(
        Merge.none(query.reference.types), _same(np.stack(means)), _bootstrapped(np.stack(draws), query, settings), {}
    )


def _em(query: Query, settings: Settings) -> Fit:
    scale, prior = _scaled(query, settings)

    def one(biopsy: Biopsy) -> tuple[np.ndarray, np.ndarray]:
        run = partial(core.em, scale(query.plain(biopsy)), prior, alpha=settings.prior["alpha"])
        best, resamples = run(), _cell_weights(len(biopsy.places), settings, settings.rng("em", biopsy.name))
        start = 0.99 * best + 0.01 / len(best)
        return best, np.concatenate([run(weights=w, start=start, tolerance=1e-5, max_iter=300) for w in resamples])

    best, draws = _each(query, "Resampling", one)
    return Fit(
        Merge.none(query.reference.types), _same(np.stack(best)), _bootstrapped(np.stack(draws), query, settings), {}
    )


def _solved(method: str, merge: Merge, matrix: np.ndarray, seen: np.ndarray, draws: dict[str, np.ndarray]) -> Fit:
    result = core.estimate(matrix, seen, method=method)
    dropped = np.isnan(draws["cells"][..., 0]).mean(1)
    diagnostics = {"feasible": result.feasible, "condition": np.full(len(seen), result.condition), "singular": dropped}
    return Fit(merge, _same(result.prevalence), draws, diagnostics)


def _rir_soft(query: Query, settings: Settings) -> Fit:
    reference, soft = query.reference, _pcc(query, settings)
    labels, rng = reference.held_out_labels, settings.rng("rir_soft")
    held, n_types = _scaled(query, settings)[0](reference.held_out_probabilities), len(reference.types)
    rows = np.zeros((1 + sum(_batches(settings)), n_types, n_types), np.float32)
    for label in np.unique(labels):
        rows[:, label] = np.vstack(_mean_probabilities(held[labels == label], settings, rng))
    rows *= reference.confusion.sum(1)[:, None]
    merge = settings.merger.plan("rir_soft", rows[0].astype(float), reference.types, reference.sizes, square=True)
    member, matrices = membership(merge.groups), merged(rows, merge.groups, square=True)
    draws = solve_replicates(matrices[1:], (soft.draws["cells"] @ member).swapaxes(0, 1), "rir")
    return _solved("rir", merge, matrices[0], soft.estimates["cells"] @ member, _same(draws))


def _on_counts(method: str, query: Query, settings: Settings) -> Fit:
    reference, confusion, counts = query.reference, query.confusion, query.counts()
    merge = Merge.none(reference.types)
    if method == "cc":
        # An output stands for its namesake or else, as when clusters are named by hand, for its commonest type.
        support = np.where(query.named.any(0), query.named, confusion + rates(reference.sizes)[:, None] / 2)
        confusion, counts = np.eye(len(confusion)), counts @ np.eye(len(confusion))[support.argmax(0)]
    elif ESTIMATORS[method].inverts:
        merge = settings.merger.plan(method, confusion, reference.types, reference.sizes, square=query.square)
        confusion = merged(confusion, merge.groups, square=query.square)
        counts = counts @ membership(merge.groups) if query.square else counts
    solver = "bbs" if method == "acc" and len(reference.types) == 2 else method  # also once merged into one
    sizes = _batches(settings)

    def batch(job: tuple[int, np.random.Generator]) -> np.ndarray:
        return solve_replicates(resample(confusion, *job), resample(counts, *job), solver)

    jobs = list(zip(sizes, settings.rng(method).spawn(len(sizes)), strict=True))
    draws = np.concatenate(list(thread_map(batch, jobs, "Resampling")), 1)
    return _solved(solver, merge, confusion, counts, _bootstrapped(draws, query, settings))


METHODS: dict[str, Callable[[Query, Settings], Fit]] = {
    "hierarchical": _hierarchical,
    "bayes": _bayes,
    **{name: partial(_on_counts, name) for name in ESTIMATORS},
    "pcc": _pcc,
    "rir_soft": _rir_soft,
    "em": _em,
    "gibbs": _gibbs,
}
