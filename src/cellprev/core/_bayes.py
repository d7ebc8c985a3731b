"""The paper's Bayesian quantifier."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Seed, choice, concentration, confusion_and_counts
from .._parallel import thread_map
from ._draws import Posterior, check_sampling, convergence, until_converged
from ._estimators import rates
from ._mixture import TINY

BATCH_ENTRIES = 2**15  # of the confusion matrices of a batch's chains; more would not stay in the processor's cache
MAX_BATCH_SIZE = 4


class Mode(NamedTuple):
    """A joint maximum, for each sample."""

    prevalence: np.ndarray
    rates: np.ndarray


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
    rescaled = {name: values / values.mean(axis=-1, keepdims=True) / scale**2 for name, values in priors.items()}
    return rescaled | {"sigma": scale}


def _joint_em(
    type_pseudocounts: np.ndarray, rate_pseudocounts: np.ndarray, counts: np.ndarray, *, tolerance: float, max_iter: int
) -> Mode:
    """Run EM on the prevalences and the rates together."""
    n_types = len(type_pseudocounts)
    prevalence = np.full((len(counts), n_types), 1 / n_types)
    matrix = rates(rate_pseudocounts + 1e-3)
    for _ in range(max_iter):
        joint = prevalence[:, :, None] * matrix
        frequencies = joint.sum(axis=1) + TINY
        expected_cells = joint * (counts / frequencies)[:, None]
        previous = prevalence
        prevalence = rates(type_pseudocounts + expected_cells.sum(axis=2))
        matrix = rates(rate_pseudocounts + expected_cells)
        if np.abs(prevalence - previous).max() < tolerance:
            break
    return Mode(prevalence, matrix)


def _cell_fractions(
    counts: np.ndarray, prevalence: np.ndarray, matrix: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Share one sample's cells of each output among the types, once for each draw."""
    if not counts.any():
        return prevalence
    joint = prevalence[..., None] * matrix
    type_given_output = rates(joint.swapaxes(-1, -2).astype(float))
    cells = rng.multinomial(np.ceil(counts).astype(int), type_given_output)
    return rates(cells.sum(axis=-2))


