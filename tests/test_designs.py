"""Designs as people write them, and what the table and the figures say. The labels are exact unless a test says not."""

import warnings

import matplotlib.text
import numpy as np
import pandas as pd
import pytest
from helpers import OWN, black_box, noisy
from matplotlib import pyplot as plt
from matplotlib.collections import LineCollection
from numpy.testing import assert_allclose
from studies import Study, as_cells, exact_tests

import cellprev as cpv
from cellprev._input import control


def labelled(logs, *, n_cells=2000, scatter=0.08, seed=0, **facts):
    """Return a labelled sample for each row of log abundances."""
    logs = np.asarray(logs, float)
    logs = logs + np.random.default_rng(seed).normal(0, scatter, logs.shape)
    adata = black_box(noisy(logs.shape[1], 0.95), np.exp(logs), len(logs), n_cells=n_cells, seed=seed)
    for name, values in facts.items():
        adata.obs[name] = np.repeat(values, n_cells)
    cpv.tl.prevalence(adata, **OWN, n_draws=50)
    return adata


def rise(sizes, n_types=6):
    return np.outer(sizes, np.eye(n_types)[0])


def compared(adata, **options):
    cpv.tl.compare(adata, **options)
    return cpv.get.comparison(adata).set_index("cell_type")


def found(table):
    return table.index[table["significant"]].tolist()


def texts(axes):
    figure = np.ravel(axes)[0].figure
    figure.canvas.draw()
    plt.close(figure)
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(matplotlib.text.Text))


@pytest.fixture(scope="module")
def trial():
    """A rises by 0.5 in both arms, by 1 more under the drug, and by 0.02 for each year."""
    drug, later = np.repeat([0, 1], 12), np.tile([0, 1], 12)
    age = np.repeat(np.random.default_rng(0).uniform(30, 70, 12).round(), 2)
    facts = {
        "arm": np.where(drug, "Drug", "placebo"),
        "the visit": np.where(later, "post", "pre"),
        "age": age,
        "donor": np.repeat(np.arange(12), 2),
        "site.name": np.tile(["x", "x", "y", "y"], 6),
    }
    return labelled(rise(0.5 * later + drug * later + 0.02 * (age - 50)), **facts)


def test_interaction_main_effect_and_trend_of_one_formula(trial):
    options = {"design": "~ arm * `the visit` + age + site.name", "donor_key": "donor"}
    for test, size in ("`the visit`:arm", 1), ("the visit", 1), ("arm", 0.5), ("age", 0.02):
        table = compared(trial, test=test, **options)
        assert found(table) == ["A"]
        assert table.at["A", "effect"] == pytest.approx(size, rel=0.2)
    assert table.at["A", "direction"] == "higher as age rises"
    row = compared(trial, test="arm:`the visit`", **options).loc["A"]
    assert row["direction"] == "higher change (post against pre) in Drug than in placebo"
    assert (row["n_donors"], row["baseline_n_donors"]) == (6, 6)
    shares = cpv.get.group_shares(trial).query("cell_type == 'A'").set_index("group")["share"]
    assert [row["share"], row["baseline_share"]] == shares[["Drug, post", "placebo, post"]].tolist()
    flipped = compared(trial, test="arm:`the visit`", baseline=["post"], **options)
    assert flipped.at["A", "effect"] == pytest.approx(-row["effect"])
    assert not found(compared(trial, design="~ arm * age + arm * `the visit`", test="arm:age", donor_key="donor"))


def test_a_donor_who_is_named_twice(trial):
    once = compared(trial, group_key="the visit", donor_key="donor")
    assert once.equals(compared(trial, design="~ donor + `the visit`", donor_key="donor"))
    assert once.equals(compared(trial, group_key="the visit", covariates="donor", donor_key="donor"))
    fixed = compared(trial, design="~ C(donor) + `the visit`", test="the visit")
    assert_allclose(fixed["effect"], once["effect"], atol=0.02)


