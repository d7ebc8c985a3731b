import functools

import jax
import numpy as np
import numpyro
import pytest
from helpers import noisy
from numpy.testing import assert_allclose
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS
from scipy import stats
from scipy.special import gammaln, softmax

from cellprev import core
from cellprev.core import _coefficients, _collapsed, _modes


def brute_force(confusion, counts, prevalence, rates, labelled=False):
    """Weigh draws of the prior by their likelihood. Return moments of the prevalences, the rates and the cells."""
    joint = prevalence[:, :, None] * rates
    logs = np.log(joint.sum(1) + 1e-300) @ counts + labelled * (confusion * np.log(rates + 1e-300)).sum((1, 2))
    weights, origins = softmax(logs), joint / (joint.sum(1, keepdims=True) + 1e-300)
    cells, mean = origins @ counts / counts.sum(), weights @ prevalence
    cell_variance = weights @ (cells**2 + origins * (1 - origins) @ counts / counts.sum() ** 2) - (weights @ cells) ** 2
    return mean, np.sqrt(weights @ prevalence**2 - mean**2), np.tensordot(weights, rates, 1), np.sqrt(cell_variance)


def assert_agrees(posterior, expected):
    mean, sd, rates, cell_sd = expected
    assert posterior.converged.all()
    assert_allclose(posterior.mean.mean(0), mean, atol=0.01)
    assert_allclose(posterior.draws.std((0, 1, 2)), sd, rtol=0.05)
    assert_allclose(posterior.confusion.mean(0), rates, atol=0.012)
    assert_allclose(posterior.cell_draws.std((0, 1, 2)), cell_sd, rtol=0.1)


@pytest.mark.parametrize(
    ("confusion", "counts", "alpha", "beta"),
    [
        ([[16, 4], [3, 12]], [22, 8], 1.0, 1.0),
        ([[16, 4], [3, 12]], [22, 8], [0.5, 4], 0.5),
        ([[16, 4], [3, 12]], [22, 8], 0.1, 0.1),
        ([[9, 3, 0], [1, 4, 8]], [5, 7, 13], 1.0, 1.0),
        ([[12, 1], [2, 9], [0, 0]], [9, 16], [1, 2, 1], 1.0),
        ([[9, 3, 0], [1, 4, 8]], [5, 0, 1], 1.0, 1.0),
        ([[12, 1], [2, 9], [0, 0]], [9, 16], [1, 1, 4], 1.0),  # these two cannot be collapsed
        ([[16, 4], [3, 12]], [21.5, 8.5], 1.0, 1.0),
    ],
)
def test_agrees_with_brute_force(confusion, counts, alpha, beta):
    rng, confusion, counts = np.random.default_rng(0), np.array(confusion), np.array(counts)
    prevalence = rng.dirichlet(np.ones(len(confusion)) * alpha, 400_000)
    rates = np.stack([rng.dirichlet(row + beta, 400_000) for row in confusion], 1)
    # A sparse prior has long tails, whose spread takes more draws to measure.
    posterior = core.posterior(confusion, [counts] * (16 if beta < 0.5 else 1), alpha=alpha, beta=beta, n_draws=3000)
    assert_agrees(posterior, brute_force(confusion, counts, prevalence, rates))


def exact_cells_of_first_type(rows, counts):
    """Sum over every way of sharing each output's cells between two types, under flat prevalences."""
    logs = np.zeros(1)
    for (first, second), count in zip(rows.T, counts, strict=True):
        own = np.arange(count + 1)
        terms = gammaln(first + own) - gammaln(1 + own) + gammaln(second + count - own) - gammaln(1 + count - own)
        shifted = np.full((count + 1, len(logs) + count), -np.inf)
        for number, term in enumerate(terms):
            shifted[number, number : number + len(logs)] = logs + term
        logs = np.logaddexp.reduce(shifted)
    cells = np.c_[np.arange(len(logs)), np.arange(len(logs))[::-1]]
    return softmax(logs + (gammaln(1 + cells) - gammaln(rows.sum(1) + cells)).sum(1))


