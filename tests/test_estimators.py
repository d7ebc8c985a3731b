import itertools

import numpy as np
import pytest
from helpers import noisy
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import softmax

from cellprev import core

MATRIX = [[0.8, 0.2], [0.2, 0.8]]


def first(matrix, counts, method, **options):
    return core.estimate(matrix, [counts], method=method, **options).prevalence[0]


@pytest.mark.parametrize("method", ["acc", "bbs", "uir", "rir", "ml", "cls"])
def test_worked_example(method):
    assert_allclose(first(MATRIX, [0.62, 0.38], method), [0.7, 0.3], atol=1e-7)


def test_first_steps_of_em():
    assert first(MATRIX, [62, 38], "ml", max_iter=1)[0] == pytest.approx(0.572)
    assert first(MATRIX, [62, 38], "ml", max_iter=2)[0] == pytest.approx(0.6175, abs=1e-4)


@pytest.mark.parametrize("method", ["bbs", "ml"])
@pytest.mark.parametrize(("seen", "expected"), [(0.506, 0.8), (0.507, 0.85)])
def test_nearly_singular_matrix_is_solved(method, seen, expected):
    result = core.estimate([[0.51, 0.49], [0.49, 0.51]], [[seen, 1 - seen]], method=method)
    assert result.prevalence[0, 0] == pytest.approx(expected, abs=1e-5)
    assert result.condition == pytest.approx(50)


def test_infeasible_solution_is_reported():
    result = core.estimate(MATRIX, [[0.9, 0.1], [0.6, 0.4]], method="bbs")
    assert_allclose(result.prevalence[0], [7 / 6, -1 / 6])
    assert result.feasible.tolist() == [False, True]
    for method in "rir", "cls", "ml":
        assert_allclose(first(MATRIX, [0.9, 0.1], method), [1, 0], atol=1e-7)


def test_identical_rows():
    flat = np.full((2, 2), 0.5)
    assert_allclose(first(flat, [70, 30], "ml", start=[0.2, 0.8]), [0.2, 0.8])
    with pytest.raises(core.SingularMatrixError):
        first(flat, [70, 30], "bbs")
    assert_allclose(first(flat, [70, 30], "bbs", allow_singular=True), [0.5, 0.5])
    assert core.separation(flat).pairwise[0, 1] == 0


def test_rows_are_true_types_and_outputs_may_outnumber_them():
    matrix, truth = np.array([[6, 3, 1, 0], [1, 5, 2, 2], [0, 1, 2, 7]]), np.array([0.5, 0.2, 0.3])
    for method in "bbs", "uir", "rir", "ml", "cls":
        assert_allclose(first(matrix * [[1], [7], [3]], truth @ matrix, method), truth, atol=1e-6)


def test_constrained_estimates_match_a_general_optimiser():
    rng = np.random.default_rng(0)
    for _ in range(10):
        matrix, seen = rng.dirichlet(np.ones(4), 4) * 0.5 + 0.5 * np.eye(4), rng.dirichlet(np.full(4, 0.3))
        moment = np.linalg.solve(matrix.T, seen)
        losses = {
            "rir": lambda p, moment=moment: ((p - moment) ** 2).sum(),
            "cls": lambda p, matrix=matrix, seen=seen: ((p @ matrix - seen) ** 2).sum(),
            "ml": lambda p, matrix=matrix, seen=seen: -seen @ np.log(p @ matrix),
        }
        for method, loss in losses.items():
            simplex = {"bounds": [(0, 1)] * 4, "constraints": {"type": "eq", "fun": lambda p: p.sum() - 1}}
            best = optimize.minimize(loss, np.full(4, 0.25), method="SLSQP", tol=1e-14, **simplex).x
            assert_allclose(first(matrix, seen, method), best, atol=1e-4)


def test_likelihood_never_falls():
    rng = np.random.default_rng(1)
    matrix, seen = rng.dirichlet(np.ones(6), 5), rng.dirichlet(np.ones(6))
    path = [seen @ np.log(first(matrix, seen, "ml", max_iter=steps) @ matrix) for steps in range(40)]
    assert (np.diff(path) > -1e-12).all()
    assert path[-1] > path[0]