def test_numbers_are_a_trend_unless_they_are_named_as_groups():
    dose = np.repeat([0, 2, 10], 4)
    adata = labelled(rise(0.1 * dose), dose=dose, day=1e9 + 86400 * dose, high=dose // 10 * 6)
    assert compared(adata, group_key="dose").at["A", "effect"] == pytest.approx(0.1, rel=0.15)
    assert 86400 * compared(adata, group_key="day").at["A", "effect"] == pytest.approx(0.1, rel=0.15)
    assert found(compared(adata, design="~ np.log(dose + 1)")) == ["A"]
    for options in {"design": "~ C(dose)"}, {"group_key": "dose", "baseline": 0}:
        assert compared(adata, **options).loc["A", "group"].tolist() == ["2", "10"]
    assert compared(adata, group_key="high").at["A", "direction"] == "higher in 6 than in 0"
    adata.obs["week"] = (adata.obs["sample"].cat.codes // 2).astype(str)
    with pytest.warns(cpv.CellprevWarning, match="numbers as text"):
        assert compared(adata, group_key="week", ratio=("A", "B"))["group"].tolist() == list("12345")


def test_several_groups_overall_and_in_pairs():
    stage = np.repeat(["early", "healthy", "late"], 4)
    adata = labelled(rise(np.repeat([-0.5, 0, 0.5], 4)), stage=stage)
    default = compared(adata, group_key="stage")
    every = compared(adata, group_key="stage", pairs="all")
    assert set(default["baseline"]) == {"healthy"}
    assert every.loc["A", ["group", "baseline"]].agg(" ".join, axis=1).tolist() == [
        "early healthy",
        "late healthy",
        "late early",
    ]
    assert_allclose(every.loc["A", "effect"], [-0.5, 0.5, 1], atol=0.2)
    one = compared(adata, group_key="stage", pairs=[("Early", "late")])
    assert one.equals(compared(adata, group_key="stage", pairs="early vs late"))
    assert one.at["A", "effect"] == pytest.approx(-every.loc["A", "effect"].iloc[2])
    assert_allclose(one["overall_p_value"], default["overall_p_value"].iloc[:6], rtol=1e-4)
    assert one.index[one["overall_q_value"] <= 0.05].tolist() == ["A"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["AML", "healthy"], "healthy"),
        (["post", "Pre"], "Pre"),
        (["IFN", "pre-eclampsia", "term CTRL"], "term CTRL"),
        (["COVID", "not healthy"], "COVID"),
        (["treated", "untreated"], "untreated"),
        (["week 12", "week_0"], "week_0"),
        (["D10", "D0"], "D0"),
        (["abnormal", "normal", "control"], "control"),
        (["Post-treatment", "Pre-treatment"], "Pre-treatment"),
        (["False", "True"], "False"),
    ],
)
def test_the_baseline_is_named_like_a_control(names, expected):
    assert names[control(names)] == expected


def test_with_two_types_each_is_set_against_the_other():
    adata = labelled(np.log([[0.8, 0.2]] * 4 + [[0.3, 0.7]] * 4), visit=np.repeat(["pre", "post"], 4))
    table = compared(adata, group_key="visit")
    assert found(table) == ["A", "B"]
    assert_allclose(table["effect"], np.log(4 * 7 / 3) * np.array([-1, 1]), atol=0.15)
    assert_allclose(table[["baseline_share", "share"]], [[0.8, 0.3], [0.2, 0.7]], atol=0.03)
    assert (table["share_lower"] < table["share"]).all()
    assert (table["share"] < table["share_upper"]).all()
    assert "the other type" in texts(cpv.pl.comparison(adata))


def test_when_most_types_change_it_says_so():
    ill = np.repeat([0, 1], 5)
    adata = labelled(np.outer(ill, [1, 1, 1, 1, 0, 0]), group=np.where(ill, "ill", "healthy"))
    with pytest.warns(cpv.CellprevWarning, match="Many types changed"):
        table = compared(adata, group_key="group")
    assert found(table) == ["E", "F"]
    assert (table["share_effect"].iloc[:4] > 0).all()
    assert "Many types changed" in table.at["E", "note"]
    assert "Many types changed" in texts(cpv.pl.comparison(adata))
    assert found(compared(adata, group_key="group", reference_type="F")) == list("ABCD")