@pytest.mark.parametrize(("n_outputs", "n_first", "n_second"), [(20, 2, 2), (30, 1, 2), (12, 3, 0), (3, 40, 5)])
def test_agrees_with_the_exact_posterior_even_where_it_has_two_modes(n_outputs, n_first, n_second):
    confusion = np.eye(2, n_outputs) * [[n_first], [n_second]]
    counts = np.r_[400, 300, np.full(n_outputs - 2, 1)]
    chances = exact_cells_of_first_type(confusion + 1, counts)
    cells = np.arange(len(chances))
    grid = np.linspace(0.002, 0.998, 100)
    expected = stats.beta.cdf(grid[:, None], 1 + cells, 1 + cells[::-1]) @ chances

    posterior = core.posterior(confusion, [counts], n_draws=4000)
    assert posterior.converged.all()
    for chain in posterior.draws[0, :, :, 0]:
        assert_allclose((chain < grid[:, None]).mean(1), expected, atol=0.05)
    assert_allclose((posterior.draws[..., 0].ravel() < grid[:, None]).mean(1), expected, atol=0.02)
    if n_outputs >= 20:  # no chain could cross this valley
        assert np.diff(expected)[45:55].sum() < 1e-6
        assert 0.02 < expected[50] < 0.98


@pytest.mark.parametrize("seed", range(5))
def test_the_collapsed_density_is_that_of_sums_of_negative_binomials(seed):
    rng = np.random.default_rng(seed)
    rows, alpha = rng.gamma(0.5, 40, (9, 6)) + 0.1, rng.uniform(0.2, 3, 9)
    ratios = rng.lognormal(0, 1, 9)
    counts = rng.poisson(ratios @ rows) * [0, 1, 1, 1, 1, 1]

    def expected(ratios):
        total = (alpha * np.log(ratios)).sum()
        for shapes, count in zip(rows.T, counts, strict=True):
            masses = stats.nbinom.pmf(np.arange(count + 1)[:, None], shapes, 1 / (1 + ratios))
            total += np.log(functools.reduce(np.convolve, masses.T)[count])
        return total

    model = _collapsed.collapse(alpha, rows, counts)
    assert _collapsed.log_density(model, ratios) == pytest.approx(expected(ratios), abs=1e-8)


def test_the_integral_agrees_with_the_recursion_or_declines():
    rng, n_answered = np.random.default_rng(0), 0
    for _ in range(200):
        shapes, odds = rng.lognormal(rng.uniform(0, 7), 2, 5), rng.lognormal(rng.uniform(-1, 3), 2, 5)
        count = int(np.clip(shapes @ odds, 1, 10**6))
        if count < 10**6:
            chances = 0.7 * odds / (1 + odds)
            integral = _coefficients.by_integration(shapes, chances, count, 0.7)
            if not np.isnan(integral):
                n_answered += 1
                assert integral == pytest.approx(_coefficients.by_recursion(shapes, chances, count), abs=1e-7)
    assert n_answered > 80


def test_the_steering_gradient_is_close_to_the_exact_one():
    rng = np.random.default_rng(0)
    confusion = rng.multinomial(rng.integers(5, 300, 10), noisy(10, 0.8))
    model = _collapsed.collapse(np.ones(10), confusion + 1.0, rng.integers(20, 500, 10))
    frames = _modes.find_frames(model)
    root = frames.roots[0]
    position = frames.centres[0] + root @ rng.normal(size=10)
    above, below = (
        np.array([_modes.log_posterior(model, frames.coordinates, position + size * step) for step in root])
        for size in (1e-4, -1e-4)
    )
    gradient = root @ _modes.gradient(model, frames.coordinates, position)
    assert_allclose(gradient, (above - below) / 2e-4, rtol=0.05, atol=0.05)


def test_samples_keep_their_order_when_only_some_can_be_collapsed():
    counts = [[900, 100], [100.5, 899.5], [500, 500], [0, 0]]
    posterior = core.posterior([[9000, 0], [0, 9000]], counts)
    assert_allclose(posterior.mean[:, 0], [0.9, 0.1, 0.5, 0.5], atol=0.03)


