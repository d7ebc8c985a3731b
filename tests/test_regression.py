"""The maths of the comparison against closed forms and brute force, and a quick part of the benchmark's grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from studies import Study, exact_tests

from cellprev import core
from cellprev.core._gls import Fit, Scatter
from cellprev.core._moderation import moderated
from cellprev.core._rarefied import harmonic, thinned_mean


def two_groups(n_first, n_second, donors=None):
    second = np.repeat([0, 1], [n_first, n_second])
    return core.Replicates(
        np.c_[np.ones(len(second)), second], np.arange(len(second)) if donors is None else donors, second
    )


@pytest.mark.parametrize("kept", [1, 0.3, 0.01])
@pytest.mark.parametrize("mean", [0.05, 1, 4, 20])
def test_the_mean_of_a_thinned_count_does_not_depend_on_its_depth(mean, kept):
    counts = np.arange(5000.0)
    level = stats.poisson.pmf(counts, mean / kept) @ harmonic(counts, np.full(len(counts), kept))
    assert level == pytest.approx(np.euler_gamma + np.log(mean) + special.exp1(mean), abs=2e-3)
    assert thinned_mean(level) == pytest.approx(mean, rel=0.01)


def test_the_two_variances_are_welchs_and_students():
    values = np.random.default_rng(0).normal(size=(5, 11)) * np.repeat([1, 3], [8, 3])
    fit = Fit(values, two_groups(8, 3), np.ones(values.shape), np.zeros(values.shape))
    effects = (fit.weights(np.array([0, 1.0])) * values).sum(1)
    own, pooled = fit.scatter(np.array([0, 1.0]))
    for scatter, equal_var in (own, False), (pooled, True):
        expected = stats.ttest_ind(values[:, 8:], values[:, :8], axis=1, equal_var=equal_var)
        assert_allclose(effects / np.sqrt(scatter.variance), expected.statistic)
    assert_allclose(pooled.df, 9)
    assert_allclose(own.df, (1 / 8 + 1 / 3) ** 2 / (1 / 8**2 / 7 + 1 / 3**2 / 2))


def test_repeated_donors_against_dense_matrices_and_simulation():
    rng = np.random.default_rng(0)
    donors = np.array([0, 1, 2, 3, 4, 4, 0, 1, 5, 6, 6])
    groups = two_groups(6, 5, donors)
    replicates = core.Replicates(np.c_[groups.matrix, rng.normal(size=11)], donors, groups.strata)
    own, shared = rng.uniform(0.3, 2, 11), rng.uniform(0.5, 2, 7)[donors]
    covariance = np.diag(own) + shared * (donors[:, None] == donors)
    values = rng.multivariate_normal(np.zeros(11), covariance, 20_000)
    fit = Fit(values, replicates, np.tile(own, (len(values), 1)), np.tile(shared, (len(values), 1)))

    contrast = np.array([0, 1.0, 0])
    weighted = np.linalg.solve(covariance, replicates.matrix).T
    inverse = np.linalg.inv(weighted @ replicates.matrix)
    assert_allclose(fit.weights(contrast)[0], contrast @ inverse @ weighted, atol=1e-10)
    for scatter in fit.scatter(contrast):
        assert scatter.variance.mean() == pytest.approx(inverse[1, 1], rel=0.02)
        assert 2 * scatter.variance.mean() ** 2 / scatter.variance.var() == pytest.approx(scatter.df[0], rel=0.06)


@pytest.mark.parametrize("df", [2, 5, 30])
def test_with_no_further_type_moderation_leaves_students_test(df):
    variance, found_df = moderated(Scatter(np.array([0.7]), np.array([df])), np.array([1e-6]), np.zeros(1))
    for tail in 0.025, 0.005:
        point = np.sqrt(variance[0]) * stats.t.isf(tail, found_df[0])
        assert point == pytest.approx(np.sqrt(0.7) * stats.t.isf(tail, df), rel=0.03)


def test_moderation_does_not_go_under_the_noise_of_counting():
    variance, _ = moderated(Scatter(np.full(6, 1e-4), np.full(6, 4.0)), np.full(6, 0.1), np.zeros(6))
    assert (variance >= 0.1).all()


@pytest.mark.parametrize("seed", range(20))
def test_order_of_samples_and_types_and_the_sign_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    n_first, n_second, n_types = rng.integers(2, 8, 3)
    replicates = two_groups(
        n_first, n_second, np.r_[np.arange(n_first), np.arange(n_second) + rng.integers(n_first + 1)]
    )
    counts = (
        rng.poisson(rng.lognormal(2, 1.5, (n_first + n_second, n_types))) + np.eye(n_first + n_second, n_types) + 0.1
    )
    found = core.log_ratio_effects(counts, replicates, np.array([[0, 1.0]])).effects
    rows, columns = rng.permutation(len(counts)), rng.permutation(n_types)
    shuffled = core.Replicates(replicates.matrix[rows], replicates.donors[rows], replicates.strata[rows])
    again = core.log_ratio_effects(counts[rows][:, columns], shuffled, np.array([[0, -1.0]])).effects
    assert np.isfinite(found).all()
    assert_allclose(again.effect, -found.effect[:, columns], atol=1e-6)
    assert_allclose(again.p_values, found.p_values[:, columns], atol=1e-4)


@pytest.mark.parametrize(
    "study",
    [
        Study((2, 2)),
        Study((15, 3), (0.2, 0.8)),
        Study((20, 5), (0.3, 0.6), n_types=2),
        Study((30, 30), (0.2, 0.8), (300,)),
        Study((10, 10), cells=(5000, 100), n_types=45),
        Study((10, 10), repeats="one", n_types=18),
        Study((5, 5), (0.01,), repeats="all"),
        Study((3, 3), repeats="nested"),
        Study((12,), test="trend"),
        Study((6, 6), cells=(200,), repeats="some", test="interaction"),
        Study((6, 3, 3), source="heavy tails"),
    ],
    ids=str,
)
@pytest.mark.long
def test_null_designs_seldom_give_a_discovery(study):
    found = [(core.q_values(test.p_values) <= 0.05).any() for test in exact_tests(study, 200, seed=0)]
    assert np.mean(found) <= 0.08


@pytest.mark.parametrize(("kind", "fold"), [(0, 1 / 3), (4, 3), (9, 3), (9, 100)])
def test_planted_effects_keep_their_size_and_are_covered(kind, fold):
    """The last type has one cell in a typical sample."""
    effects = np.log(fold) * np.eye(10)[kind]
    tests = core.Effects.stack(exact_tests(Study((8, 8), cells=(500,)), 200, seed=0, effects=effects))
    tests = tests.take(np.s_[:, 0, kind])
    lower, upper = tests.bounds(0.95)
    assert np.median(tests.effect) == pytest.approx(np.log(fold), rel=0.1)
    assert 0.9 <= np.mean((lower <= np.log(fold)) & (np.log(fold) <= upper)) <= 0.99


def test_typical_shares_are_covered():
    study = Study((6, 6), cells=(500,))
    facts, rng = study.facts(), np.random.default_rng(0)
    many = Study((20_000,), cells=(10**7,))
    populations = [many._replace(sizes=(200,)).counts(many.facts()[:200], rng) for _ in range(100)]
    counts = np.concatenate(populations)
    truth = special.expit(special.logit(counts / counts.sum(1, keepdims=True)).mean(0))
    holds = []
    for _ in range(200):
        shares = core.typical_shares(study.counts(facts, rng) * 1.0, two_groups(6, 6), np.array([[1, 0.0]]))
        _, lower, upper = shares.estimates(0.95)
        holds.append((lower <= truth) & (truth <= upper))
    assert (np.mean(holds, axis=0) >= 0.9).all()
    assert np.mean(holds) <= 0.985


def test_a_type_that_fills_the_patients_and_is_absent_from_three_controls():
    n_cells = np.array([110, 190, 640, 750, 1100, 520, 1200, 480, 420, 2300])
    malignant = (n_cells * np.array([0, 0, 0, 0.6, 0.7, 0.5, 0.9, 0.7, 0.9, 0.8])).round()
    counts, replicates = np.c_[malignant, n_cells - malignant], two_groups(3, 7)
    effects = core.log_ratio_effects(counts, replicates, np.array([[0, 1.0]])).effects
    assert (effects.p_values < 0.01).all()
    assert (effects.error > 0.8).all()  # no cell says how rare it is
    share, _, upper = core.typical_shares(counts, replicates, np.array([[1, 0.0]])).estimates(0.95)[:, 0, 0]
    assert share < 1e-4
    assert 0.002 < upper < 0.1


def test_clarity_is_the_share_of_information_that_outputs_keep():
    """For a rare type, its labels carry the Fisher information 1 / p."""
    rates = np.array([[0.8, 0.2], [0.002, 0.998]])
    prevalence = np.array([0.001, 0.999])
    information = ((rates[0] - rates[1]) ** 2 / (prevalence @ rates)).sum()
    assert core.clarity(1000 * rates, prevalence, np.eye(2))[0] == pytest.approx(information * prevalence[0], rel=0.01)
    assert core.clarity(1000 * rates, prevalence, np.ones((2, 1))) == pytest.approx(1)
    twins = np.array([[9, 1], [9, 1], [0, 10]])
    assert core.clarity(twins, np.full(3, 1 / 3), np.eye(3))[0] < 0.01


def test_unshrinking_approaches_the_inverse_of_the_confusion_matrix():
    rates = np.array([[0.85, 0.15], [0.1, 0.9]])
    prevalence = np.array([0.5, 0.5])
    outputs = np.repeat([0, 1], (np.array([9000, 1000]) @ rates).round().astype(int))
    probabilities = (rates / rates.sum(0)).T[outputs]
    assert probabilities.sum(0)[0] < 7500
    assert_allclose(core.unshrunk(probabilities, probabilities.sum(0), prevalence), [9000, 1000], atol=150)