def test_a_median_type_that_stands_alone_has_an_interval():
    ill = np.repeat([0, 1], 5)
    adata = labelled(np.outer(ill, [1, 0, -1]), group=ill)
    with pytest.warns(cpv.CellprevWarning, match="Many types changed"):
        table = compared(adata, group_key="group")
    assert found(table) == ["A", "C"]
    assert table.at["B", "lower"] < -1
    assert table.at["B", "upper"] > 1


def test_among_and_one_ratio():
    ill = np.repeat([0, 1], 5)
    adata = labelled(np.outer(ill, [2, 2, 0.8, 0, 0, 0]), n_cells=6000, group=ill)
    table = compared(adata, group_key="group", among=list("CDEF"))
    assert table.index.tolist() == list("CDEF")
    assert found(table) == ["C"]
    assert_allclose(table["baseline_share"], 0.25, atol=0.03)
    assert "C *" in texts(cpv.pl.prevalence(adata, groupby="group", among=list("CDEF")))
    assert "*" not in texts(cpv.pl.prevalence(adata, groupby="group"))

    ratio = compared(adata, group_key="group", ratio=("C", ["D", "E"]))
    assert ratio.index.tolist() == ["C to D + E"]
    assert ratio["effect"].item() == pytest.approx(0.8, abs=0.15)
    by_group = compared(adata, group_key="group", groups={"rest": ["D", "E"]}, ratio=("rest", "C"))
    assert by_group["effect"].item() == pytest.approx(-ratio["effect"].item(), abs=0.01)
    assert "log-ratio of rest to C" in cpv.report.methods_text(adata)


def test_types_and_samples_without_cells():
    logs = np.zeros((9, 5))
    logs[:8, 4] = logs[0, :2] = logs[:4, 3] = -99
    adata = labelled(logs, group=np.repeat(["a", "b", None], [4, 4, 1]))
    samples = [f"s{number}" for number in range(8)]
    table = compared(adata, group_key="group", samples=samples, reference_type="C")
    assert found(table) == ["D"]
    assert table.at["D", "baseline_share"] < 1e-6
    assert table.loc[["C", "E"], "direction"].tolist() == ["not tested"] * 2
    assert "E" in texts(cpv.pl.comparison(adata))
    with pytest.warns(cpv.CellprevWarning, match="'s0' have no cell of 'A', 'B'"):
        assert compared(adata, group_key="group", samples=samples, ratio=("A", "B"))["baseline_n_donors"].item() == 3


@pytest.mark.parametrize("cause", ["batches", "labelled", "flagged"])
def test_an_error_that_goes_with_the_groups_is_in_the_test(cause):
    """Nothing changes, but the classifier takes more A for B in the second group, as it does in some donors."""
    rng = np.random.default_rng(0)
    n_labelled = 26 if cause == "labelled" else 6
    adata = black_box(noisy(6, 0.8), rng.lognormal(0, 0.03, (46, 6)), n_labelled, n_cells=1500)
    cells = adata.obs
    cells["second"] = cells["sample"].cat.codes >= 26
    leak = np.r_[np.resize([0, 0.16, 0], n_labelled), np.zeros(26 - n_labelled), np.full(20, 0.16)]
    cells.loc[(cells["predicted"] == "A") & (rng.random(len(cells)) < leak[cells["sample"].cat.codes]), "predicted"] = (
        "B"
    )
    if cause == "flagged":
        cells["predicted"] = cells["predicted"].cat.add_categories("odd")
        cells.loc[cells["second"] & (rng.random(len(cells)) < 0.08), "predicted"] = "odd"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cpv.CellprevWarning)
        cpv.tl.prevalence(adata, **OWN, batch_key="second" if cause == "batches" else None, n_draws=300)
    with pytest.warns(cpv.CellprevWarning, match=cause):
        table = compared(adata, group_key="second", samples=[f"s{number}" for number in range(6, 46)])
    assert table.at["A", "effect"] < -0.05
    assert not found(table)
    assert cause in table.at["A", "note"]
    assert cause in texts(cpv.pl.comparison(adata))
    assert cause in texts(cpv.pl.prevalence(adata, groupby="second"))


