import numpy as np
import pandas as pd
import pytest
from helpers import OWN, black_box, noisy
from numpy.testing import assert_allclose
from scipy import stats

import cellprev as cpv

pytestmark = pytest.mark.filterwarnings("ignore:Many types changed", "ignore:Batch and group")

BASE = np.array([2, 1, 3, 3, 2, 2])


def study(folds, *, rates=None, n_labelled=4, scatter=0.15, seed=0, methods=("hierarchical", "cc"), **facts):
    """Estimate a sample for each row of `folds`, which multiply the base composition, after the labelled ones."""
    rng = np.random.default_rng(seed)
    folds = np.r_[np.ones((n_labelled, 6)), folds]
    compositions = BASE * folds * rng.lognormal(0, scatter, folds.shape)
    adata = black_box(noisy(6, 0.95) if rates is None else rates, compositions, n_labelled, n_cells=1500, seed=seed)
    reference, adata = cpv.tl.fit_reference(adata, **OWN), adata[adata.obs["cell_type"].isna()].copy()
    for name, values in facts.items():
        adata.obs[name] = np.repeat(values, 1500)
    cpv.tl.prevalence(adata, sample_key="sample", reference=reference, method=methods, n_draws=300)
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
    assert row["upper"] - row["lower"] == pytest.approx(np.ptp(expected.confidence_interval()), rel=0.02)


def test_repeats_of_a_donor_are_not_more_donors():
    donor = np.repeat(np.arange(4), 6)
    adata = study(np.random.default_rng(1).lognormal(0, 0.6, (4, 6))[donor], scatter=0.03, donor=donor, group=donor % 2)
    assert found(compared(adata))
    assert not found(compared(adata, donor_key="donor"))


def test_covariate_explains_a_difference_and_three_groups():
    group = np.repeat(["a", "b", "c"], 8)
    age = np.random.default_rng(0).normal(50, 8, 24) + 30 * (group == "b")
    folds = rising(group == "c", kind=2) * rising(np.ones(24), np.exp((age[:, None] - 50) / 25))
    adata = study(folds, group=group, age=age, site=["x", "y"] * 12)
    assert found(compared(adata)) == ["A", "C"]
    assert compared(adata, covariates=["age", "site"]).query("significant")["group"].to_dict() == {"C": "c"}


@pytest.fixture(scope="module")
def leaky():
    """Comparisons in 120 studies where only A rises, and a quarter of its cells are taken for B."""
    rates = noisy(6, 0.95)
    rates[0, :2] = 0.71, 0.25
    second = np.arange(20) >= 10
    tables = {"hierarchical": [], "rir": [], "cc": []}
    for seed in range(120):
        adata = study(
            rising(second, 4), rates=rates, n_labelled=6, scatter=0.2, seed=seed, methods=list(tables), group=second
        )
        for method, runs in tables.items():
            runs.append(compared(adata, method=method))
    return {method: pd.concat(runs) for method, runs in tables.items()}


@pytest.mark.slow
@pytest.mark.long
def test_correcting_removes_most_of_a_leak_that_counting_reports(leaky):
    ours, counting = (
        leaky[method].groupby("cell_type")[["significant", "effect"]].mean() for method in ("hierarchical", "cc")
    )
    assert ours.at["A", "significant"] == counting.at["A", "significant"] == 1
    assert counting.at["B", "significant"] > 0.95
    assert ours.at["B", "significant"] < 0.15
    assert ours.at["B", "effect"] < counting.at["B", "effect"] / 3


@pytest.mark.slow
@pytest.mark.parametrize("method", ["rir", "hierarchical"])
@pytest.mark.long
def test_leak_into_an_unchanged_type_is_not_reported(leaky, method):
    unchanged = leaky[method].loc["B"]
    assert unchanged["significant"].mean() <= 0.05
    assert abs(unchanged["effect"].mean()) < max(0.05, 3 * unchanged["effect"].sem())  # RIR is noisy
    risen = leaky[method].loc["A"]
    assert risen["effect"].mean() == pytest.approx(np.log(4), rel=0.05)
    assert ((risen["lower"] < np.log(4)) & (np.log(4) < risen["upper"])).mean() >= 0.9


def assert_calibrated_on_random_groups(adata, n_runs=400):
    """Split the samples at random, and hold the shares of discoveries and of small p-values to their stated 5%."""
    rng = np.random.default_rng(0)
    samples, names = pd.factorize(adata.obs["sample"])
    tables = []
    for _ in range(n_runs):
        adata.obs["group"] = rng.permutation(len(names))[samples] % 2
        tables.append(compared(adata))
    standard_error = np.sqrt(0.05 * 0.95 / n_runs)
    assert np.mean([bool(found(table)) for table in tables]) <= 0.05 + 2 * standard_error
    assert np.mean([table["p_value"] < 0.05 for table in tables]) == pytest.approx(0.05, abs=2 * standard_error)


@pytest.mark.long
def test_random_groups_seldom_differ():
    assert_calibrated_on_random_groups(study(np.ones((12, 6)), scatter=0.4))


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


@pytest.mark.long
def test_a_few_labelled_samples_do_not_decide_the_test():
    rates = [[0.96, 0.02, 0.02], [0.02, 0.55, 0.43], [0.02, 0.43, 0.55]]
    adata = black_box(rates, np.random.default_rng(0).dirichlet([3, 3, 3], 40), 6)
    cpv.tl.prevalence(adata, **OWN, n_draws=200)
    assert_calibrated_on_random_groups(adata)


def test_groups_of_unequal_depth_do_not_differ_in_an_absent_type():
    compositions = np.random.default_rng(0).dirichlet([9, 9, 9], 24)
    adata = black_box(noisy(4, 0.99), np.c_[compositions, np.arange(24) < 4], 4, n_cells=1500)
    adata.obs["group"] = adata.obs["sample"].cat.codes >= 14
    adata = adata[~adata.obs["group"] | (np.arange(adata.n_obs) % 10 == 0)].copy()
    cpv.tl.prevalence(adata, **OWN)
    assert not found(compared(adata, samples=[f"s{i}" for i in range(4, 24)]))
