"""The paper's Bayesian quantifier."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from .._checks import Seed, choice, concentration, confusion_and_counts
from .._parallel import thread_map
from ._collapsed import can_collapse, collapse
from ._draws import Chains, Posterior, Schedule, check_sampling, convergence, until_converged
from ._estimators import rates
from ._joint_em import joint_em
from ._jumping import sample_collapsed

if TYPE_CHECKING:
    from ._whole import WholeSampler

MAX_RATES = 100_000  # types times outputs. A thousand draws of each are held for every sample that is running


def check_model_size(n_types: int, n_outputs: int) -> None:
    """Refuse a confusion matrix too large for :func:`posterior`."""
    if n_types * n_outputs > MAX_RATES:
        raise ValueError(
            f"The paper's model takes a confusion matrix of up to {MAX_RATES:,} entries, and this one has "
            f"{n_types:,} by {n_outputs:,}. Use the default method, or coarser types."
        )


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
    """Runs each sample on the collapsed model if that is possible, and otherwise on the whole one."""

    def __init__(
        self,
        confusion: np.ndarray,
        counts: np.ndarray,
        priors: dict[str, np.ndarray],
        schedule: Schedule,
        *,
        keep_confusion: bool,
        rng: np.random.Generator,
    ) -> None:
        self.confusions = np.broadcast_to(confusion, (len(counts), *confusion.shape[-2:]))
        self.counts = counts
        self.priors = priors
        self.schedule = schedule
        self.keep_confusion = keep_confusion
        self.rng = rng
        self.is_collapsed = np.array(
            ["sigma" not in priors and can_collapse(*self._model(sample)) for sample in range(len(counts))]
        )

    def _model(self, sample: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.priors["alpha"], self.confusions[sample] + self.priors["beta"], self.counts[sample]

    @cached_property
    def _whole(self) -> WholeSampler:
        from ._whole import WholeSampler

        return WholeSampler(self.confusions, self.counts, self.priors, self.schedule)

    def run(self, samples: np.ndarray, effort: int) -> dict[str, np.ndarray]:
        """Return the fields of a `Posterior` for these ascending samples."""
        batches = list(samples[self.is_collapsed[samples], None])
        if len(batches) < len(samples):
            batches += self._whole.batches(samples[~self.is_collapsed[samples]])
        jobs = list(zip(batches, self.rng.spawn(len(batches)), strict=True))
        finished = thread_map(lambda job: self._run_batch(*job, effort=effort), jobs, "Sampling")
        parts = [fields for batch in finished for fields in batch]
        order = np.concatenate(batches).argsort()
        return {name: np.stack([parts[place][name] for place in order]) for name in parts[0]}

    def _run_batch(self, samples: np.ndarray, rng: np.random.Generator, *, effort: int) -> list[dict[str, np.ndarray]]:
        if self.is_collapsed[samples[0]]:
            found = [sample_collapsed(collapse(*self._model(samples[0])), self.schedule, effort, rng)]
        else:
            found = self._whole.run(samples, effort, rng)
        return [self._fields(self.counts[sample], chains, rng) for sample, chains in zip(samples, found, strict=True)]

    def _fields(self, counts: np.ndarray, chains: Chains, rng: np.random.Generator) -> dict[str, np.ndarray]:
        draws = rates(chains.abundances)
        kept = zip(draws[:, self.schedule.kept], chains.rates, strict=True)
        fields = {
            "draws": draws,
            "cell_draws": np.stack([_cell_fractions(counts, prevalence, matrix, rng) for prevalence, matrix in kept]),
            "divergences": np.array(chains.n_divergences),
            "confusion": chains.rates.mean(axis=(0, 1), dtype=float),
            **{name: values[0] for name, values in convergence(draws[None]).items()},
        }
        if self.keep_confusion:
            fields["confusion_draws"] = chains.rates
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
    check_model_size(*confusion.shape[-2:])
    sampler = _Sampler(
        confusion,
        counts,
        _priors(confusion.shape[-2:], alpha, beta, prior, sigma),
        Schedule(n_chains, int(n_draws), int(n_warmup), check_sampling(n_chains, n_draws)),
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
    mode = joint_em(priors["alpha"] - 1, confusion + priors["beta"] - 1, counts, tolerance=1e-10, max_iter=50_000)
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
