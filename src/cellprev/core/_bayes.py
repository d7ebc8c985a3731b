"""The paper's Bayesian quantifier."""

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Seed, choice, concentration, confusion_and_counts
from .._parallel import thread_map
from ._draws import Posterior, check_sampling, convergence, until_converged
from ._estimators import rates

BATCH_ENTRIES = 2**15  # of the confusion matrices of a batch's chains; more would not stay in the processor's cache


def _priors(
    shape: tuple[int, ...], alpha: ArrayLike, beta: ArrayLike, prior: str, sigma: float
) -> dict[str, np.ndarray]:
    """Return the arguments of `paper_model` that describe the priors."""
    choice("prior", prior, ("dirichlet", "logistic-normal"))
    priors = {"alpha": concentration("alpha", alpha, shape[:1]), "beta": concentration("beta", beta, shape)}
    if prior == "dirichlet":
        return priors
    scale = concentration("sigma", sigma, ())
    # Only the concentrations' ratios matter now. This size gives them the curvature of the normal prior.
    return {name: p / p.mean(-1, keepdims=True) / scale**2 for name, p in priors.items()} | {"sigma": scale}


def _climb(
    alpha: np.ndarray, shape: np.ndarray, counts: np.ndarray, tolerance: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray]:
    """Run EM on the prevalences and the rates together, where `alpha` and `shape` are their imagined cells."""
    prevalence = np.full((len(counts), len(alpha)), 1 / len(alpha))
    matrix = rates(shape + 1e-3)
    for _ in range(max_iter):
        joint = prevalence[:, :, None] * matrix
        cells = joint * (counts / (joint.sum(1) + 1e-300))[:, None]
        before, prevalence, matrix = prevalence, rates(alpha + cells.sum(2)), rates(shape + cells)
        if np.abs(prevalence - before).max() < tolerance:
            break
    return prevalence, matrix