def test_logistic_normal_prior_agrees_with_brute_force():
    rng, confusion, counts = np.random.default_rng(0), np.array([[8, 2], [1, 6]]), np.array([15, 5])
    prevalence = softmax(rng.normal(np.log([1, 3]), 0.8, (1_000_000, 2)), axis=-1)
    rates = softmax(rng.normal(0, 0.8, (1_000_000, 2, 2)), axis=-1)
    posterior = core.posterior(confusion, [counts], alpha=[1, 3], prior="logistic-normal", sigma=0.8, n_draws=3000)
    assert_agrees(posterior, brute_force(confusion, counts, prevalence, rates, labelled=True))


@pytest.mark.parametrize("prior", ["dirichlet", "logistic-normal"])
def test_mode_matches_a_grid(prior):
    p, a, b = np.meshgrid(*[np.linspace(0.005, 0.995, 199)] * 3, indexing="ij", sparse=True)
    q = p * a + (1 - p) * b
    logs = 16 * np.log(a) + 4 * np.log(1 - a) + 3 * np.log(b) + 12 * np.log(1 - b) + 18 * np.log(q) + 12 * np.log(1 - q)
    for x in (p, a, b) * (prior != "dirichlet"):
        logs = logs - np.log(x / (1 - x)) ** 2 / 4 - np.log(x * (1 - x))
    mode = core.posterior_mode([[16, 4], [3, 12]], [[18, 12]], prior=prior)
    assert mode[0, 0] == pytest.approx(p.ravel()[logs.max((1, 2)).argmax()], abs=0.011)


@pytest.mark.slow
def test_simulation_based_calibration():
    rng, n = np.random.default_rng(0), 200
    beta = 1 + 5 * np.eye(3, 4)
    prevalence, rates = rng.dirichlet(np.ones(3), n), np.stack([rng.dirichlet(row, n) for row in beta], 1)
    cells = rng.multinomial(300, prevalence)
    posterior = core.posterior(rng.multinomial(40, rates), rng.multinomial(cells, rates).sum(1), beta=beta, rng=1)
    for draws, truth in (posterior.draws, prevalence), (posterior.cell_draws, cells / 300):
        below, level = ((draws < truth[:, None, None] + slack).mean((1, 2)) for slack in (-1e-9, 1e-9))
        for ranks in rng.uniform(below, level).T:
            assert stats.kstest(ranks, "uniform").pvalue > 0.005


@pytest.mark.slow
def test_agrees_with_nuts_at_30_types():
    rng, sizes = np.random.default_rng(0), 1 / np.arange(1, 31)
    confusion = rng.multinomial(rng.multinomial(5000, sizes / sizes.sum()), noisy(30, 0.8))
    counts = rng.multinomial(3000, rng.dirichlet(15 * sizes) @ noisy(30, 0.8))

    def textbook_model():
        types, rows = (
            numpyro.sample("types", dist.Gamma(np.ones(30))),
            numpyro.sample("rows", dist.Gamma(confusion + 1.0)),
        )
        prevalence = numpyro.deterministic("prevalence", types / types.sum())
        numpyro.sample("counts", dist.Multinomial(3000, prevalence @ (rows / rows.sum(1, keepdims=True))), obs=counts)

    mcmc = MCMC(NUTS(textbook_model), num_warmup=500, num_samples=4000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    theirs, ours = (
        np.asarray(mcmc.get_samples()["prevalence"]),
        core.posterior(confusion, [counts]).draws.reshape(-1, 30),
    )
    assert (np.abs(ours.mean(0) - theirs.mean(0)) < 0.15 * theirs.std(0)).all()
    assert_allclose(ours.std(0), theirs.std(0), rtol=0.12)


def test_a_fit_that_cannot_converge_is_marked():
    posterior = core.posterior([[1, 0], [0, 1]], [[6e8, 4e8]], n_draws=20, n_warmup=5)
    assert not posterior.converged.any()


def test_same_seed_same_draws_and_no_global_state():
    runs = [core.posterior([[16, 4], [3, 12]], [[22, 8]] * 5, n_draws=3000, rng=rng) for rng in (3, 3, 4)]
    assert np.array_equal(runs[0].draws, runs[1].draws)
    assert not np.array_equal(runs[0].draws, runs[2].draws)
    assert runs[0].draws.shape == (5, 4, 3000, 2)
    assert not jax.config.jax_enable_x64
