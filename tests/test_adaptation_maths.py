"""The arithmetic of adapting, against dense algebra, brute force and its own invariants."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, stats

from cellprev._adapt import fit_profiles, split_overlapping
from cellprev._adapt.discriminant import _fit_platform
from cellprev._adapt.linear import factor_scores, solve_low_rank
from cellprev._adapt.mismatch import marker_mismatch
from cellprev._adapt.mixture import TAIL_DF, Mixture, fit_mixture
from cellprev.core import draw_boundaries, with_disputed_cells, with_moved_boundaries, with_novel_cells

seeds = st.integers(0, 2**31)


@given(seeds)
def test_low_rank_solution_is_the_dense_one(seed):
    rng = np.random.default_rng(seed)
    diagonal = rng.uniform(0.1, 2, 12)
    loadings, right = rng.normal(size=(2, 12, 3))
    expected = np.linalg.solve(np.diag(diagonal) + loadings @ loadings.T, right)
    assert_allclose(solve_low_rank(diagonal, loadings, right), expected, atol=1e-9)


def test_factors_recover_a_covariance_and_leave_noise_alone():
    rng = np.random.default_rng(0)
    loadings = rng.normal(0, 0.5, (200, 2))
    noise = rng.normal(size=(2000, 200))
    residuals = rng.normal(size=(2000, 2)) @ loadings.T + noise
    found = residuals.T @ factor_scores(residuals, 10)
    truth = loadings @ loadings.T
    assert np.linalg.norm(found @ found.T - truth) < 0.15 * np.linalg.norm(truth)
    assert np.abs(noise.T @ factor_scores(noise, 10)).max() < 0.05


def test_platform_fit_carries_over_to_an_absent_type():
    rng = np.random.default_rng(0)
    expected = rng.uniform(0.2, 1, (12, 300))
    truth = expected * rng.normal(1, 0.4, 300) + rng.normal(0, 0.2, 300)
    sizes = np.r_[0, 10_000, np.full(10, 100)]
    fit = _fit_platform(expected, truth * (sizes > 0)[:, None], sizes, np.full(300, 0.05))
    assert np.abs(fit.means[0] - truth[0]).mean() < 0.25 * np.abs(expected[0] - truth[0]).mean()


def test_mixture_leaves_a_cell_out_as_refitting_would():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(20, 3))
    weights = rng.dirichlet([1, 1], 20)
    mixture = Mixture(np.eye(3), weights.T @ points / weights.sum(0)[:, None], weights.sum(0))
    rest = weights[1:].sum(0)
    means = weights[1:].T @ points[1:] / rest[:, None]
    densities = [
        stats.multivariate_t.logpdf(points[0], m, 1 + 1 / n, TAIL_DF) for m, n in zip(means, rest, strict=True)
    ]
    expected = densities + np.log(mixture.sizes + 0.5)
    assert np.diff(mixture.log_joint(points, weights)[0]) == pytest.approx(np.diff(expected), abs=1e-3)


def test_mixture_moves_a_line_to_the_gap_and_keeps_an_absent_type_small():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1000, 10))
    points[:200, 0] += 7
    labels = np.where(points[:, 0] > 1, 0, 1)
    labels[rng.choice(1000, 15)] = 2
    mixture = fit_mixture(points, np.eye(3)[labels], np.zeros((1000, 3)))
    assert mixture.sizes[0] == pytest.approx(200, abs=3)
    assert mixture.sizes[2] < 30


def test_mismatch_ignores_a_platform_and_sees_other_markers():
    rng = np.random.default_rng(0)
    types = rng.lognormal(0, 1, 3000) * np.where(rng.random((5, 3000)) < 0.03, 30, 1)
    mismatch = marker_mismatch(types[:4], 3 * types * rng.lognormal(0, 0.7, 3000), np.full(5, 100))
    assert mismatch[:4].diagonal().max() < 0.05
    assert mismatch[~np.eye(5, 4, dtype=bool)].min() > 0.7


def test_profiles_on_a_panel_are_those_of_cells_measured_on_it():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], 400)
    counts = rng.poisson(rng.lognormal(-0.5, 1.3, (3, 400))[labels]).astype(np.float32)

    def profiles(x, total):
        return fit_profiles(sparse.csr_array(total * x / x.sum(1, keepdims=True)), labels, labels * 0, rng)

    whole = profiles(counts, 1e4)
    genes = np.arange(100)
    direct = profiles(counts[:, genes], whole.target_sum(genes))
    assert_allclose(whole.on_genes(genes).means, direct.means, rtol=0.03, atol=0.1)
    assert_allclose(whole.on_genes(genes).log_means, direct.log_means, atol=0.03)


def test_overlapping_types_are_split_as_the_reference_would():
    confusion = np.array([[1000, 0, 0], [0, 500, 500], [0, 500, 500]])
    found = split_overlapping(np.array([[0.2, 0.8, 0]]), np.array([[0.6, 0.1, 0.3]]), confusion)
    assert_allclose(found, [[0.2, 0.2, 0.6]], atol=1e-6)


@given(seeds)
def test_draws_keep_their_cells_and_novel_ones_follow_their_chances(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.ones(3), 40)
    novelty = rng.choice([0, 0.3, 0.8, 1], 40)
    draws = rng.multinomial(1, probabilities[novelty <= 0.5], (200, (novelty <= 0.5).sum())).sum(1).astype(float)
    thresholds = (np.arange(200) + 0.5) / 200
    draws = with_novel_cells(draws, probabilities, novelty, thresholds)
    assert draws[:, -1].mean() == pytest.approx(novelty.sum())
    draws = with_moved_boundaries(draws, draw_boundaries(rng.integers(50, size=(4, 4)), np.zeros(4), 200, rng), rng)
    draws = with_disputed_cells(draws, rng)
    assert draws.min() >= 0
    assert_allclose(draws.sum(1), 40)


def test_lines_move_between_alike_types_and_hardly_between_distinct_ones():
    rng = np.random.default_rng(0)
    confusion = np.array([[1000, 0, 0], [0, 900, 100], [0, 100, 900]])
    draws = with_moved_boundaries(
        np.tile([1000.0, 1000, 0], (4000, 1)), draw_boundaries(confusion, np.zeros(3), 4000, rng), rng
    )
    assert_allclose(draws.mean(0), [1000, 900, 100], atol=10)
    checked = draw_boundaries(confusion, np.array([0, 27, 0]), 4000, rng)
    assert_allclose(checked.shares.mean(0)[1:], [0.01, 0.1], rtol=0.15)
