"""Large jobs keep little in memory, and those that cannot fit are refused at once."""

import tracemalloc

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import KEYS, OWN, black_box, noisy

import cellprev as cpv
from cellprev._quantify import count_methods, draws_to_keep


def unreadable(n_samples, n_types):
    """Return labelled cells without expression, on which any long work would fail in another way."""
    rows = np.arange(3 * max(n_samples, n_types))
    labels = pd.Categorical.from_codes(np.where(rows, rows % n_types, -1), [f"type {i}" for i in range(n_types)])
    return ad.AnnData(obs=pd.DataFrame({"sample": rows % n_samples, "cell_type": labels}, rows.astype(str)))


@pytest.mark.parametrize(
    ("n_samples", "n_types", "options", "message"),
    [
        (5000, 500, {}, "2,500,000 estimates, and the limit is 2,000,000"),
        (1000, 100, {"n_draws": 10_000}, "between 20 and 2,500"),
        (4, 400, {"method": "bayes"}, "up to 100,000 entries"),
    ],
)
def test_a_job_past_the_limits_is_refused_before_any_work(n_samples, n_types, options, message):
    with pytest.raises(ValueError, match=message):
        cpv.tl.prevalence(unreadable(n_samples, n_types), **KEYS, **options)


@pytest.mark.parametrize("label_key", ["cell_type", None])
@pytest.mark.parametrize(
    ("n_samples", "n_types", "message"), [(4, 501, "up to 500 types, not 501"), (400, 400, "up to 312 samples")]
)
def test_checks_past_the_limits_are_refused_before_any_work(n_samples, n_types, message, label_key):
    with pytest.raises(ValueError, match=message):
        cpv.tl.prevalence(
            unreadable(n_samples, n_types), sample_key="sample", label_key=label_key, checked_key="cell_type"
        )


@pytest.mark.parametrize("n_samples", [4500, 6000, 8000, 10_000, 20_000])
@pytest.mark.parametrize("level", [0.9, 0.95])
def test_the_few_draws_of_a_crowded_cohort_give_intervals_of_the_stated_level(n_samples, level):
    n_draws = draws_to_keep(None, n_samples, 100)
    assert 79 <= n_draws < 250
    ranks = np.arange(n_draws)[:, None]
    lower, upper = cpv.core.interval(ranks, level=level)
    assert (upper - lower).item() / (n_draws + 1) == pytest.approx(level)  # the chance that one more draw lies between


def test_the_default_method_holds_its_draws_once():
    adata = black_box(noisy(10, 0.9), np.ones((420, 10)), 20, n_cells=30)
    reference = cpv.tl.fit_reference(adata[:600].copy(), **OWN)
    query = adata[600:].copy()
    options = {"sample_key": "sample", "reference": reference, "n_draws": 1000}
    cpv.tl.prevalence(query[:60].copy(), **options)
    tracemalloc.start()
    try:
        cpv.tl.prevalence(query, **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * 2 * cpv.get.draws(query).values.nbytes


def test_bayes_keeps_the_biopsies_in_order_when_it_takes_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(count_methods, "ESTIMATES_AT_ONCE", 4)
    shares = np.linspace(0.1, 0.9, 5)
    adata = black_box(noisy(2, 0.95), [[1, 1], [1, 1], *np.c_[shares, 1 - shares]], 2)
    cpv.tl.prevalence(adata, **OWN, method="bayes")
    assert cpv.get.composition(adata)["A"].to_numpy()[2:] == pytest.approx(shares, abs=0.07)
