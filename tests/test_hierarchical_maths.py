from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import gaussian_cells
from numpy.testing import assert_allclose
from numpyro.infer import MCMC, NUTS, init_to_uniform
from scipy import stats
from scipy.special import logsumexp, softmax

from cellprev import core
from cellprev._reference.misfit import _outliers
from cellprev.core import _checked, _shift
from cellprev.core._counting import draw_types
from cellprev.core._models import hierarchical_model
from cellprev.core._normals import NormalMixture, Quadratic

EQUAL = np.full(4, 0.25)


def held_out(rng, bias_sd, *, n_donors=16, n_cells=1500, separation=2.5):
    donors = []
    for donor in range(n_donors):
        bias = rng.normal(0, bias_sd, 4)
        logits, labels = gaussian_cells(rng.dirichlet(np.full(4, 3)), n_cells, rng, bias, separation)
        donors.append(core.HeldOut(donor, labels, softmax(logits, axis=1), EQUAL))
    return core.learn_variation(donors, sizes=EQUAL * n_donors * n_cells)


def test_types_are_drawn_with_the_exact_moments():
    rng = np.random.default_rng(0)
    probabilities = np.repeat(rng.dirichlet([0.2, 1, 3], 4), 500, axis=0)
    logits = np.array([1, 0, -0.5])
    exact = softmax(np.log(probabilities) + logits, axis=1)
    draws = draw_types(probabilities, np.tile(logits, (4000, 1)), rng)
    assert (draws.sum(1) == 2000).all()
    assert_allclose(draws.mean(0), exact.sum(0), atol=12)
    assert_allclose(np.cov(draws.T), np.diag(exact.sum(0)) - exact.T @ exact, atol=40)


@pytest.mark.parametrize("n_draws", [1, 2, 7, 8, 79])
def test_every_cell_is_counted_once_whatever_the_number_of_draws(n_draws):
    rng = np.random.default_rng(0)
    draws = draw_types(rng.dirichlet(np.full(11, 0.1), 50), rng.normal(0, 3, (n_draws, 11)), rng)
    assert draws.shape == (n_draws, 11)
    assert (draws.sum(1) == 50).all()


