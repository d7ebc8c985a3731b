import numpy as np
import pandas as pd
import pytest
from helpers import OWN, black_box, noisy
from numpy.testing import assert_allclose
from scipy import stats

import cellprev as cpv

BASE = np.array([2, 1, 3, 3, 2, 2])


def study(folds, *, rates=None, n_labelled=4, scatter=0.15, seed=0, **facts):
    """Estimate a sample for each row of `folds`, which multiply the base composition, after the labelled ones."""
    rng = np.random.default_rng(seed)
    folds = np.r_[np.ones((n_labelled, 6)), folds]
    compositions = BASE * folds * rng.lognormal(0, scatter, folds.shape)
    adata = black_box(noisy(6, 0.95) if rates is None else rates, compositions, n_labelled, n_cells=1500, seed=seed)
    reference, adata = cpv.tl.fit_reference(adata, **OWN), adata[adata.obs["cell_type"].isna()].copy()
    for name, values in facts.items():
        adata.obs[name] = np.repeat(values, 1500)
    cpv.tl.prevalence(adata, sample_key="sample", reference=reference, method=["hierarchical", "cc"], n_draws=300)
    return adata


def rising(marks, fold=3.0, kind=0):
    return np.where(np.outer(marks, np.arange(6) == kind), fold, 1)


def compared(adata, **options):
    cpv.tl.compare(adata, **{"group_key": "group"} | options)
    return cpv.get.comparison(adata).set_index("cell_type")


def found(table):
    return table.index[table["significant"]].tolist()


def test_one_type_rises_and_the_others_stay():
    second = np.arange(16) >= 8
    adata = study(rising(second), group=second)
    table = compared(adata)
    assert found(table) == ["A"]
    assert_allclose(table["effect"], np.log([3, 1, 1, 1, 1, 1]), atol=0.2)
    assert_allclose(compared(adata, baseline=True)["effect"], -table["effect"])
    against = compared(adata, reference_type="A")
    assert found(against) == list("BCDEF")
    assert against.loc["A", "effect"] == 0


@pytest.mark.parametrize("paired", [False, True])
def test_two_types_give_students_t_test(paired):
    rng = np.random.default_rng(0)
    compositions = np.c_[
        np.exp(np.tile(rng.normal(0, 0.7, 6), 2) + rng.normal(0, 0.15, 12) + np.repeat([0, 0.3], 6)), np.ones(12)
    ]
    adata = black_box(noisy(2), compositions, 12, n_cells=20_000)
    adata.obs["group"], adata.obs["donor"] = np.divmod(adata.obs["sample"].cat.codes, 6)
    cpv.tl.prevalence(adata, **OWN)
    ratios = np.log(cpv.get.composition(adata).eval("A / B").to_numpy())
    expected = (stats.ttest_rel if paired else stats.ttest_ind)(ratios[6:], ratios[:6])
    row = compared(adata, reference_type="B", donor_key="donor" if paired else None).loc["A"]
    assert row["effect"] == pytest.approx(ratios[6:].mean() - ratios[:6].mean(), abs=0.003)
    assert row["upper"] - row["lower"] == pytest.approx(np.ptp(expected.confidence_interval()), rel=0.15)


def test_repeats_of_a_donor_are_not_more_donors():
    donor = np.repeat(np.arange(4), 6)
    adata = study(np.random.default_rng(1).lognormal(0, 0.6, (4, 6))[donor], scatter=0.03, donor=donor, group=donor % 2)
    assert found(compared(adata))
    assert not found(compared(adata, donor_key="donor"))


def test_covariate_explains_a_difference_and_three_groups():
    group = np.repeat(["a", "b", "c"], 8)
    age = np.random.default_rng(0).normal(50, 8, 24) + 20 * (group == "b")
    folds = rising(group == "c", kind=2) * rising(np.ones(24), np.exp((age[:, None] - 50) / 25))
    adata = study(folds, group=group, age=age, site=["x", "y"] * 12)
    assert found(compared(adata)) == ["A", "C"]
    assert compared(adata, covariates=["age", "site"]).query("significant")["group"].to_dict() == {"C": "c"}


@pytest.mark.slow
def test_leak_into_an_unchanged_type_is_not_reported():
    rates, second = noisy(6, 0.95), np.arange(20) >= 10
    rates[0, :2] = 0.71, 0.25
    runs = [
        study(rising(second, 4), rates=rates, n_labelled=6, scatter=0.2, seed=seed, group=second) for seed in range(15)
    ]
    ours, counting = (
        pd.DataFrame([compared(a, method=m)["significant"] for a in runs]).mean() for m in ("hierarchical", "cc")
    )
    assert ours["A"] == counting["A"] == 1
    assert counting["B"] > 0.8
    assert ours["B"] <= 0.2


def test_random_groups_seldom_differ():
    adata, rng, hits = study(np.ones((12, 6)), scatter=0.4), np.random.default_rng(0), []
    for _ in range(150):
        adata.obs["group"] = np.repeat(rng.permutation(12) % 2, 1500)
        hits.append(bool(found(compared(adata))))
    assert np.mean(hits) <= 0.08


def test_messages():
    adata = study(
        np.ones((4, 6)),
        group=list("aabb"),
        twin=[0, 0, 1, 1],
        own=list("wxyz"),
        gappy=[1, 2, np.nan, 3],
        some=["a", "", "b", "b"],
    )
    cases = [
        ({"group_key": "truth"}, "varies within 's4'"),
        ({"covariates": "truth"}, "varies within 's4'"),
        ({"covariates": "twin"}, "cannot be told apart"),
        ({"covariates": "gappy"}, "missing in the samples 's6'"),
        ({"group_key": "own"}, "too few donors"),
        ({"baseline": "c"}, "not among the groups"),
    ]
    for options, message in cases:
        with pytest.raises(ValueError, match=message):
            compared(adata, **options)
    with pytest.warns(cpv.CellprevWarning, match="'s5' have no"):
        compared(adata, group_key="some")
    compared(adata)
    adata.obs["group"] = np.repeat(list("abab"), 1500)
    with pytest.raises(ValueError, match="stale"):
        cpv.get.comparison(adata)


def test_a_few_labelled_samples_do_not_decide_the_test():
    rates = [[0.96, 0.02, 0.02], [0.02, 0.55, 0.43], [0.02, 0.43, 0.55]]
    adata, rng, hits = (
        black_box(rates, np.random.default_rng(0).dirichlet([3, 3, 3], 40), 6),
        np.random.default_rng(0),
        [],
    )
    cpv.tl.prevalence(adata, **OWN, n_draws=200)
    for _ in range(100):
        adata.obs["group"] = np.repeat(rng.permutation(40) % 2, 600)
        hits.append(bool(found(compared(adata))))
    assert np.mean(hits) <= 0.08


def test_groups_of_unequal_depth_do_not_differ_in_an_absent_type():
    compositions = np.random.default_rng(0).dirichlet([9, 9, 9], 24)
    adata = black_box(noisy(4, 0.99), np.c_[compositions, np.arange(24) < 4], 4, n_cells=1500)
    adata.obs["group"] = adata.obs["sample"].cat.codes >= 14
    adata = adata[~adata.obs["group"] | (np.arange(adata.n_obs) % 10 == 0)].copy()
    cpv.tl.prevalence(adata, **OWN)
    assert not found(compared(adata, samples=[f"s{i}" for i in range(4, 24)]))
