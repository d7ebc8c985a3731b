"""Time the paper's model beside QuaPy's. The rate is the worst type's effective draws a second, without imports."""

import time

import cohorts
import numpy as np
import simulated
from timing import isolated

import cellprev as cpv

N_BIOPSIES = 40
N_REAL_BIOPSIES = 5
N_QUAPY_BIOPSIES = 4  # it compiles again for each, so a few give its rate


def _clocks():
    return np.array([time.perf_counter(), time.process_time()])


def _own_rates(confusion, counts):
    import arviz_stats.base  # noqa: F401

    start = _clocks()
    posterior = cpv.core.posterior(confusion, counts)
    spent = _clocks() - start
    return posterior.ess.min(1).sum() / spent, spent[0], posterior.r_hat.max()


def _quapy_rates(confusion, counts):
    import quapy.method._bayesian  # noqa: F401
    import rivals
    from arviz_stats.base import array_stats

    start = _clocks()
    draws = [rivals.quapy_draws(confusion, row) for row in counts]
    spent = _clocks() - start
    return sum(array_stats.ess(chain[None], chain_axis=0, draw_axis=1).min() for chain in draws) / spent


def _simulated_cases():
    for title, n_types, n_labelled, spread in (
        ("7 types", 7, 5000, 2),
        ("7 types, unlike the reference", 7, 500, 0.3),
        ("30 types", 30, 5000, 2),
    ):
        yield (
            f"Simulated, {title}",
            *simulated.black_box(n_types, N_BIOPSIES, n_labelled, np.random.default_rng(0), spread),
        )
    for seed in range(4):
        confusion, counts = simulated.flat_black_box(30, N_BIOPSIES, np.random.default_rng(seed))
        yield f"Simulated, 30 types in flat shares, the rarest with {confusion.sum(1).min()} cells", confusion, counts


def _real_cases(folder):
    """Hold a quarter of each cohort's donors out as the biopsies."""
    for name, adata, keys in cohorts.label_sets(folder):
        is_query = adata.obs["donor"].cat.codes % 4 == 0
        reference = cpv.tl.fit_reference(adata[~is_query].copy(), **keys)
        query = adata[is_query].copy()
        cpv.tl.classify(query, reference)
        predicted = cpv.get.probabilities(query, key="predicted_type").to_numpy().argmax(1)
        biopsies = list(query.obs.groupby("sample", observed=True).indices.values())[:N_REAL_BIOPSIES]
        counts = np.array([np.bincount(predicted[rows], minlength=len(reference.types)) for rows in biopsies])
        yield f"{name}, {len(reference.types)} types, {len(counts)} biopsies", reference.confusion, counts


def sampler(folder, _scratch):
    isolated(_own_rates, [[8, 2], [2, 8]], [[5, 5]])  # compiles, once for an installation
    for title, confusion, counts in [*_simulated_cases(), *(_real_cases(folder) if folder else ())]:
        ours, seconds, r_hat = isolated(_own_rates, confusion, counts)
        theirs = isolated(_quapy_rates, confusion, counts[:N_QUAPY_BIOPSIES])
        by_clock, by_processor = ours / theirs
        yield (
            f"{title}: {ours[0]:,.0f} effective draws a second ({seconds:.1f} s, R-hat {r_hat:.3f}); QuaPy "
            f"{theirs[0]:.0f}: {by_clock:.0f} times, or {by_processor:.0f} by processor time"
        )