@pytest.mark.parametrize(("n_cells", "n_features"), [(3, 2), (60, 13), (300, 100)])
def test_outliers_are_those_found_by_leaving_each_cell_out(n_cells, n_features):
    residuals = np.random.default_rng(0).normal(size=(n_cells, n_features))
    residuals[: n_cells // 3 + 1, 0] += 5
    weights = np.ones(n_cells)
    for _ in range(4):
        directions = (weights * (1 - np.eye(n_cells))) @ residuals
        projections = (directions * residuals).sum(1) / np.linalg.norm(directions, axis=1)
        weights = projections.clip(0.1, 6) ** 2
    assert 0 < (projections > 3).sum() < n_cells
    assert (_outliers(residuals.astype(np.float32), 3.0) == (projections > 3)).all()


@pytest.mark.parametrize("seed", range(5))
def test_updating_a_mixture_is_bayes_rule_for_a_normal_observation(seed):
    rng = np.random.default_rng(seed)
    means = rng.normal(size=(2, 3))
    *covariances, noise = stats.wishart.rvs(5, np.eye(3) / 5, size=3, random_state=rng)
    observed, point = rng.normal(size=(2, 3))
    precision = np.linalg.inv(noise)
    value = stats.multivariate_normal.logpdf(observed, point, noise)
    likelihood = Quadratic(point, value, precision @ (observed - point), precision)
    found = NormalMixture(np.zeros(2), means, np.array(covariances), np.zeros((2, 3, 1))).updated(likelihood)
    for i, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
        exact = np.linalg.inv(np.linalg.inv(covariance) + precision)
        assert_allclose(found.covariances[i], exact)
        assert_allclose(found.means[i], exact @ (np.linalg.solve(covariance, mean) + precision @ observed))
        assert_allclose(found.log_weights[i], stats.multivariate_normal.logpdf(observed, mean, covariance + noise))


@pytest.mark.parametrize(
    ("kind", "prevalence", "n_cells", "separation", "n_checked"),
    [
        (0, [0.5, 0.3, 0.1, 0.1], 400, 1.3, 30),
        (1, [0.8, 0.15, 0.05, 0.0], 100, 2.5, 0),
        (1, [0.6, 0.2, 0.1, 0.1], 1000, 2.0, 0),
        (1, [0.7, 0.3, 0.0, 0.0], 300, 1.3, 50),
    ],
)
def test_approximation_agrees_with_nuts(kind, prevalence, n_cells, separation, n_checked, monkeypatch):
    rng = np.random.default_rng(0)
    logits, labels = gaussian_cells(prevalence, n_cells, rng, separation=separation)
    probabilities = softmax(logits, axis=1)
    checked = np.where(np.arange(n_cells) < n_checked, labels, -1)
    prior = core.learn_variation([], sizes=EQUAL * 8000)
    variation = replace(
        prior, scales=np.array([0.2, 0.3, 0.45]), scale_weights=np.full(3, 1 / 3), power_sd=0, n_donors=8
    )
    kind = _shift.kinds(EQUAL)[kind]
    monkeypatch.setattr(_shift, "kinds", lambda _: [kind])
    monkeypatch.setattr(_checked, "SHARPNESSES", np.ones(1))
    (ours,) = core.hierarchical([probabilities], variation, checked=[checked], n_draws=4000)

    # The chain starts near no shift. Far from it, the likelihood has other modes, where one type claims every cell.
    nuts = NUTS(hierarchical_model, dense_mass=True, init_strategy=init_to_uniform(radius=0.1))
    mcmc = MCMC(nuts, num_warmup=600, num_samples=2000, progress_bar=False)
    mcmc.run(jax.random.key(0), probabilities, checked, variation, kind)
    shifts = np.asarray(mcmc.get_samples()["shift"], float)
    theirs = rng.multinomial(1, softmax(logits[n_checked:] + shifts[:, None], axis=2)).sum(1)
    found, exact = (np.quantile(draws, [0.05, 0.5, 0.95], axis=0) for draws in (ours.draws, theirs))
    assert (np.abs(found - exact) <= 2 + 0.125 * (exact[2] - exact[0])).all()


def test_kinds_are_weighted_as_by_brute_force():
    """With two types, the likelihood is a function of the log-odds of the shift and of the composition."""
    rng = np.random.default_rng(0)
    logits, _ = gaussian_cells([0.75, 0.25], 300, rng, separation=1.5)
    probabilities = softmax(logits, axis=1)
    prior = core.learn_variation([], sizes=[4000, 4000])
    variation = replace(prior, spread=np.full(2, 0.4), scales=np.array([0.5]), scale_weights=np.ones(1), power_sd=0)
    found = _shift.shift_posterior(_shift.linearised_at_mean(probabilities, variation), variation).weights

    shifts = np.linspace(-8, 8, 801)
    shifted = softmax(logits + np.c_[shifts, 0 * shifts][:, None], axis=2)
    counts = shifted.sum(1)
    extra = np.minimum((counts + 1) / (probabilities.sum(0) + 1), 1)
    noise = (shifted.mT @ shifted + extra[..., None] ** 2 * np.eye(2)) / np.sqrt(counts + extra)[..., None]
    precision = np.linalg.inv(noise / np.sqrt(counts + extra)[:, None])
    root = _shift.reference_error_root(probabilities, variation)
    n = 400_000
    log_evidence = []
    for kind in _shift.kinds(variation.prevalence):
        natural = 0.4 * (rng.normal(size=(n, 2)) if kind.variance else rng.standard_t(_shift.TAIL_DF, (n, 2)))
        selection = kind.variance**0.5 * rng.normal(size=(n, 2))
        errors = rng.normal(size=(n, 2)) @ root.T + 0.5 * _shift.VISIBLE**0.5 * rng.normal(size=(n, 2))
        at = np.searchsorted(
            shifts, (variation.power * natural + _shift.selected_power(variation) * selection + errors) @ [1, -1]
        ).clip(max=800)
        expected = 300 * softmax(natural + selection, axis=1) * np.exp(rng.uniform(-0.3, 0.3, (n, 1)))
        residual = 2 * (np.sqrt(counts[at]) - np.sqrt(expected))
        log_evidence.append(logsumexp(-np.einsum("ni,nij,nj->n", residual, precision[at], residual) / 2))
    assert_allclose(found, softmax(log_evidence), atol=0.05)


def test_variation_between_donors_is_learned():
    rng = np.random.default_rng(0)
    alike, unlike = held_out(rng, 0.0), held_out(rng, 1.0)

    def bias_sd(variation):
        return variation.scale_weights @ variation.scales * variation.shape.diagonal().mean() ** 0.5

    assert bias_sd(alike) < 0.2
    assert 0.7 < bias_sd(unlike) < 1.5
    assert alike.power > 0.85  # the simulated types do look the same at every composition
    assert np.median(alike.spread) == pytest.approx(0.6, abs=0.1)  # the logs of these Dirichlet shares vary by that


@pytest.mark.parametrize("n_cells", [30, 150, 5000])
@pytest.mark.parametrize("spread", [0.1, 0.3, 2.0])
def test_a_common_type_that_is_plainly_absent_is_not_put_down_to_bias(n_cells, spread):
    outputs = np.where(np.eye(4), 0.97, 0.01)
    variation = replace(core.learn_variation([], sizes=[1000, 1000, 1000, 3000]), spread=np.full(4, spread), n_donors=4)
    for seed in range(5):
        labels = np.random.default_rng(seed).choice(3, n_cells, p=[0.33, 0.55, 0.12])
        (found,) = core.hierarchical([outputs[labels]], variation, n_draws=200)
        assert found.expected[3] < 0.03 * n_cells


def test_with_no_donor_effect_and_many_cells_it_is_em():
    rng = np.random.default_rng(0)
    variation = held_out(
        rng, 0.0, n_donors=8, n_cells=20_000, separation=1.3
    )  # 68% of the cells are classified rightly
    logits, labels = gaussian_cells([0.5, 0.3, 0.15, 0.05], 50_000, rng, separation=1.3)
    probabilities = softmax(logits, axis=1)
    (found,) = core.hierarchical([probabilities], variation)
    assert probabilities.mean(0)[0] < 0.38
    assert_allclose(found.expected / 50_000, core.em(probabilities, EQUAL), atol=0.012)
    lower, upper = core.interval(found.draws)
    assert ((lower <= np.bincount(labels)) & (np.bincount(labels) <= upper)).all()


@pytest.mark.parametrize(("n_cells", "counts"), [(1000, [87, 13]), (200, [50, 0]), (5000, [600, 400])])
def test_checks_of_a_blind_classifier_give_the_beta_binomial(n_cells, counts):
    checked = np.repeat([0, 1, -1], [*counts, n_cells - sum(counts)])
    variation = core.learn_variation([], sizes=[1000, 1000])
    (found,) = core.hierarchical([np.full((n_cells, 2), 0.5)], variation, checked=[checked], study_sd=2, n_draws=4000)
    levels = [0.05, 0.5, 0.95]
    exact = stats.betabinom.ppf(levels, n_cells - sum(counts), *np.add(counts, 0.5))
    assert_allclose(np.quantile(found.draws[:, 0], levels), exact, atol=0.012 * n_cells)


def test_picks_have_the_chances_of_neymans_allocation():
    first = np.r_[np.full(3, 0.5), np.linspace(0.98, 0.9999, 57)]
    picks = [core.pick_cells(np.c_[first, 1 - first], 20, rng=seed) for seed in range(1500)]
    assert {len(np.unique(rows)) for rows in picks} == {20}
    sd = np.sqrt(first * (1 - first))[3:]
    assert_allclose(np.bincount(np.concatenate(picks)) / 1500, np.r_[1, 1, 1, 17 * sd / sd.sum()], atol=0.05)


@pytest.mark.parametrize(
    ("probabilities", "checked", "message"),
    [
        ([[[0.5, 0.5]]], [[2]], "whole numbers under 2"),
        ([[[0.5, 0.5]]], [[0.0]], "whole numbers"),
        ([[[0.5, 0.5]]], [], "each of the 1 samples"),
        ([[0.5, 0.5]], None, "n_cells, 2"),
        ([[[0.5, 0.1]]], None, "add up to one"),
    ],
)
def test_bad_arrays_are_refused(probabilities, checked, message):
    with pytest.raises(ValueError, match=message):
        core.hierarchical(probabilities, core.learn_variation([], sizes=[9, 9]), checked=checked)


def test_leaving_a_sample_out_of_a_batchs_evidence_is_adding_up_the_others():
    rng = np.random.default_rng(0)
    told = {name: core.SharedEvidence(rng.normal(size=3), rng.random((3, 3)), rng.random((1, 4))) for name in "abc"}
    for left_out in "abcd":
        gradients, informations, chances = zip(*(told[name] for name in told if name != left_out), strict=True)
        found = core.BatchEvidence(told).without(left_out)
        assert_allclose(found.gradient, np.sum(gradients, 0))
        assert_allclose(found.information, np.sum(informations, 0))
        assert_allclose(found.scale_chances, np.concatenate(chances))
    assert core.BatchEvidence({"a": told["a"]}).without("a") is None
    assert core.BatchEvidence({}).without("a") is None