def test_bootstrap_matches_the_delta_method():
    draws = core.bootstrap([[800, 200], [200, 800]], [[620, 380]], n_draws=4000)[0, :, 0]
    assert draws.std() == pytest.approx(np.sqrt((0.62 * 0.38 + (0.7**2 + 0.3**2) * 0.16) / 1000) / 0.6, rel=0.05)


def test_bootstrap_drops_singular_draws():
    draws = core.bootstrap([[1, 1], [0, 2]], [[5, 5]], n_draws=2000)
    assert np.isnan(draws[0, :, 0]).mean() == pytest.approx(0.25, abs=0.03)
    assert np.isfinite(core.interval(draws)).all()


def test_intervals_match_closed_forms():
    draws = np.random.default_rng(0).exponential(size=(200_000, 1))
    assert_allclose(np.ravel(core.interval(draws, level=0.9)), stats.expon.ppf([0.05, 0.95]), rtol=0.03)
    assert_allclose(np.ravel(core.interval(draws, level=0.9, kind="hdi")), [0, np.log(10)], atol=0.03)


def gaussian_cells(prevalence, n_cells, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(prevalence), n_cells, p=prevalence)
    return 1.5 * (rng.normal(size=(n_cells, len(prevalence))) + 1.5 * np.eye(len(prevalence))[labels]), labels


def test_em_recovers_a_shifted_prevalence_and_recalibrates():
    truth, reference = np.array([0.1, 0.2, 0.7]), np.array([0.5, 0.3, 0.2])
    logits = gaussian_cells(truth, 20_000)[0]
    probabilities = softmax(logits + np.log(reference), axis=1)
    assert_allclose(core.em(probabilities, reference), truth, atol=0.015)
    moved = core.recalibrate(probabilities, reference=reference, prevalence=truth)
    assert_allclose(moved, softmax(logits + np.log(truth), axis=1), atol=1e-9)


def test_em_and_gibbs_match_a_grid():
    probabilities, grid = softmax(gaussian_cells([0.3, 0.7], 40)[0], axis=1), np.linspace(0, 1, 4001)[1:-1]
    density = softmax(np.log(probabilities @ [grid, 1 - grid]).sum(0) + stats.beta.logpdf(grid, 3, 2))
    assert core.em(probabilities, [1, 1], alpha=[3, 2])[0] == pytest.approx(grid[density.argmax()], abs=1e-3)
    posterior = core.gibbs(probabilities, [1, 1], alpha=[3, 2], n_draws=2000)
    assert posterior.mean[0, 0] == pytest.approx(density @ grid, abs=0.006)
    assert posterior.draws[..., 0].std() == pytest.approx(np.sqrt(density @ grid**2 - (density @ grid) ** 2), rel=0.06)


def test_temperature_scaling_undoes_a_known_distortion():
    logits, labels = gaussian_cells([1 / 3] * 3, 20_000)
    distorted = softmax(2 * logits + [1, 0, -1], axis=1)
    assert np.abs(core.temperature_scaling(distorted, labels)(distorted) - softmax(logits, axis=1)).mean() < 0.006


def test_separation():
    found = core.separation(noisy(3, 0.8) * 100)
    assert_allclose(found.singular_values, [1, 0.7, 0.7])
    assert_allclose([found.pairwise[pair] for pair in itertools.combinations(range(3), 2)], 0.7)


def test_bins_and_clusters():
    assert core.bins([-9, -4, -1, 2, 4], n_bins=5, low=-4, high=4).tolist() == [0, 1, 2, 3, 4]
    points = np.r_[np.zeros((5, 2)), np.ones((5, 2))] + np.linspace(0, 0.1, 10)[:, None]
    found = core.clusters(points, n_clusters=2)
    assert len(set(found[:5])) == len(set(found[5:])) == 1
    assert found[0] != found[-1] == core.clusters([[2, 2]], n_clusters=2, fit_on=points)[0]


@pytest.mark.parametrize(
    ("matrix", "counts"), [(MATRIX, [[1, 2, 3]]), (MATRIX, [[-1, 2]]), (MATRIX, [[0, 0]]), ([1, 2], [[1, 2]])]
)
def test_bad_arrays(matrix, counts):
    with pytest.raises(ValueError, match="counts"):
        core.estimate(matrix, counts)