def _cell_fractions(
    counts: np.ndarray, prevalence: np.ndarray, matrix: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Share one sample's cells of each output among the types, once for each draw."""
    if not counts.any():
        return prevalence
    origins = rates((prevalence[..., None] * matrix).swapaxes(-1, -2).astype(float))
    return rates(rng.multinomial(np.ceil(counts).astype(int), origins).sum(-2))


def posterior(
    confusion: ArrayLike,
    counts: ArrayLike,
    *,
    alpha: ArrayLike = 1.0,
    beta: ArrayLike = 1.0,
    prior: str = "dirichlet",
    sigma: float = 1.0,
    n_chains: int = 4,
    n_draws: int = 1000,
    n_warmup: int = 150,
    keep_confusion: bool = False,
    rng: Seed = 0,
) -> Posterior:
    """Sample the model of Ziegler and Czyż (2024), for each sample separately.

    Each type gives the black box's outputs at fixed, unknown rates, which are the same in the labelled cells and in
    the sample. The intervals hold only if that is so. There may be more or fewer outputs than types.
    A sample that misses an R-hat of 1.01 is run on, with up to 27 times the work. See `converged` in the result.

    Parameters
    ----------
    confusion
        Numbers of labelled cells, `(n_types, n_outputs)`. Rows are true types. With a leading axis, each sample has
        its own.
    counts
        Numbers of each sample's cells, `(n_samples, n_outputs)`.
    alpha
        Dirichlet prior of the prevalences: a number, or one per type.
    beta
        Dirichlet prior of each type's rates: a number, one per output, or a whole matrix.
    prior, sigma
        With `"logistic-normal"`, the logits are normal around `log(alpha)` and `log(beta)`, with standard deviation
        `sigma`.
    n_chains, n_draws, n_warmup
        Chains, and draws kept and discarded in each.
    keep_confusion
        Return draws of the rates as well as their mean.
    rng
        Seed or generator.
    """
    import jax

    from ._hmc import Frame, run_chains, whiten

    confusion, counts = confusion_and_counts(confusion, counts, stacked=True)
    spacing, generator = check_sampling(n_chains, n_draws), np.random.default_rng(rng)
    n_types, n_outputs = confusion.shape[-2:]
    priors = _priors((n_types, n_outputs), alpha, beta, prior, sigma)
    confusions = np.broadcast_to(confusion, (len(counts), n_types, n_outputs))
    positions = generator.normal(0, 0.5, (len(counts), n_chains, n_types, 1 + n_outputs)).astype(np.float32)
    # A power of two, so that few shapes are compiled.
    size = 2 ** int(np.log2(np.clip(BATCH_ENTRIES / (n_chains * n_types * n_outputs), 1, 4)))

    def lanes(array: np.ndarray) -> np.ndarray:
        """Turn `(samples, chains, ...)` into the layout of `run_chains`, filling the batch with repeats."""
        return np.resize(array, (size * n_chains, *array.shape[2:]))

    def per_chain(array: ArrayLike) -> np.ndarray:
        return lanes(np.repeat(np.asarray(array)[:, None], n_chains, 1))

    def run_batch(samples: np.ndarray, effort: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        shapes = confusions[samples] + priors["beta"]
        centres = _climb(priors["alpha"], shapes, counts[samples], 1e-6, 300)
        frames = [whiten(priors["alpha"], *sample) for sample in zip(shapes, counts[samples], *centres, strict=True)]
        with jax.enable_x64(True):
            results = run_chains(
                jax.random.key(rng.integers(2**31)),
                lanes(positions[samples]),
                Frame(*map(per_chain, zip(*frames, strict=True))),
                (per_chain(confusions[samples]), per_chain(counts[samples])),
                priors,
                n_warmup,
                effort,
                n_draws=n_draws,
                spacing=spacing,
            )
            positions[samples], draws, matrices, divergences = (
                np.asarray(result).reshape(size, n_chains, *result.shape[1:])[: len(samples)] for result in results
            )
        draws = rates(draws.astype(float))
        paired = draws[:, :, np.minimum(np.arange(spacing - 1, n_draws + spacing - 1, spacing), n_draws - 1)]
        cells = [_cell_fractions(*sample, rng) for sample in zip(counts[samples], paired, matrices, strict=True)]
        fields = {"draws": draws, "cell_draws": np.stack(cells), "divergences": divergences.sum(1)}
        fields |= {"confusion": matrices.mean((1, 2), dtype=float), **convergence(draws)}
        return fields | ({"confusion_draws": matrices} if keep_confusion else {})

    def run(samples: np.ndarray, effort: int) -> dict[str, np.ndarray]:
        batches = np.split(samples, np.arange(size, len(samples), size))
        jobs = list(zip(batches, generator.spawn(len(batches)), strict=True))
        parts = list(thread_map(lambda job: run_batch(job[0], effort, job[1]), jobs, "Sampling"))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    return until_converged(run, len(counts))


def posterior_mode(
    confusion: ArrayLike,
    counts: ArrayLike,
    *,
    alpha: ArrayLike = 1.0,
    beta: ArrayLike = 1.0,
    prior: str = "dirichlet",
    sigma: float = 1.0,
) -> np.ndarray:
    """Return the prevalences, `(n_samples, n_types)`, at the joint maximum of the posterior density (MAP).

    The arguments are those of :func:`posterior`. The paper advises the posterior mean, since the maximum need not
    be unique. A Dirichlet prior under 1 has no maximum, and is refused.
    """
    confusion, counts = confusion_and_counts(confusion, counts)
    priors = _priors(confusion.shape, alpha, beta, prior, sigma)
    if prior == "logistic-normal":
        return np.stack([_logistic_normal_mode(confusion, row, priors) for row in counts])
    if min(priors["alpha"].min(), priors["beta"].min()) < 1:
        raise ValueError("With `alpha` or `beta` under 1 the density is unbounded. Use the posterior mean.")
    return _climb(priors["alpha"] - 1, confusion + priors["beta"] - 1, counts, 1e-10, 50_000)[0]


def _logistic_normal_mode(confusion: np.ndarray, counts: np.ndarray, priors: dict[str, np.ndarray]) -> np.ndarray:
    import jax
    from numpyro.infer.util import log_density
    from scipy.optimize import minimize
    from scipy.special import softmax

    from ._models import paper_model

    n_types = len(confusion)

    def loss(flat: jax.Array) -> jax.Array:
        sites = {"types": flat[:n_types], "rows": flat[n_types:].reshape(confusion.shape)}
        jacobian = sum(jax.nn.log_softmax(logits).sum() for logits in sites.values())  # from logits to the simplex
        return jacobian - log_density(paper_model, (confusion, counts), priors, sites)[0]

    start = np.log(np.r_[priors["alpha"], (confusion + priors["beta"]).ravel()])
    with jax.enable_x64(True):
        found = minimize(jax.jit(jax.value_and_grad(loss)), start, jac=True, method="L-BFGS-B", tol=1e-12)
    return softmax(found.x[:n_types])