def test_the_figure_by_group_joins_pairs_and_marks_discoveries(trial):
    table = compared(trial, group_key="the visit", donor_key="donor")
    axes = cpv.pl.prevalence(trial, groupby="the visit")
    assert [panel.get_title() for panel in axes] == ["A *", *"BCDEF"]
    assert [label.get_text() for label in axes[0].get_xticklabels()] == ["pre", "post"]
    pairs, *_ = axes[0].findobj(LineCollection)
    shares = cpv.get.composition(trial)["A"].to_numpy().reshape(12, 2)
    assert_allclose([path[:, 1] for path in pairs.get_segments()], shares)
    assert f"q = {table.at['A', 'q_value']:.1g}" in texts(axes)
    assert "Drug, post" in texts(cpv.pl.prevalence(trial, groupby=["arm", "the visit"], types="A"))
    assert "age" in texts(cpv.pl.prevalence(trial, groupby="age"))
    ax = cpv.pl.composition(trial, groupby="the visit")
    assert [label.get_text() for label in ax.get_yticklabels()][11:13] == ["s22", "s1"]
    assert "post" in texts(ax)

    changed = trial.copy()
    changed.obs["the visit"] = changed.obs["arm"]
    with pytest.warns(cpv.CellprevWarning, match="No discovery is marked"):
        assert "*" not in texts(cpv.pl.prevalence(changed, groupby="the visit"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name a column of groups"),
        ({"design": "~ arm + age"}, "must name one of the design's terms: 'arm', 'age'"),
        ({"design": "~ arm + age", "test": "arm:age"}, "must name one of"),
        ({"design": "A ~ arm"}, "nothing before"),
        ({"design": "~ arm + (1 | donor)"}, "repeated donors in `donor_key`"),
        ({"design": "~ arm + weight", "test": "arm"}, "'weight'.* is not a column"),
        ({"design": "~ arm + C(donor)", "test": "arm"}, "cannot be told apart.* `donor_key`"),
        ({"design": "~ arm + np.log(age - 50)", "test": "arm"}, "not a finite number in the samples"),
        ({"design": "~ nothing(age)"}, "cannot be read"),
        ({"design": "~ age", "baseline": 40}, "not among the groups"),
        ({"group_key": "arm", "pairs": "every"}, "takes 'all', or pairs"),
        ({"group_key": "arm", "pairs": [("Drug", "sham")]}, "not among the groups"),
        ({"group_key": "arm", "ratio": "A"}, "numerator and a denominator"),
        ({"group_key": "arm", "ratio": ("A", ["A", "B"])}, "must not share 'A'"),
        ({"group_key": "arm", "ratio": ("A", "B"), "among": ["A", "B"]}, "takes neither"),
        ({"group_key": "arm", "among": "A"}, "two or more types"),
    ],
)
def test_messages(trial, options, message):
    with pytest.raises(ValueError, match=message):
        cpv.tl.compare(trial, **options)


@pytest.mark.filterwarnings("ignore:The predictions equal")
def test_the_benchmark_runs_the_test_that_users_get():
    study = Study((5, 4), repeats="some", test="interaction", n_types=5)
    facts = study.facts()
    adata = as_cells(study.counts(facts, np.random.default_rng(0)), facts)
    cpv.tl.prevalence(adata, sample_key="sample", label_key="cell_type", prediction_key="guess", n_draws=20)
    (expected,) = exact_tests(study, 1, seed=0)
    pd.testing.assert_series_equal(
        compared(adata, **study.options)["p_value"],
        pd.Series(expected.p_values[0]),
        check_index=False,
        check_names=False,
    )