class _Sampler:
    """Runs the samples' chains in batches of one shape, and remembers where each chain stopped."""

    def __init__(
        self,
        confusion: np.ndarray,
        counts: np.ndarray,
        priors: dict[str, np.ndarray],
        *,
        n_chains: int,
        n_draws: int,
        n_warmup: int,
        keep_confusion: bool,
        rng: np.random.Generator,
    ) -> None:
        n_types, n_outputs = confusion.shape[-2:]
        self.confusions = np.broadcast_to(confusion, (len(counts), n_types, n_outputs))
        self.counts = counts
        self.priors = priors
        self.n_chains = n_chains
        self.n_draws = n_draws
        self.n_warmup = n_warmup
        self.keep_confusion = keep_confusion
        self.rng = rng
        self.spacing = check_sampling(n_chains, n_draws)
        self.positions = rng.normal(0, 0.5, (len(counts), n_chains, n_types, 1 + n_outputs)).astype(np.float32)
        room = np.clip(BATCH_ENTRIES / (n_chains * n_types * n_outputs), 1, MAX_BATCH_SIZE)
        self.batch_size = 2 ** math.floor(math.log2(room))  # a power of two, so that few shapes are compiled

    def run(self, samples: np.ndarray, effort: int) -> dict[str, np.ndarray]:
        """Return the fields of a `Posterior` for these samples."""
        batches = np.split(samples, np.arange(self.batch_size, len(samples), self.batch_size))
        jobs = list(zip(batches, self.rng.spawn(len(batches)), strict=True))
        parts = list(thread_map(lambda job: self._run_batch(*job, effort=effort), jobs, "Sampling"))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _pack(self, array: np.ndarray) -> np.ndarray:
        """Join the axes `(samples, chains)` into one, filling the batch with repeats."""
        return np.resize(array, (self.batch_size * self.n_chains, *array.shape[2:]))

    def _pack_per_sample(self, array: ArrayLike) -> np.ndarray:
        """Pack an array that is the same for all the chains of a sample."""
        return self._pack(np.repeat(np.asarray(array)[:, None], self.n_chains, axis=1))

    def _unpack(self, array: np.ndarray, n_samples: int) -> np.ndarray:
        """Undo `_pack`."""
        return np.asarray(array).reshape(self.batch_size, self.n_chains, *array.shape[1:])[:n_samples]

    def _run_batch(self, samples: np.ndarray, rng: np.random.Generator, *, effort: int) -> dict[str, np.ndarray]:
        import jax

        from ._hmc import run_chains
        from ._whitening import Target, Whitening, whiten

        alpha = self.priors["alpha"]
        counts = self.counts[samples]
        row_concentrations = self.confusions[samples] + self.priors["beta"]
        centre = _joint_em(alpha, row_concentrations, counts, tolerance=1e-6, max_iter=300)
        whitenings = [
            whiten(alpha, row_concentrations[i], counts[i], centre.prevalence[i], centre.rates[i])
            for i in range(len(samples))
        ]
        target = Target(
            whitening=Whitening._make(self._pack_per_sample(field) for field in zip(*whitenings, strict=True)),
            confusion=self._pack_per_sample(self.confusions[samples]),
            counts=self._pack_per_sample(counts),
            priors=self.priors,
        )
        with jax.enable_x64(True):
            key = jax.random.key(rng.integers(2**31))
            start = self._pack(self.positions[samples])
            end, trace = run_chains(
                key, start, target, self.n_warmup, effort, n_draws=self.n_draws, spacing=self.spacing
            )
            self.positions[samples] = self._unpack(end, len(samples))
            draws = rates(self._unpack(trace.prevalence, len(samples)).astype(float))
            rate_draws = self._unpack(trace.rates, len(samples))
            n_divergences = self._unpack(trace.n_divergences, len(samples))

        # The rates were kept at the last draw of each stretch of `spacing`.
        stretch_starts = np.arange(0, self.n_draws, self.spacing)
        kept = np.minimum(stretch_starts + self.spacing, self.n_draws) - 1
        cell_draws = [_cell_fractions(counts[i], draws[i][:, kept], rate_draws[i], rng) for i in range(len(samples))]
        fields = {
            "draws": draws,
            "cell_draws": np.stack(cell_draws),
            "divergences": n_divergences.sum(axis=1),
            "confusion": rate_draws.mean(axis=(1, 2), dtype=float),
            **convergence(draws),
        }
        if self.keep_confusion:
            fields["confusion_draws"] = rate_draws
        return fields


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

    Examples
    --------
    >>> import cellprev as cpv
    >>> posterior = cpv.core.posterior([[800, 200], [200, 800]], [[620, 380]])
    >>> posterior.mean.round(1)
    array([[0.7, 0.3]])
    >>> posterior.converged
    array([ True])
    """
    confusion, counts = confusion_and_counts(confusion, counts, stacked=True)
    sampler = _Sampler(
        confusion,
        counts,
        _priors(confusion.shape[-2:], alpha, beta, prior, sigma),
        n_chains=n_chains,
        n_draws=n_draws,
        n_warmup=n_warmup,
        keep_confusion=keep_confusion,
        rng=np.random.default_rng(rng),
    )
    return until_converged(sampler.run, len(counts))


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

    Examples
    --------
    >>> import cellprev as cpv
    >>> cpv.core.posterior_mode([[80, 20], [20, 80]], [[62, 38]]).round(3)
    array([[0.7, 0.3]])
    """
    confusion, counts = confusion_and_counts(confusion, counts)
    priors = _priors(confusion.shape, alpha, beta, prior, sigma)
    if prior == "logistic-normal":
        return np.stack([_logistic_normal_mode(confusion, row, priors) for row in counts])
    if min(priors["alpha"].min(), priors["beta"].min()) < 1:
        raise ValueError("With `alpha` or `beta` under 1 the density is unbounded. Use the posterior mean.")
    mode = _joint_em(priors["alpha"] - 1, confusion + priors["beta"] - 1, counts, tolerance=1e-10, max_iter=50_000)
    return mode.prevalence


def _logistic_normal_mode(confusion: np.ndarray, counts: np.ndarray, priors: dict[str, np.ndarray]) -> np.ndarray:
    import jax
    from numpyro.infer.util import log_density
    from scipy.optimize import minimize
    from scipy.special import softmax

    from ._models import paper_model

    n_types = len(confusion)

    def loss(flat: jax.Array) -> jax.Array:
        sites = {"types": flat[:n_types], "rows": flat[n_types:].reshape(confusion.shape)}
        log_joint, _ = log_density(paper_model, (confusion, counts), priors, sites)
        log_jacobian = sum(jax.nn.log_softmax(logits).sum() for logits in sites.values())  # from logits to the simplex
        return log_jacobian - log_joint

    start = np.log(np.concatenate([priors["alpha"], (confusion + priors["beta"]).ravel()]))
    with jax.enable_x64(True):
        result = minimize(jax.jit(jax.value_and_grad(loss)), start, jac=True, method="L-BFGS-B", tol=1e-12)
    return softmax(result.x[:n_types])
